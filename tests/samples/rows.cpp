// samples/rows.tile
#include <cmath>

#include "support/check.h"

namespace tilec::test {
namespace {

// The widest rows are too long to hold on chip.
const std::vector<Shape<2>> matrices = {
    {dense, {16, 1024}}, {pitched, {37, 200}}, {misaligned, {70, 11}}, {dense, {2, 150001}}, {dense, {0, 64}}};

/// The sum of `term(m, n)` along each row.
Array row_sums(int M, int N, const std::function<double(int, int)>& term) {
  return table(f64, {M}, [&](int m) { return sum(N, [&](int n) { return term(m, n); }); });
}

TEST_CASE("row_softmax") {
  std::vector<Shape<2>> shapes = matrices;
  shapes.push_back({dense, {5, 0}});
  for_shapes(shapes, [](Placement placement, int M, int N) {
    // Far enough from zero that exp overflows or vanishes in f32, unless the row's own maximum is taken off.
    const Array noise = normal(f32, {M, N}, 1);
    const Array x = table(bf16, {M, N}, [&](int m, int n) { return noise(m, n) + (m % 2 ? 120 : -120); });
    const Array total = row_sums(M, N, [&](int m, int n) { return std::exp(x(m, n)); });
    const Array y = table(bf16, {M, N}, [&](int m, int n) { return std::exp(x(m, n)) / total(m); });
    check(sample("rows", "row_softmax"), {{"x", x}}, {{"y", y}}, {placement});
  });
}

TEST_CASE("rms_norm") {
  for_shapes(matrices, [](Placement placement, int M, int N) {
    const Array x = normal(bf16, {M, N}, 1), weight = normal(bf16, {N}, 2);
    const Array squares = row_sums(M, N, [&](int m, int n) { return x(m, n) * x(m, n); });
    const Array y =
        table(bf16, {M, N}, [&](int m, int n) { return x(m, n) / std::sqrt(squares(m) / N + 0.5) * weight(n); });
    check(sample("rows", "rms_norm"), {{"x", x}, {"weight", weight}, {"eps", 0.5}}, {{"y", y}}, {placement});
  });
}

TEST_CASE("layer_norm") {
  for_shapes(matrices, [](Placement placement, int M, int N) {
    // Away from zero, so that centred padding would show in the variance.
    const Array noise = normal(f32, {M, N}, 1), x = table(bf16, {M, N}, [&](int m, int n) { return noise(m, n) + 5; });
    const Array weight = normal(bf16, {N}, 2), bias = normal(bf16, {N}, 3), total = row_sums(M, N, x);
    const auto centred = [&](int m, int n) { return x(m, n) - total(m) / N; };
    const Array squares = row_sums(M, N, [&](int m, int n) { return centred(m, n) * centred(m, n); });
    const Array y = table(bf16, {M, N}, [&](int m, int n) {
      return centred(m, n) / std::sqrt(squares(m) / N + 1e-5) * weight(n) + bias(n);
    });
    check(sample("rows", "layer_norm"), {{"x", x}, {"weight", weight}, {"bias", bias}}, {{"y", y}}, {placement});
  });
}

TEST_CASE("cross_entropy") {
  for_shapes(matrices, [](Placement placement, int M, int V) {
    const Array logits = normal(bf16, {M, V}, 1);
    const Array label = table(i64, {M}, [&](int m) { return m % 3 == 1 ? -100 : V - 1 - m * 7 % V; });
    const Array total = row_sums(M, V, [&](int m, int v) { return std::exp(logits(m, v)); });
    const Array loss =
        table(f32, {M}, [&](int m) { return label(m) < 0 ? 0 : std::log(total(m)) - logits(m, label(m)); });
    check(sample("rows", "cross_entropy"), {{"logits", logits}, {"label", label}}, {{"loss", loss}}, {placement});
  });
}

TEST_CASE("column_sum") {
  const std::vector<Shape<2>> shapes = {
      {dense, {256, 512}}, {pitched, {37, 200}}, {misaligned, {70, 11}}, {dense, {20001, 8}}, {dense, {0, 64}}};
  for_shapes(shapes, [](Placement placement, int M, int N) {
    const Array x = whole(bf16, {M, N}, -99, 100, 1);
    const Array y = table(f32, {N}, [&](int n) { return sum(M, [&](int m) { return x(m, n); }); });
    check(sample("rows", "column_sum"), {{"x", x}}, {{"y", y}}, {.placement = placement, .exact = true});
  });
}

TEST_CASE("row_cumsum") {
  for_shapes(matrices, [](Placement placement, int M, int N) {
    const Array x = whole(f32, {M, N}, -99, 100, 1);
    double running = 0;
    const Array y = table(f32, {M, N}, [&](int m, int n) { return running = (n == 0 ? 0 : running) + x(m, n); });
    check(sample("rows", "row_cumsum"), {{"x", x}}, {{"y", y}}, {.placement = placement, .exact = true});
  });
}

}  // namespace
}  // namespace tilec::test
