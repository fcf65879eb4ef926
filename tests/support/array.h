// Plain arrays of numbers, from which tests make their inputs and work out what they expect.
#pragma once

#include <array>
#include <tuple>

#include "jit/tensor.h"

namespace tilec::test {

using enum Scalar;
using jit::Extents;

class Array {
 public:
  using Element = long double;  // holds every 64-bit integer too

  /// The values are in row-major order. Floats are rounded to the type.
  Array(Scalar type, Extents shape, std::vector<Element> values);
  explicit Array(const jit::HostTensor& tensor);

  Scalar type() const { return type_; }
  const Extents& shape() const { return shape_; }
  const std::vector<Element>& values() const { return values_; }

  template <class... Index>
  double operator()(Index... index) const {
    int64_t position = 0;
    const int64_t* extent = shape_.data();
    ((position = position * *extent++ + static_cast<int64_t>(index)), ...);
    return static_cast<double>(values_.at(position));
  }

  void copy_to(const jit::HostTensor& tensor) const;

 private:
  Scalar type_;
  Extents shape_;
  std::vector<Element> values_;
};

/// The nearest value of a float type.
double rounded(Scalar type, double value);

Array list(Scalar type, const std::vector<Array::Element>& values);
Array single(Scalar type, Array::Element value);
Array normal(Scalar type, const Extents& shape, uint64_t seed);
/// Whole numbers in `lo..hi`, of any type. Sums of small ones are exact in any order.
Array whole(Scalar type, const Extents& shape, int64_t lo, int64_t hi, uint64_t seed);

/// The array of `element(i, j, ...)`, which is called in row-major order.
template <size_t rank, class Function>
Array table(Scalar type, const int (&shape)[rank], const Function& element) {
  int64_t count = 1;
  for (const int extent : shape) count *= extent;
  std::vector<Array::Element> values(count);
  std::array<int, rank> index{};
  for (Array::Element& value : values) {
    value = std::apply(element, index);
    for (size_t d = rank; d-- > 0 && ++index[d] == shape[d];) index[d] = 0;
  }
  return {type, Extents(shape, shape + rank), std::move(values)};
}

/// `term(0) + ... + term(count - 1)`.
template <class Function>
double sum(int count, const Function& term) {
  double total = 0;
  for (int i = 0; i < count; ++i) total += term(i);
  return total;
}

}  // namespace tilec::test
