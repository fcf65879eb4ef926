// Loads that a pass moves, into a ring or into shared memory, still give what they gave where they stood.
#include "support/check.h"

namespace tilec::test {
namespace {

TEST_CASE("a vector that follows an inner loop of products does not hold up the tile before it") {
  constexpr int M = 64, N = 128, K = 1024;
  const Array q = whole(f16, {M, 64}, -2, 3, 1), k = whole(f16, {N, 64}, -2, 3, 2), bias = whole(f32, {N}, -9, 9, 3);
  const Array a = whole(f16, {M, K}, -2, 3, 4), b = whole(f16, {N, K}, -2, 3, 5);
  const auto score = [&](int m, int n) {
    return sum(64, [&](int d) { return q(m, d) * k(n, d); }) + sum(K, [&](int j) { return a(m, j) * b(n, j); }) +
           bias(n);
  };
  check(kernel(R"(
    kernel nested(q: f16[M, 64], k: f16[N, 64], a: f16[M, K], b: f16[N, K], bias: f32[N]) -> (o: f32[M]) {
      parallel m in tiles(M) {
        var total: f32[m] = 0;
        for n in tiles(N) {
          var s = dot[d in 64](q[m, d], k[n, d]);
          for j in tiles(K) { s += dot[j](a[m, j], b[n, j]); }
          total += sum[n](s + bias[n]);
        }
        o[m] = total;
      }
    })"),
        {{"q", q}, {"k", k}, {"a", a}, {"b", b}, {"bias", bias}},
        {{"o", table(f32, {M}, [&](int m) { return sum(N, [&](int n) { return score(m, n); }); })}}, {.exact = true});
}

TEST_CASE("a scale is loaded before its index moves on") {
  constexpr int M = 128, N = 128, K = 256;
  const Array a = whole(f16, {M, K}, -2, 3, 1), b = whole(f16, {N, K}, -2, 3, 2), s = whole(f32, {5, N}, -9, 9, 3);
  const Array c =
      table(f32, {M, N}, [&](int m, int n) { return sum(K, [&](int k) { return s(k / 64, n) * a(m, k) * b(n, k); }); });
  check(kernel(R"(
    kernel scaled(a: f16[M, K], b: f16[N, K], s: f32[G, N]) -> (c: f32[M, N]) {
      parallel m in tiles(M), n in tiles(N) {
        var total: f32[m, n] = 0;
        var group = 0;
        for k in tiles(K, 64) {
          let scale = s[group, n];
          group += 1;
          total += scale * dot[k](a[m, k], b[n, k]);
        }
        c[m, n] = total;
      }
    })"),
        {{"a", a}, {"b", b}, {"s", s}}, {{"c", c}}, {.exact = true});
}

TEST_CASE("kept rows of different widths each have room to start early") {
  constexpr int M = 9, N = 9015;
  const Array q = whole(i8, {M, N}, -4, 5, 1), x = whole(f32, {M, N}, -4, 5, 2);
  const Array totals = table(f32, {M}, [&](int m) { return sum(N, [&](int n) { return q(m, n) * x(m, n); }); });
  check(kernel(R"(
    kernel kept<N = 9015>(q: i8[M, N], x: f32[M, N]) -> (y: f32[M, N]) {
      parallel m in M {
        axis n in N;
        let (a, b) = (q[m, n], x[m, n]);
        y[m, n] = f32(a) + b + sum[n](f32(a) * b);
      }
    })"),
        {{"q", q}, {"x", x}}, {{"y", table(f32, {M, N}, [&](int m, int n) { return q(m, n) + x(m, n) + totals(m); })}},
        {.exact = true});
}

TEST_CASE("a load's fill is what its variable held at the load") {
  constexpr int N = 37;
  const Array x = whole(f32, {N}, -9, 9, 1);
  const auto shifted = [&](int fill) { return table(f32, {N}, [&](int n) { return n + 2 < N ? x(n + 2) : fill; }); };
  check(kernel(R"(
    kernel filled(x: f32[N]) -> (y: f32[N], z: f32[N]) {
      parallel n in tiles(N) {
        var fill: f32 = 1;
        for i in 3 {
          let v = x[n + i] ?? fill;
          fill += 1;
          let w = n + i < N ? v : fill;
          y[n] = v;
          z[n] = w;
        }
      }
    })"),
        {{"x", x}}, {{"y", shifted(3)}, {"z", shifted(4)}}, {.exact = true});
}

TEST_CASE("two negative divisors do not make a digit of a dense index") {
  constexpr int R = 5, C = 6;
  const Array x = whole(f32, {R, C}, -99, 99, 1);
  const auto row = [](int p) { return (p + 1) / 2 / 3; };
  check(kernel(R"(
    kernel digits(x: f32[R, C], a: index = -2, b: index = -3) -> (y: f32[R * C - 1]) {
      parallel p in tiles(R * C - 1) { y[p] = x[p / a / b, p % C]; }
    })"),
        {{"x", x}}, {{"y", table(f32, {R * C - 1}, [&](int p) { return x(row(p), p % C); })}}, {.exact = true});
}

TEST_CASE("flags past the end of a range, which nothing wrote, index nothing") {
  constexpr int M = 2, N = 37;
  const Array x = whole(u8, {M, N}, 0, 2, 1), t = list(f32, {5, 7});
  check(kernel(R"(
    kernel looked_up(x: u8[M, N], t: f32[2]) -> (y: f32[M, N]) {
      parallel m in M {
        axis n in min(N, 64);
        temp flags: bool[64];
        flags[n] = x[m, n] != 0;
        y[m, n] = t[i32(flags[n])];
      }
    })"),
        {{"x", x}, {"t", t}}, {{"y", table(f32, {M, N}, [&](int m, int n) { return x(m, n) != 0 ? 7 : 5; })}},
        {.exact = true});
}

}  // namespace
}  // namespace tilec::test
