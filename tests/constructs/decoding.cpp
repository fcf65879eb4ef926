// Narrow operands that the threads decode for a product, and arithmetic on pairs of halves.
#include <cmath>

#include "support/check.h"

namespace tilec::test {
namespace {

double nibble(Scalar type, const Array& bytes, int row, int k) {
  return convert(type, f64, from_bits(type, static_cast<int>(bytes(row, k / 2)) >> (k % 2 * 4) & 15)).f;
}

/// The weights are an expression of `w[n, k]`, of a scale for each 32 of them and of a zero point for each row.
void check_decoded(Scalar half, Scalar stored, const std::string& weight,
                   const std::function<double(double w, double scale, double zero)>& decode, int M,
                   const std::vector<std::string>& settings = {}) {
  const Function product = kernel(text(R"(
    kernel product<T = f16, W = u4>(x: T[M, K], w: W[N, K], scale: f8e8m0[N, cdiv(K, 32)], zero: u4[N, 2]) -> (y: f32[M, N]) {{
      parallel m in tiles(M), n in tiles(N) {{ y[m, n] = dot[k in K](x[m, k], {}); }}
    }})",
                                       weight),
                                  {{"T", std::string(name_of(half))}, {"W", std::string(name_of(stored))}}, settings);
  constexpr int N = 136, K = 352;
  const bool is_packed = bits_of(stored) == 4;
  const Array x = whole(half, {M, K}, -4, 5, 1), zero = whole(u8, {N, 1}, 0, 256, 2);
  const Array w = is_packed ? whole(u8, {N, K / 2}, 0, 256, 3) : whole(stored, {N, K}, -15, 16, 3);
  const Array scale = table(f8e8m0, {N, K / 32}, [](int n, int block) { return std::exp2((n + block) % 5 - 2); });
  const Array y = table(f32, {M, N}, [&](int m, int n) {
    return sum(K, [&](int k) {
      return x(m, k) * decode(is_packed ? nibble(stored, w, n, k) : w(n, k), scale(n, k / 32), nibble(u4, zero, n, 0));
    });
  });
  check(product, {{"x", x}, {"w", w}, {"scale", scale}, {"zero", zero}}, {{"y", y}}, {.exact = true});
}

TEST_CASE("a product with decoded weights") {
  const auto scaled = [](double w, double scale, double) { return w * scale; };
  const std::string plain = "T(w[n, k] * scale[n, k / 32])";
  SUBCASE("u4 with zero points") {
    check_decoded(
        bf16, u4, "T(T(w[n, k] - zero[n, 0]) * scale[n, k / 32])",
        [](double w, double scale, double zero) { return (w - zero) * scale; }, 3);
  }
  SUBCASE("i4, for many rows") { check_decoded(bf16, i4, plain, scaled, 200); }
  SUBCASE("f4e2m1") { check_decoded(bf16, f4e2m1, plain, scaled, 16); }
  SUBCASE("i8") { check_decoded(f16, i8, plain, scaled, 40); }
  SUBCASE("f8e4m3, by the consumers' own copies") {
    check_decoded(bf16, f8e4m3, plain, scaled, 16, {"specialize = false"});
  }
}

TEST_CASE("scales for whole blocks of both operands, in tiles that straddle the blocks") {
  const char* source = R"(
    kernel scaled(x: f8e4m3[M, K], w: f8e4m3[N, K], by_row: f32[M, K / 128], by_block: f32[cdiv(N, 128), K / 128]) -> (y: f32[M, N]) {
      parallel m in tiles(M), n in tiles(N) {
        var acc: f32[m, n] = 0;
        for k in tiles(K, 128) { acc += dot[k](x[m, k], w[n, k]) * (by_row[m, k.index] * by_block[n / 128, k.index]); }
        y[m, n] = acc;
      }
    })";
  constexpr int M = 70, N = 400, K = 640;
  const Array x = whole(f8e4m3, {M, K}, -2, 3, 1), w = whole(f8e4m3, {N, K}, -2, 3, 2);
  const Array by_row = whole(f32, {M, K / 128}, -4, 5, 3), by_block = whole(f32, {4, K / 128}, -4, 5, 4);
  const Array y = table(f32, {M, N}, [&](int m, int n) {
    return sum(K, [&](int k) { return x(m, k) * w(n, k) * by_row(m, k / 128) * by_block(n / 128, k / 128); });
  });
  check(kernel(source, {}, {"n.tile = 192", "k.stages = 2"}),
        {{"x", x}, {"w", w}, {"by_row", by_row}, {"by_block", by_block}}, {{"y", y}}, {.exact = true});
}

