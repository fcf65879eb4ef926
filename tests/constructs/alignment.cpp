// Rows that start anywhere. Nothing round a tensor may be written, and nothing past its ends may be read.
#include "support/check.h"

namespace tilec::test {
namespace {

TEST_CASE("shifted vectors meet fallbacks and masks at every alignment") {
  const std::string source = R"(
    kernel window<T = i16>(x: T[M, N], lo: index, hi: index, inout y: T[M, N]) {
      parallel m in tiles(M), n in tiles(N) {
        if n >= lo && n < hi - m.start { y[m, n] = (x[m, n + 3] ?? 7) - (x[m - 1, n - 5] ?? 9); }
      }
    })";
  // Rows of 8, 16 and 32 lanes. The pitch is odd, so the rows start at every place in a vector.
  for (const auto& [type, tile] : {std::pair{i16, 64}, {i16, 512}, {i8, 256}}) {
    const int rows = 4096 / tile, M = 19, N = 301;
    const Function window = kernel(source, {{"T", std::string(name_of(type))}},
                                   {text("n.tile={}", tile), text("m.tile={}", rows), "warps=4"});
    const Array x = whole(type, {M, N}, 0, 100, 1), before = whole(type, {M, N}, 0, 100, 2);
    for (const auto& [lo, hi] : {std::pair{-1, 999}, {13, 290}, {66, 69}}) {
      const Array y = table(type, {M, N}, [&, lo = lo, hi = hi](int m, int n) {
        if (n < lo || n >= hi - m / rows * rows) return before(m, n);
        return (n + 3 < N ? x(m, n + 3) : 7) - (m >= 1 && n >= 5 ? x(m - 1, n - 5) : 9);
      });
      check(window, {{"x", x}, {"lo", int64_t{lo}}, {"hi", int64_t{hi}}, {"y", before}}, {{"y", y}},
            {.placement = misaligned, .everywhere = tile == 512});
    }
  }
}

TEST_CASE("rows are centred whether they are bundled or held or kept") {
  const Function centre = kernel(R"(
    kernel centre(x: i16[M, N], shift: i16[N]) -> (y: i16[M, N]) {
      parallel m in tiles(M) {
        axis n in N;
        y[m, n] = x[m, n] - max[n](x[m, n]) + shift[n];
      }
    })");
  const auto check_with = [&](int M, int N, const Conditions& conditions) {
    const Array x = whole(i16, {M, N}, -9999, 9999, 1), shift = whole(i16, {N}, 0, 99, 2);
    const Array top = table(i16, {M}, [&](int m) {
      double most = x(m, 0);
      for (int n = 1; n < N; ++n) most = std::max(most, x(m, n));
      return most;
    });
    const Array y = table(i16, {M, N}, [&](int m, int n) { return x(m, n) - top(m) + shift(n); });
    check(centre, {{"x", x}, {"shift", shift}}, {{"y", y}}, conditions);
  };
  for_shapes<2>({{dense, {9001, 13}}, {dense, {21, 257}}, {dense, {101, 2051}}},
                [&](Placement placement, int M, int N) { check_with(M, N, {placement}); });
  SUBCASE("the output lies otherwise than the input") { check_with(101, 2056, {dense, {{"x", misaligned}}}); }
  SUBCASE("only the output is misaligned") { check_with(101, 2056, {dense, {{"y", misaligned}}}); }
  SUBCASE("the input is transposed") { check_with(35, 2051, {misaligned, {{"x", transposed}}}); }
}

TEST_CASE("a transpose of short rows that lie end to end") {
  const Function turn = kernel(R"(
    kernel turn(x: i16[M, N]) -> (y: i16[N, M]) {
      parallel m in tiles(M), n in tiles(N) { y[n, m] = x[m, n]; }
    })");
  for_shapes<2>({{dense, {1001, 33}}, {dense, {33, 1001}}}, [&](Placement placement, int M, int N) {
    const Array x = whole(i16, {M, N}, 0, 9999, 1);
    check(turn, {{"x", x}}, {{"y", table(i16, {N, M}, [&](int n, int m) { return x(m, n); })}}, {placement});
  });
}

TEST_CASE("short rows are bundled when their number is no power of two") {
  const std::string source = R"(
    kernel total(x: u8[M, N]) -> (y: i32[N]) {
      parallel n in tiles(N) { y[n] = sum[m in M](i32(x[m, n])); }
    })";
  const Function total = kernel(source, {}, {"m.place = registers", "n.tile = 16", "warps = 8"});
  for_shapes<2>({{dense, {80, 13}}, {dense, {45, 13}}}, [&](Placement placement, int M, int N) {
    const Array x = whole(Scalar::u8, {M, N}, 0, 255, 1);
    const auto column = [&](int n) { return sum(M, [&](int m) { return x(m, n); }); };
    check(total, {{"x", x}}, {{"y", table(i32, {N}, column)}}, {placement});
  });
}

}  // namespace
}  // namespace tilec::test
