// Axes so long that they are swept, kept on chip or split between blocks.
#include "support/check.h"

namespace tilec::test {
namespace {

TEST_CASE("an axis whose length comes from a reduction over a long one") {
  const Function count = kernel(R"(
    kernel count(x: i32[M, N], w: i32[64]) -> (y: i32[M]) {
      parallel m in M {
        axis n in N;
        let steps = sum[j in sum[n](x[m, n]) % 60](w[j]);
        y[m] = max[n](x[m, n] * steps);
      }
    })");
  const Function nested = kernel(R"(
    kernel nested(x: i32[M, N], w: i32[64]) -> (y: i32[M]) {
      parallel m in M {
        axis n in N;
        y[m] = max[n](sum[j in sum[n](x[m, n])](x[m, n] * w[j]));
      }
    })");
  const Array w = table(i32, {64}, [](int j) { return j + 1; });
  for (const int N : {600, 100000}) {
    const Array x = table(i32, {1, N}, [&](int, int n) { return n % (N / 4) == 7; });
    check(count, {{"x", x}, {"w", w}}, {{"y", list(i32, {10})}});
    if (N < 1000) check(nested, {{"x", x}, {"w", w}}, {{"y", list(i32, {10})}});
  }
}

TEST_CASE("a loop sees the result of all of a split axis and never that of a part") {
  const Function exponent = kernel(R"(
    kernel exponent(x: i32[N]) -> (y: i32[]) {
      parallel {
        var top = max[n in N](x[n]);
        var doublings = i32(0);
        while top < 1000 {
          top *= 2;
          doublings += 1;
        }
        y[] = doublings;
      }
    })");
  check(exponent, {{"x", table(i32, {100000}, [](int n) { return n == 5 ? 3 : 0; })}}, {{"y", single(i32, 9)}});
}

}  // namespace
}  // namespace tilec::test