TEST_CASE("every pair of nibbles widens exactly") {
  for (const Scalar half : {f16, bf16}) {
    const Function widen = kernel(R"(
      kernel widen<T = f16>(a: u4[1, 512], b: i4[1, 512], c: f4e2m1[1, 512]) -> (x: T[512], y: T[512], z: T[512]) {
        parallel n in tiles(512, 4096) {
          x[n] = T(a[0, n] - 3);
          y[n] = T(b[0, n]);
          z[n] = T(c[0, n]);
        }
      })",
                                  {{"T", std::string(name_of(half))}});
    const Array bytes = table(u8, {1, 256}, [](int, int n) { return n; });
    const auto decoded = [&](Scalar type, int offset) {
      return table(half, {512}, [&](int n) { return nibble(type, bytes, 0, n) - offset; });
    };
    check(widen, {{"a", bytes}, {"b", bytes}, {"c", bytes}},
          {{"x", decoded(u4, 3)}, {"y", decoded(i4, 0)}, {"z", decoded(f4e2m1, 0)}}, {.exact = true});
  }
}

TEST_CASE("arithmetic on halves rounds once for each cast") {
  for (const Scalar half : {f16, bf16}) {
    const Function chain = kernel(R"(
      kernel chain<T = f16>(a: T[N], b: T[N], by: T[1]) -> (y: T[N]) {
        parallel n in tiles(N, 2048) { y[n] = T(T(T(a[n] * b[n]) - by[0]) + T(a[n] * 0.3)); }
      })",
                                  {{"T", std::string(name_of(half))}});
    const Array a = normal(half, {2048}, 1), b = normal(half, {2048}, 2), by = normal(half, {1}, 3);
    const auto rounded = [&](double x) { return convert(f64, half, {.f = x}).f; };
    const Array y = table(half, {2048}, [&](int n) {
      return rounded(rounded(a(n) * b(n)) - by(0)) + rounded(static_cast<float>(a(n)) * 0.3F);
    });
    check(chain, {{"a", a}, {"b", b}, {"by", by}}, {{"y", y}}, {.exact = true});
  }
}

TEST_CASE("an integer product is not taken to be as small as what its sum starts from") {
  constexpr int M = 64, N = 32, K = 128;
  const Array a = whole(u8, {M, K}, 200, 256, 1), b = whole(u8, {N, K}, 200, 256, 2);
  const Array c = table(f32, {M, N}, [&](int m, int n) { return sum(K, [&](int k) { return a(m, k) * b(n, k); }); });
  check(kernel(R"(
    kernel widened(a: u8[M, 128], b: u8[N, 128]) -> (c: f32[M, N]) {
      parallel m in tiles(M), n in tiles(N) { c[m, n] = f32(dot[k in 128](a[m, k], b[n, k])); }
    })"),
        {{"a", a}, {"b", b}}, {{"c", c}}, {.exact = true, .everywhere = true});
}

TEST_CASE("an integer that warps may skip is not taken to be as small as its default") {
  constexpr int N = 4096;
  const Array u = whole(u8, {N}, 0, 256, 1), w = whole(i32, {N}, -9, 9, 2);
  const auto value = [&](int n) {
    const double v = w(n);
    return v > 0 ? ((((v * v + 3) * v + 5) * v + 7) * v + 9) * v * v * 16 + v * v + v : u(n);
  };
  check(kernel(R"(
    kernel skipped(u: u8[N], w: i32[N]) -> (y: f32[N], z: i32[N]) {
      parallel n in tiles(N) {
        let small = i32(u[n]);
        let v = w[n];
        let s = v > 0 ? ((((v * v + 3) * v + 5) * v + 7) * v + 9) * v * v * 16 + v * v + v : small;
        y[n] = f32(s);
        z[n] = s + small;
      }
    })",
               {}, {"n.tile=4096"}),
        {{"u", u}, {"w", w}},
        {{"y", table(f32, {N}, value)}, {"z", table(i32, {N}, [&](int n) { return value(n) + u(n); })}},
        {.exact = true});
}

}  // namespace
}  // namespace tilec::test
