// What a running kernel tells its user: prints, and failures with their lines.
#include "support/check.h"

namespace tilec::test {
namespace {

/// The statement stands on line 3. Of the 100 elements of `at`, only one is not 1.
void check_failure(const std::string& statement, int wrong, std::vector<std::string> words) {
  const Function faulty = kernel(
      "kernel faulty(x: i32[8], at: i32[N]) -> (y: i32[N] = 0) {\n"
      "  parallel n in tiles(N) {\n" +
      statement + "\n} }");
  words.emplace_back(":3:");
  check_fails(faulty,
              {{"x", whole(i32, {8}, 0, 9, 1)}, {"at", table(i32, {100}, [&](int n) { return n == 77 ? wrong : 1; })}},
              words);
}

TEST_CASE("a false assert fails") {
  check_failure(R"(assert(at[n] > 0, "not 100% \"positive\"");)", 0,
                {R"(error: assertion failed: not 100% "positive")"});
}
TEST_CASE("a load past the end fails") { check_failure("y[n] = x[at[n]];", 8, {"range"}); }
TEST_CASE("a load before the start fails") { check_failure("y[n] = x[at[n]];", -1, {"range"}); }
TEST_CASE("a load one past a tile fails") { check_failure("y[n] = at[n + 1];", 1, {"range"}); }
TEST_CASE("a fallback does not excuse an inner load") { check_failure("y[n] = at[x[at[n]]] ?? 0;", 8, {"range"}); }
TEST_CASE("a store out of range fails") { check_failure("y[n * at[n]] = 1;", 1 << 20, {"range"}); }
TEST_CASE("an atomic out of range fails") { check_failure("atomic_add(y[at[n]], 1);", 100, {"range"}); }
TEST_CASE("reindexing outside the run fails") {
  check_failure("axis i in 8; let v = x[i]; y[n] = v[i = at[n]];", 8, {"outside"});
}
TEST_CASE("division by zero fails") { check_failure("y[n] = 5 / at[n];", 0, {"zero"}); }

TEST_CASE("a loaded range that leaves its tensor fails") {
  const Array x = normal(bf16, {64, 64}, 1), w = normal(bf16, {1, 64, 64}, 2);
  check_fails(sample("matmul", "grouped_matmul"), {{"x", x}, {"w", w}, {"at", list(i32, {0, 65})}},
              {"matmul.tile:", "range"});
}

TEST_CASE("checks see nothing past a range's end or under a false condition") {
  const Function sound = kernel(R"(
    kernel sound(x: i32[N]) -> (y: i32[N], z: i32[N]) {
      parallel n in tiles(N) {
        assert(x[n] > 0 && n < N, "only real elements");
        if x[n] > 2 { assert(x[n] == 3, "only the masked elements"); }
        y[n] = 12 / x[n];
        z[n] = x[n] == 2 ? 0 : 12 / (x[n] - 2);
      }
    })");
  check(sound, {{"x", list(i32, {1, 2, 3})}}, {{"y", list(i32, {12, 6, 4})}, {"z", list(i32, {-12, 0, 12})}});
}

TEST_CASE("print") {
  const Function talk = kernel(R"(
    kernel talk(x: f32[N]) {
      parallel {
        axis n in N;
        print("100%d", N);
        print("x", x[n]);
        print("thirds", f32(N) / 4 + f32(1) / 3, f64(N) / 3);
      }
    })");
  check_prints(talk, {{"x", list(f32, {1.5, -2})}},
               {"100%d 2", "thirds 0.833333373 0.66666666666666663", "x [n=0] 1.5", "x [n=1] -2"});
}

}  // namespace
}  // namespace tilec::test
