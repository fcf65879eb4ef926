// Whole axes too long for registers: looped, kept in shared memory, or split, and each way on any pitch.
#include <cmath>
#include <limits>

#include "jit/run.h"
#include "support/check.h"

namespace tilec::test {
namespace {

const std::map<std::string, std::vector<std::string>> ways = {
    {"as chosen", {}},
    {"looped", {"n.tile=512"}},
    {"split", {"n.split=5"}},
    {"merged apart", {"n.split=99"}},
    {"kept", {"v.place=shared"}},
    {"held", {"v.place=registers"}},
};

TEST_CASE("a row's reductions are the same however its axis is held") {
  const std::string source = R"(
    kernel centre(x: i32[M, N]) -> (y: i32[M, N], tops: i32[M]) {
      parallel m in tiles(M) {
        axis n in N;
        let v = x[m, n];
        let top = max[n](v);
        let spread = sum[n](top - v);
        y[m, n] = v * top + spread + i32(n);
        tops[m] = top;
      }
    })";
  constexpr int rows = 3, width = 9001;
  const Array x = whole(i32, {rows, width}, -50, 50, 1);
  std::vector<double> tops(rows, -100), spreads(rows);
  for (int m = 0; m < rows; ++m) {
    for (int n = 0; n < width; ++n) tops[m] = std::max(tops[m], x(m, n));
    spreads[m] = sum(width, [&](int n) { return tops[m] - x(m, n); });
  }
  const Outputs expected{
      {"y", table(i32, {rows, width}, [&](int m, int n) { return x(m, n) * tops[m] + spreads[m] + n; })},
      {"tops", table(i32, {rows}, [&](int m) { return tops[m]; })}};
  for (const auto& [name, settings] : ways) {
    SUBCASE(name.c_str()) { check(kernel(source, {}, settings), {{"x", x}}, expected); }
  }
  for (const Placement placement : {misaligned, transposed}) {
    SUBCASE(name_of(placement)) { check(kernel(source), {{"x", x}}, expected, {placement}); }
  }
}

TEST_CASE("a running maximum keeps the infinities and NaNs of the softmax as written") {
  const std::string source = R"(
    kernel total(x: f32[M, N]) -> (y: f32[M]) {
      parallel m in tiles(M) {
        axis n in N;
        let top = max[n](x[m, n]);
        y[m] = sum[n](exp(x[m, n] - top));
      }
    })";
  constexpr double infinity = std::numeric_limits<double>::infinity();
  constexpr int width = 3001;
  // A late peak after minus infinity; nothing but minus infinity; an infinity; a NaN.
  const Array x = table(f32, {4, width}, [](int m, int n) -> double {
    if (m == 0) return n < 2000 ? -infinity : n % 2 == 0 ? 300 : -300;
    if (m == 1) return -infinity;
    return n != 1500 ? 1 : m == 2 ? infinity : NAN;
  });
  for (const char* setting : {"n.tile=256", "n.split=3"}) {
    SUBCASE(setting) { check(kernel(source, {}, {setting}), {{"x", x}}, {{"y", list(f32, {501, NAN, NAN, NAN})}}); }
  }
}

TEST_CASE("a split axis serves a reduction of tuples") {
  const Function best = kernel("kernel best(x: i32[N]) -> (at: i64[]) { parallel { at[] = argmax[n in N](x[n]); } }");
  const Array x = table(i32, {70001}, [](int n) { return n == 41234 || n == 69000 ? 7 : n % 5; });
  check(best, {{"x", x}}, {{"at", single(i64, 41234)}});
}

TEST_CASE("a split scan keeps the order of a function that does not commute") {
  const std::string source = R"(
    fn then(a, b, c, d) { return (a * c, b * c + d); }
    kernel recur(a: i32[M, N], b: i32[M, N]) -> (y: i32[M, N]) {
      parallel m in tiles(M) {
        axis n in N;
        let (gain, state) = scan[n](then, (a[m, n], b[m, n]));
        y[m, n] = state;
      }
    })";
  constexpr int width = 30001;
  const Array a = table(i32, {2, width}, [](int m, int n) { return (n * n + m) % 7 < 3 ? -1 : 1; });
  const Array b = whole(i32, {2, width}, -9, 9, 1);
  double state = 0;
  const Array y =
      table(i32, {2, width}, [&](int m, int n) { return state = (n == 0 ? 0 : state * a(m, n)) + b(m, n); });
  SUBCASE("as chosen") { check(kernel(source), {{"a", a}, {"b", b}}, {{"y", y}}); }
  SUBCASE("in many parts") { check(kernel(source, {}, {"n.split=700"}), {{"a", a}, {"b", b}}, {{"y", y}}); }
}

TEST_CASE("a reduction over an axis is whole inside a sweep over the same axis") {
  const Function shares = kernel(R"(
    kernel shares(x: i32[I, J]) -> (y: i32[I, J]) {
      parallel {
        axis i in I;
        axis j in J;
        y[i, j] = x[i, j] + 1000 * sum[i](x[i, j]) + sum[j](x[i, j]);
      }
    })",
                                 {}, {"i.tile=16", "j.tile=16"});
  const Array x = whole(i32, {37, 41}, 0, 9, 1);
  check(shares, {{"x", x}}, {{"y", table(i32, {37, 41}, [&](int i, int j) {
                                return x(i, j) + 1000 * sum(37, [&](int k) { return x(k, j); }) +
                                       sum(41, [&](int k) { return x(i, k); });
                              })}});
}

