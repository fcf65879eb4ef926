// The constructs that the checker rewrites most, run by the interpreter.
#include "interpret/interpret.h"
#include "programs.h"

using namespace tilec;
using namespace tilec::test;

namespace {

using Numbers = std::vector<int32_t>;

/// Runs statements that have the whole axis n, with x = [3, 1, 4, 2], and returns y, which starts as -1.
Numbers run(const std::string& statements, const std::string& items = "") {
  const Kernel kernel =
      checked(items + "kernel k(x: i32[N]) -> (y: i32[N] = -1) { parallel { axis n in N; " + statements + " } }");
  std::vector<Numbers> data{{3, 1, 4, 2}, {0, 0, 0, 0}};
  Values arguments;
  for (size_t i = 0; i < data.size(); ++i) {
    const TensorInfo& tensor = *kernel.arguments[i].tensor;
    arguments[tensor.extents[0]].i = 4;
    arguments[tensor.strides[0]].i = 1;
    arguments[tensor.address].i = reinterpret_cast<intptr_t>(data[i].data());
  }
  interpret(kernel, arguments);
  return data[1];
}

}  // namespace

TEST_CASE("a load is checked only where a selected result needs it") {
  CHECK(run("y[n] = n < 3 ? x[n + 1] : 0;") == Numbers{1, 4, 2, 0});
  CHECK(run("y[n] = sum[n](n < 3 ? x[n + 1] : 0);") == Numbers{7, 7, 7, 7});
  CHECK(run("y[n] = i32(n == 0 || x[n - 1] > 2);") == Numbers{1, 1, 0, 1});
  CHECK(run("y[n] = x[n + 2] ?? x[n - 2];") == Numbers{4, 2, 3, 1});
  CHECK(run("if n > 0 { let v = x[n - 1]; y[n] = v; }") == Numbers{-1, 3, 1, 4});
  CHECK(run("y[n] = n > 0 ? after(x, n) : 0;", "fn after(t, i) { return 12 / i + t[i - 1]; }") == Numbers{0, 15, 7, 8});
  CHECK(run("y[n] = n > 9 ? sum[n](x[n + 1]) : 0;") == Numbers{0, 0, 0, 0});
  CHECK_THROWS_WITH_AS(run("y[n] = n < 3 ? sum[n](x[n + 1]) : 0;"), has("out of range"), Error);
  CHECK_THROWS_WITH_AS(run("y[n] = 1 / n;"), has("division by zero"), Error);
}

TEST_CASE("a reduction under a condition sees every element") {
  CHECK(run("if n < 2 { let v = x[n]; y[n] = sum[n](v); }") == Numbers{10, 10, -1, -1});
  CHECK(run("y[n] = n < 2 ? cumsum[n](x[n])[n = 3 - n] : 0;") == Numbers{10, 8, 0, 0});
  CHECK(run("y[n] = n == 0 ? late[n](x) : 0;",
            "fn late[n](t) { var v: i32[n] = 0; var s = 0; for i in 2 { s = sum[n](v); v = t[n]; } return s; }") ==
        Numbers{10, 0, 0, 0});
  CHECK(run("var v: i32[n] = 100; if n < 3 { v = x[n + 1]; y[n] = sum[n](v); }") == Numbers{107, 107, 107, -1});
}

TEST_CASE("a return skips the rest of its function") {
  CHECK(run("y[n] = f(x, n);", "fn f(t, i) { if i == 0 { return 7; } if i == 1 { return 8; } return t[i - 2]; }") ==
        Numbers{7, 8, 3, 1});
  CHECK(run("f(y, n);", "fn f(t, i) { if i % 2 == 0 { return; } t[i] = i; }") == Numbers{-1, 1, -1, 3});
  CHECK(run("let (a, b) = f(x[n]); y[n] = 10 * a + b;",
            "fn f(v) { if v > 2 { return (v, 0); } else { return (0, v); } }") == Numbers{30, 1, 40, 2});
  const std::string find =
      "fn find(t, v) { for a in 2, b in 2 { if t[2 * a + b] >= v { return 2 * a + b; } } return -5; }";
  CHECK(run("for t in N { y[t] = find(x, t + 2); }", find) == Numbers{0, 0, 2, -5});
  const std::string halvings =
      "fn halvings(v) { if v < 1 { return -2; } var r = v; var c = 0; while r != 1 { r /= 2; c += 1; } return c; }";
  CHECK(run("for t in N { y[t] = halvings(x[t] - 2); }", halvings) == Numbers{0, -2, 1, -2});
}

