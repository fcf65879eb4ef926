// What only the interpreter does: finding mistakes, and working on values too large to hold. tests/constructs has the
// meaning of each construct.
#include <sys/resource.h>

#include "jit/run.h"
#include "support/check.h"

namespace tilec::test {
namespace {

/// The output `y` of a kernel whose inputs are dense.
Array result_of(const std::string& source, const std::map<std::string, Array>& inputs,
                const std::vector<std::string>& settings = {}) {
  jit::HostArguments arguments;
  for (const auto& [name, array] : inputs) {
    const jit::HostTensor tensor(array.type(), array.shape());
    array.copy_to(tensor);
    arguments.emplace(name, tensor);
  }
  return Array(jit::run(kernel(source, {}, settings), jit::interpreter(), arguments).at("y"));
}

Array counting(int count) {
  return table(i32, {count}, [](int i) { return i; });
}

/// Runs a kernel's body on x = [0, 1, ..., 999].
Array run_body(const std::string& body, const std::string& fill = " = 0") {
  return result_of(text("kernel k(x: i32[N]) -> (y: i32[N]{}) {{ {} }}", fill, body), {{"x", counting(1000)}});
}

#define CHECK_FAILS(call, words) CHECK_THROWS_WITH_AS(call, doctest::Contains(words), Error)

TEST_CASE("races between runs are reported") {
  CHECK_FAILS(run_body("parallel i in N { y[i / 2] = x[i]; }"), "writes it too");
  CHECK_FAILS(run_body("parallel n in tiles(N) { y[n] = y[n + 1] ?? 0; }"), "and another reads it");
  CHECK_FAILS(run_body("parallel i in N { if i == 5 { y[0] = 1; } else { atomic_add(y[0], 1); } }"), "race on 'y[0]'");
  CHECK_FAILS(run_body("parallel i in N { atomic_add(y[0], y[0]); }"), "race on 'y[0]'");
  CHECK_FAILS(run_body("parallel i in 2, j in y[0] + 1 { y[i + j] = 0; }"), "race on 'y[0]'");
}

TEST_CASE("runs may share an element in harmless ways") {
  CHECK(run_body("parallel i in N { atomic_add(y[0], x[i]); }")(0) == 499500);
  CHECK(run_body("parallel i in N { if x[i] > 5 { y[0] = 1; } }")(0) == 1);
  CHECK(static_cast<int>(run_body("parallel n in tiles(N) { y[x[n] % 10] = x[n]; }")(3)) % 10 == 3);
  CHECK(run_body("parallel i in 1..N { y[i] = y[0] + 2; }")(999) == 2);
  CHECK(run_body("parallel n in tiles(N) { y[n] = n < 0 ? y[N - 1 - n] : 4; }")(999) == 4);
  CHECK(run_body("temp t: i32[N]; parallel i in N { t[i] = x[i]; } parallel i in N { y[i] = t[N - 1 - i]; }")(0) ==
        999);
}

TEST_CASE("elements that hold nothing are reported") {
  CHECK_FAILS(run_body("parallel n in tiles(N - 3) { y[n] = x[n]; }", ""),
              "3 of the 1000 elements of the output 'y' are never written, the first being 'y[997]'");
  CHECK_FAILS(run_body("parallel n in tiles(N) { y[n] += x[n]; }", ""), "'y[0]' is read before");
  CHECK_FAILS(run_body("parallel i in N { atomic_add(y[i], 1); }", ""), "'y[0]' is read before");
  CHECK_FAILS(run_body("parallel i in N { temp t: i32[2]; t[0] = 1; y[i] = t[i % 2]; }"), "'t[1]' is read before");
  CHECK(run_body("parallel n in tiles(N) { y[n] = n < 0 ? y[n] : 7; }", "")(5) == 7);
}

TEST_CASE("a failed check names the first element that fails, whichever thread meets it") {
  CHECK_FAILS(run_body("parallel b in 3, n in tiles(N) { if b > 0 { assert(x[n] < 700, \"too big\"); } }"),
              "too big (at b=1, n=700)");
  CHECK_FAILS(run_body("parallel n in tiles(N) { y[n] = x[n + 2]; }"), "(at n=998)");
}

TEST_CASE("a schedule's tiles are followed") {
  const std::string source = "kernel k(x: i32[N]) -> (y: i32[N]) { parallel n in tiles(N) { y[n] = i32(n.start); } }";
  CHECK(result_of(source, {{"x", counting(7)}}, {"n.tile=3"}).values() == list(i32, {0, 0, 0, 3, 3, 3, 6}).values());
}

TEST_CASE("neighbouring runs share the bytes of a 4-bit tensor") {
  const Array y =
      result_of("kernel k(x: i32[N]) -> (y: u4[N]) { parallel i in N { y[i] = x[i]; } }", {{"x", counting(20'000)}});
  CHECK(y.values() == table(u8, {10'000}, [](int i) { return 2 * i % 16 + (2 * i + 1) % 16 * 16; }).values());
}

TEST_CASE("a value over two long axes is never held whole") {
  const auto peak_bytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * 1024;
  };
  [[maybe_unused]] const int64_t before = peak_bytes();
  const Array y = result_of(R"(
    kernel k(x: i32[N]) -> (y: i32[N]) {
      parallel {
        axis i in N;
        axis j in N;
        let gap = x[i] - x[j];
        y[i] = sum[j](gap > 0 ? 1 : 0);
      }
    })",
                            {{"x", counting(4000)}});
  CHECK(y.values() == counting(4000).values());
#ifndef TILEC_SANITIZED  // a sanitizer keeps what is freed
  CHECK(peak_bytes() - before < 4000 * 4000 * 4);
#endif
}

TEST_CASE("a long value is a snapshot, as a short one is") {
  const Array y = result_of(R"(
    kernel k(inout y: i32[N]) {
      parallel {
        axis n in N;
        var step = 1;
        let old = y[N - 1 - n] + i32(step);
        step = 5;
        y[n] = 0;
        y[n] = old;
      }
    })",
                            {{"y", counting(200'000)}});
  CHECK(y.values() == table(i32, {200'000}, [](int n) { return 200'000 - n; }).values());
}

TEST_CASE("products that take several windows") {
  const std::string source = R"(
    kernel k(a: f16[M, K], b: f16[K, N]) -> (y: f32[M, N]) {
      parallel { axis m in M; axis n in N; y[m, n] = dot[k in K](a[m, k], b[k, n]); }
    })";
  for (const auto& sizes : {std::array{3, 5, 70'001}, {301, 299, 7}}) {
    const int M = sizes[0], N = sizes[1], K = sizes[2];
    const Array a = whole(f16, {M, K}, -3, 4, 1), b = whole(f16, {K, N}, -3, 4, 2);
    const Array y = table(f32, {M, N}, [&](int m, int n) { return sum(K, [&](int k) { return a(m, k) * b(k, n); }); });
    CHECK(result_of(source, {{"a", a}, {"b", b}}).values() == y.values());
  }
}

TEST_CASE("scans keep their order at every length") {
  const std::string source = R"(
    fn compose(a, s, b, t) { return (a * b, s * b + t); }
    kernel k(x: i32[N]) -> (y: i32[N]) {
      parallel { axis n in N; let (a, s) = scan[n](compose, (i32(3), x[n])); y[n] = s; }
    })";
  for (const int length : {0, 1, 2, 3, 5, 8, 13, 33, 150'001}) {
    uint32_t state = 0;
    const Array y = table(i32, {length}, [&](int n) { return static_cast<int32_t>(state = 3 * state + n); });
    CHECK(result_of(source, {{"x", counting(length)}}).values() == y.values());
  }
}

TEST_CASE("a long sum is pairwise") {
  const Array y = result_of("kernel k(x: f32[]) -> (y: f32[]) { parallel { y[] = sum[n in 1 << 21](x[]); } }",
                            {{"x", single(f32, 0.1)}});
  CHECK(y() == 0.1F * (1 << 21));
}

}  // namespace
}  // namespace tilec::test
