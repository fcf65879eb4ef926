#include "jit/tensor.h"

#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <random>
#include <set>

#include "jit/overlap.h"

namespace tilec::jit {
namespace {

HostTensor tensor_of(Scalar type, const Extents& shape, const std::vector<double>& values) {
  const HostTensor tensor(type, shape);
  for (size_t i = 0; i < values.size(); ++i) tensor.set_real(static_cast<int64_t>(i), values[i]);
  return tensor;
}

std::vector<double> values_of(const HostTensor& tensor) {
  std::vector<double> values(tensor.count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = tensor.real(static_cast<int64_t>(i));
  return values;
}

TEST_CASE("transposes and slices share memory, and a clone does not") {
  const HostTensor matrix = tensor_of(Scalar::bf16, {2, 3}, {0, 1, 2, 3, 4, 5});
  const HostTensor backwards = matrix.slice(1, 2, 2, -2);
  const HostTensor copy = backwards.clone();
  CHECK(values_of(matrix.transposed(0, 1)) == std::vector<double>{0, 3, 1, 4, 2, 5});
  backwards.set_real(0, 9);
  CHECK(values_of(matrix) == std::vector<double>{0, 1, 9, 3, 4, 5});
  CHECK(values_of(copy) == std::vector<double>{2, 0, 5, 3});
  CHECK_THROWS_AS(matrix.slice(1, 1, 3), Error);
}

TEST_CASE("impossible shapes are refused before any memory is taken") {
  CHECK_THROWS_AS(HostTensor(Scalar::f32, {-1}), Error);
  CHECK_THROWS_AS(HostTensor(Scalar::f32, {int64_t{1} << 40, int64_t{1} << 40}), Error);
  CHECK_THROWS_AS(HostTensor(Scalar::f32, Extents(13, 1)), Error);
}

TEST_CASE("random floats are standard normal, and depend on the seed alone") {
  const std::vector<double> values = values_of(random_floats(Scalar::bf16, {100, 100}, 1));
  double sum = 0;
  double squares = 0;
  for (const double value : values) {
    sum += value;
    squares += value * value;
  }
  CHECK(std::abs(sum) < 400);
  CHECK(squares == doctest::Approx(10'000).epsilon(0.06));
  CHECK(values == values_of(random_floats(Scalar::bf16, {100, 100}, 1)));
  CHECK(values != values_of(random_floats(Scalar::bf16, {100, 100}, 2)));
}

TEST_CASE("differences are counted, bounded and listed") {
  const HostTensor expected = tensor_of(Scalar::i32, {2, 3}, {0, 1, 2, 3, 4, 5});
  CHECK(differences(expected.clone(), expected).empty());
  CHECK(differences(tensor_of(Scalar::i32, {2, 3}, {0, 1, 7, 3, 8, 5}), expected) ==
        "2 of 6 elements differ, all between [0, 1] and [1, 2]:\n  [0, 2] is 7, not 2\n  [1, 1] is 8, not 4");
  CHECK(differences(expected.transposed(0, 1), expected) == "it is i32[3, 2], not i32[2, 3]");
}

TEST_CASE("floats may differ by a step of their type, and by more only after narrow arithmetic") {
  const auto agree = [](Scalar type, double actual, double expected, Scalar precision = Scalar::f32) {
    return differences(tensor_of(type, {2}, {actual, 1}), tensor_of(type, {2}, {expected, 1}), precision).empty();
  };
  CHECK(agree(Scalar::bf16, 1 + 0x1p-7, 1));
  CHECK_FALSE(agree(Scalar::bf16, 1 + 0x1p-6, 1));
  CHECK(agree(Scalar::bf16, 1 + 0x1p-6, 1, Scalar::bf16));
  CHECK(agree(Scalar::f32, 1e-5, 0));
  CHECK_FALSE(agree(Scalar::f32, 1e-3, 0));
  CHECK_FALSE(agree(Scalar::f64, 1e-9, 0, Scalar::f64));
  CHECK(agree(Scalar::f32, NAN, NAN));
  CHECK(agree(Scalar::f32, INFINITY, INFINITY));
  CHECK_FALSE(agree(Scalar::f32, NAN, 1));
  CHECK_FALSE(agree(Scalar::f32, 3e38, INFINITY));
  CHECK_FALSE(agree(Scalar::f64, 2e300, 1e300, Scalar::f64));
}

std::multiset<const std::byte*> every_byte(const TensorView& view) {
  std::multiset<const std::byte*> bytes;
  for (int64_t position = 0; position < view.count(); ++position) {
    int64_t offset = 0;
    for (int64_t d = 0, rest = position; d < view.rank; rest /= view.extents[d++]) {
      offset += rest % view.extents[d] * view.strides[d];
    }
    for (int i = 0; i < bytes_of(view.type); ++i) {
      bytes.insert(static_cast<const std::byte*>(view.data) + offset * bytes_of(view.type) + i);
    }
  }
  return bytes;
}

TEST_CASE("overlaps agree with a list of every byte") {
  std::mt19937 engine(1);
  const auto between = [&](int lo, int hi) { return std::uniform_int_distribution(lo, hi)(engine); };
  std::vector<std::byte> memory(2048);
  const auto random_view = [&] {
    TensorView view{.type = between(0, 1) == 0 ? Scalar::u8 : Scalar::f32, .rank = between(0, 3)};
    view.data = &memory[1024 + 4 * between(-8, 8)];
    for (int d = 0; d < view.rank; ++d) {
      view.extents[d] = between(0, 4);
      view.strides[d] = between(-12, 12);
    }
    return view;
  };
  for (int trial = 0; trial < 5000; ++trial) {
    const TensorView a = random_view();
    const TensorView b = random_view();
    const auto first = every_byte(a);
    bool repeated = false;
    bool shared = false;
    for (const std::byte* byte : first) repeated = repeated || first.count(byte) > 1;
    for (const std::byte* byte : every_byte(b)) shared = shared || first.contains(byte);
    CAPTURE(trial);
    REQUIRE(overlaps_itself(a) == repeated);
    REQUIRE(overlap(a, b) == shared);
  }
}

TEST_CASE("the halves of a large matrix's rows do not overlap") {
  std::byte start{};
  TensorView left = TensorView::dense(&start, Scalar::bf16, {1 << 20, 8192});
  left.extents[1] = 4096;
  TensorView right = left;
  right.data = std::bit_cast<void*>(std::bit_cast<uintptr_t>(left.data) + 8192);
  CHECK_FALSE(overlap(left, right));
  ++left.extents[1];
  CHECK(overlap(left, right));
}

}  // namespace
}  // namespace tilec::jit