TEST_CASE("values are snapshots") {
  CHECK(run("var a = x[n]; var b = a * 2; (a, b) = (b, a); y[n] = 10 * a + b;") == Numbers{63, 21, 84, 42});
  CHECK(run("var a = 1; fn next() { a += 1; return a; } y[n] = a * 100 + next() * 10 + next();") ==
        Numbers{123, 123, 123, 123});
  CHECK(run("var v = x[n]; if v > 2 { v = 0; y[n] = 5; } else { y[n] = v; }") == Numbers{5, 1, 5, 2});
  CHECK(run("var stop = 2; for t in stop { stop = 4; y[t] = t; }") == Numbers{0, 1, -1, -1});
  CHECK(run("var t = 0; (t, y[t]) = (2, 9);") == Numbers{9, -1, -1, -1});
  CHECK(run("y[n] = x[n]; (y[0], y[1]) = (y[1], y[0]); y[n] *= 2;") == Numbers{2, 6, 8, 4});
}

TEST_CASE("reindexing and lists") {
  CHECK(run("let v = x[n]; y[n] = v[n = n + 1] ?? 9;") == Numbers{1, 4, 2, 9});
  CHECK(run("axis t in n; let v = 10 * x[n] + x[t]; y[n] = v[n = t, t = n][t = 0];") == Numbers{33, 31, 34, 32});
  CHECK(run("y[n] = L[x[n]] ?? 0;", "const L = [5, 6, 7, 8];") == Numbers{8, 6, 0, 7});
  CHECK_THROWS_WITH_AS(run("y[n] = L[x[n]];", "const L = [5, 6, 7, 8];"), has("outside a list of 4"), Error);
  CHECK_THROWS_WITH_AS(run("let v = x[n]; y[n] = v[n = 4];"), has("outside the current run"), Error);
}

TEST_CASE("combiners become selections") {
  const std::string capped = "var cap = x[2] + 3; fn add(a, b) { var s = a + b; if s > cap { s = cap; } return s; }";
  CHECK(run(capped + "y[n] = scan[n](add, x[n]);") == Numbers{3, 4, 7, 7});
  CHECK(run("fn times(a, b) { return a * b % (N + 1); } y[n] = scan[n](times, x[n]);") == Numbers{3, 3, 2, 4});
  CHECK(run("y[n] = reduce[n](max, x[n], lowest(i32));") == Numbers{4, 4, 4, 4});
}

TEST_CASE("the body of a native function works on one element") {
  const std::string ones = R"tile(@cuda("__popc(v)")
    fn ones(v: i32) -> i32 { var count = 0; for i in 32 { count += v >> i & 1; } return count; })tile";
  CHECK(run("y[n] = ones(x[n]);", ones) == Numbers{2, 1, 1, 1});
}

TEST_CASE("the standard library") {
  const auto scalar = [](const std::string& expression) { return run("y[n] = i32(" + expression + ");")[0]; };
  CHECK(run("y[n] = sort[n](x[n]);") == Numbers{1, 2, 3, 4});
  CHECK(run("y[n] = cumprod[n](x[n]);") == Numbers{3, 3, 12, 24});
  const std::pair<const char*, int> cases[] = {
      {"prod[n](x[n])", 24},
      {"any[n](x[n] > 3)", 1},
      {"all[n](x[n] > 1)", 0},
      {"100 * mean[n, t in 2](x[n] + t)", 300},
      {"argmax[n](x[n] / 3)", 0},
      {"argmin[n](x[n] / 3)", 1},
      {"argmax[n](n == 1 || n == 3 ? nan : inf)", 1},
      {"argmin[n](n > 1 ? nan : -inf)", 2},
      {"argmax[n](-inf)", 0},
      {"argmax[t in 0](1)", -1},
      {"1000 * logsumexp[n](x[n])", 4440},
      {"logsumexp[n](-inf) == -inf && logsumexp[t in 0](1) == -inf && logsumexp[n](inf) == inf", 1},
      {"1000 * softmax[n](x[n])", 236},
      {"1000 * sigmoid(x[1])", 731},
      {"1000 * silu(-x[1])", -268},
      {"10000 * gelu(x[1])", 8413},
      {"10000 * gelu_tanh(x[1])", 8411},
      {"1000 * softplus(x[1])", 1313},
      {"softplus(200 * x[1])", 200},
      {"clamp(identity(x[2]), 0, 2) + relu(-x[2])", 2},
      {"random(5, n) * 16777216 == random_bits(5, n) >> 8", 1},
  };
  for (const auto& [expression, value] : cases) {
    const std::string source = expression;
    CHECK_MESSAGE(scalar(source) == value, source);
  }
}
