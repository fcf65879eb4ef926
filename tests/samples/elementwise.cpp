// samples/elementwise.tile and packed.tile
#include <cmath>

#include "support/check.h"

namespace tilec::test {
namespace {

const std::vector<Shape<2>> matrices = {
    {dense, {128, 256}}, {pitched, {100, 250}}, {misaligned, {37, 131}}, {dense, {0, 64}}};

TEST_CASE("add") {
  for_shapes<1>({{dense, {8192}}, {dense, {5003}}, {misaligned, {1001}}, {strided, {77}}, {dense, {0}}},
                [](Placement placement, int N) {
                  const Array x = normal(f32, {N}, 1), y = normal(f32, {N}, 2);
                  const Array z = table(f32, {N}, [&](int n) { return x(n) + y(n); });
                  check(sample("elementwise", "add"), {{"x", x}, {"y", y}}, {{"z", z}},
                        {.placement = placement, .exact = true});
                });
}

TEST_CASE("swiglu") {
  for_shapes(matrices, [](Placement placement, int M, int N) {
    const Array gate = normal(bf16, {M, N}, 1), up = normal(bf16, {M, N}, 2);
    const Array y =
        table(bf16, {M, N}, [&](int m, int n) { return gate(m, n) / (1 + std::exp(-gate(m, n))) * up(m, n); });
    check(sample("elementwise", "swiglu"), {{"gate", gate}, {"up", up}}, {{"y", y}}, {placement});
  });
}

TEST_CASE("transpose") {
  for_shapes(matrices, [](Placement placement, int M, int N) {
    const Array x = normal(bf16, {M, N}, 1), y = table(bf16, {N, M}, [&](int n, int m) { return x(m, n); });
    check(sample("elementwise", "transpose"), {{"x", x}}, {{"y", y}}, {.placement = placement, .exact = true});
  });
}

TEST_CASE("embedding") {
  for_shapes(matrices, [](Placement placement, int N, int D) {
    const Array rows = normal(bf16, {50, D}, 1), ids = whole(i64, {N}, 0, 50, 2);
    const Array y = table(bf16, {N, D}, [&](int n, int d) { return rows(ids(n), d); });
    check(sample("elementwise", "embedding"), {{"table", rows}, {"ids", ids}}, {{"y", y}},
          {.placement = placement, .exact = true});
  });
}

TEST_CASE("rope") {
  const std::vector<Shape<3>> shapes = {
      {dense, {32, 8, 128}}, {pitched, {21, 5, 96}}, {misaligned, {7, 3, 22}}, {dense, {0, 4, 64}}};
  for_shapes(shapes, [](Placement placement, int S, int H, int D) {
    const int half = D / 2;
    const Array x = normal(bf16, {S, H, D}, 1), position = whole(i32, {S}, 0, 300, 2);
    const Array angle = table(f32, {300, half}, [&](int p, int d) { return p * std::pow(1e4, -2.0 * d / D); });
    const Array turned = table(bf16, {S, H, D}, [&](int s, int h, int d) {
      const double turn = angle(position(s), d % half), partner = d < half ? -x(s, h, d + half) : x(s, h, d - half);
      return x(s, h, d) * std::cos(turn) + partner * std::sin(turn);
    });
    check(sample("elementwise", "rope"), {{"x", x}, {"angle", angle}, {"position", position}}, {{"x", turned}},
          {placement});
  });
}

using Element = std::function<double(int, int)>;

/// An M x N matrix as `Blocked<A, B>` stores it.
Array blocked(Scalar type, int M, int N, int A, int B, double padding, const Element& element) {
  return table(type, {(N + B - 1) / B, (M + A - 1) / A, B, A},
               [&](int block_column, int block_row, int column, int row) {
                 const int m = block_row * A + row, n = block_column * B + column;
                 return m < M && n < N ? element(m, n) : padding;
               });
}

Array fragments(int M, int N, double padding, const Element& element) {
  return table(f32, {(M + 127) / 128, (N + 15) / 16, 8, 4, 16, 4}, [&](int i2, int j2, int i0, int j0, int i1, int j1) {
    const int m = i2 * 128 + i1 * 8 + i0, n = j2 * 16 + j1 * 4 + j0;
    return m < M && n < N ? element(m, n) : padding;
  });
}

TEST_CASE("pack") {
  for_shapes(matrices, [](Placement placement, int M, int N) {
    const Array x = whole(i32, {M, N}, -99999, 99999, 1);
    check(sample("packed", "pack"), {{"x", x}}, {{"y", blocked(i32, M, N, 32, 16, 42, x)}}, {placement});
  });
}

TEST_CASE("pack with other encodings") {
  const Array x = normal(f32, {130, 21}, 1);
  SUBCASE("blocks of 6 by 5") {
    check(sample("packed", "pack", {{"E", "Blocked<6, 5>"}, {"PAD", "-1"}}), {{"x", x}},
          {{"y", blocked(f32, 130, 21, 6, 5, -1, x)}}, {.exact = true});
  }
  SUBCASE("fragments") {
    check(sample("packed", "pack", {{"E", "Fragments"}}), {{"x", x}}, {{"y", fragments(130, 21, 42, x)}},
          {.exact = true});
  }
}

TEST_CASE("unpack") {
  for_shapes(matrices, [](Placement placement, int M, int N) {
    const Array y = whole(i32, {M, N}, -99999, 99999, 1);
    check(sample("packed", "unpack"), {{"x", blocked(i32, M, N, 32, 16, 7, y)}, {"M", M}, {"N", N}}, {{"y", y}},
          {placement});
  });
}

TEST_CASE("biased_relu") {
  for_shapes(matrices, [](Placement placement, int M, int N) {
    const Array x = normal(f32, {M, N}, 1), bias = normal(f32, {N}, 2);
    const Array y = fragments(M, N, 0, [&](int m, int n) { return n <= m ? std::max(x(m, n) + bias(n), 0.0) : 0; });
    check(sample("packed", "biased_relu"), {{"x", fragments(M, N, NAN, x)}, {"bias", bias}, {"M", M}}, {{"y", y}},
          {.placement = placement, .exact = true});
  });
}

}  // namespace
}  // namespace tilec::test