TEST_CASE("a misaligned operand that is copied first gives the same product") {
  const Function matmul = sample("matmul", "matmul");
  const Array a = whole(bf16, {19, 75}, -2, 2, 1), b = whole(bf16, {75, 515}, -2, 2, 2);
  const Array c =
      table(bf16, {19, 515}, [&](int m, int n) { return sum(75, [&](int k) { return a(m, k) * b(k, n); }); });
  for (const Placement placement : {dense, misaligned}) check(matmul, {{"a", a}, {"b", b}}, {{"c", c}}, {placement});
}

TEST_CASE("operands that are both narrowed, and met many times, are narrowed once into scratch") {
  const Function narrowed = kernel(R"(
    kernel narrowed(a: f32[M, K], b: f32[K, N]) -> (c: f32[M, N]) {
      parallel m in tiles(M), n in tiles(N) { c[m, n] = dot[k in K](tf32(a[m, k]), tf32(b[k, n])); }
    })");
  const auto launches = [&](int64_t side) {
    return jit::typical_source(narrowed, {.sizes = {{"M", side}, {"N", side}}}, target_named("sm_90")).entries.size();
  };
  CHECK(launches(4096) == 3);
  CHECK(launches(256) == 1);
  // Rounding to tf32 takes the fraction off each element of `a`, and cutting would not.
  const Array whole_a = whole(f32, {5, 19}, 1, 3, 1), b = whole(f32, {19, 2050}, -2, 2, 2);
  const Array a = table(f32, {5, 19}, [&](int m, int k) { return whole_a(m, k) - 0x1p-14; });
  const Array c =
      table(f32, {5, 2050}, [&](int m, int n) { return sum(19, [&](int k) { return whole_a(m, k) * b(k, n); }); });
  check(narrowed, {{"a", a}, {"b", b}}, {{"c", c}}, {.exact = true});
  const Array tall = table(f32, {2050, 19}, [&](int n, int k) { return b(k, n); });
  check(narrowed, {{"a", tall}, {"b", table(f32, {19, 5}, [&](int k, int m) { return a(m, k); })}},
        {{"c", table(f32, {2050, 5}, [&](int n, int m) { return c(m, n); })}}, {.exact = true});
}

TEST_CASE("a huge tile becomes a loop") {
  const Function totals = kernel(R"(
    kernel totals(x: i32[N]) -> (y: i32[cdiv(N, 65536)], z: i32[N]) {
      parallel n in tiles(N, 65536) {
        y[n.index] = sum[n](x[n]);
        z[n] = x[n] + i32(n.stop - n.start);
      }
    })");
  const Array x = whole(i32, {70000}, 0, 9, 1);
  check(totals, {{"x", x}},
        {{"y", list(i32, {sum(65536, x), sum(4464, [&](int n) { return x(65536 + n); })})},
         {"z", table(i32, {70000}, [&](int n) { return x(n) + (n < 65536 ? 65536 : 4464); })}});
}

TEST_CASE("atomics that lanes merge add up to the same") {
  const Function bins = kernel(R"(
    kernel bins(x: i32[N]) -> (totals: i32[cdiv(N, 24)] = 0, counts: i32[4] = 0, tops: i32[4] = 0) {
      parallel n in tiles(N) {
        atomic_add(totals[n / 24], x[n]);
        if x[n] != 5 { atomic_add(counts[x[n] % 4], 1); }
        atomic_max(tops[x[n] % 4], i32(n));
      }
    })");
  const Array x = table(i32, {984}, [](int n) { return n * 7 % 8; });
  check(bins, {{"x", x}},
        {{"totals", table(i32, {41}, [](int) { return 84; })},
         {"counts", list(i32, {246, 123, 246, 246})},
         {"tops", list(i32, {980, 983, 982, 981})}});
}

TEST_CASE("flattened axes and packed halves and cache hints change no result") {
  const Function three = kernel(R"(
    kernel three<T = bf16>(x: T[M, N], y: T[M, N]) -> (s: T[M, N], d: T[M, N], p: T[M, N]) {
      parallel m in tiles(M), n in tiles(N) {
        s[m, n] = x[m, n] + y[m, n];
        d[m, n] = x[m, n] - y[m, n];
        p[m, n] = x[m, n] * y[m, n];
      }
    })",
                                {}, {"x.evict=first", "y.evict=last", "s.evict=first", "d.evict=last"});
  for (const Scalar type : {bf16, f16}) {
    const Array x = normal(type, {50001, 13}, 1), y = normal(type, {50001, 13}, 2);
    const auto each = [&](const auto& op) {
      return table(type, {50001, 13}, [&](int m, int n) { return op(x(m, n), y(m, n)); });
    };
    check(three, {{"x", x}, {"y", y}},
          {{"s", each(std::plus())}, {"d", each(std::minus())}, {"p", each(std::multiplies())}}, {.exact = true});
  }
}

TEST_CASE("a short scan beside an axis too long to hold") {
  const Function running = kernel(R"(
    kernel running(x: i32[3, N]) -> (y: i32[3, N]) {
      parallel {
        axis j in 3, n in N;
        y[j, n] = cumsum[j](x[j, n]);
      }
    })");
  constexpr int N = 40001;
  const Array x = whole(i32, {3, N}, -9, 9, 1);
  check(running, {{"x", x}},
        {{"y", table(i32, {3, N}, [&](int j, int n) { return sum(j + 1, [&](int i) { return x(i, n); }); })}});
}

}  // namespace
}  // namespace tilec::test
