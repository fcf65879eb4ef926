#include "support/array.h"

#include "tree/error.h"

namespace tilec::test {

double rounded(Scalar type, double value) { return convert(f64, type, {.f = value}).f; }

Array::Array(Scalar type, Extents shape, std::vector<Element> values)
    : type_(type), shape_(std::move(shape)), values_(std::move(values)) {
  int64_t count = 1;
  for (const int64_t extent : shape_) count *= extent;
  if (count != std::ssize(values_)) {
    throw InternalError("{} values for the shape {}", values_.size(), jit::shape_text(shape_));
  }
  if (is_float(type)) {
    for (Element& value : values_) value = rounded(type, static_cast<double>(value));
  }
}

Array::Array(const jit::HostTensor& tensor) : type_(tensor.type()), shape_(tensor.shape()), values_(tensor.count()) {
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const Number number = tensor.get(i);
    if (is_float(type_)) {
      values_[i] = number.f;
    } else {
      values_[i] = type_ == u64 ? Element(static_cast<uint64_t>(number.i)) : Element(number.i);
    }
  }
}

void Array::copy_to(const jit::HostTensor& tensor) const {
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const Element value = values_[i];
    if (is_float(type_)) {
      tensor.set(i, {.f = static_cast<double>(value)});
    } else {
      tensor.set(i,
                 {.i = static_cast<int64_t>(value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value))});
    }
  }
}

Array list(Scalar type, const std::vector<Array::Element>& values) { return {type, {std::ssize(values)}, values}; }

Array single(Scalar type, Array::Element value) { return {type, {}, {value}}; }

Array normal(Scalar type, const Extents& shape, uint64_t seed) { return Array(jit::random_floats(type, shape, seed)); }

Array whole(Scalar type, const Extents& shape, int64_t lo, int64_t hi, uint64_t seed) {
  return {type, shape, Array(jit::random_integers(i64, shape, lo, hi, seed)).values()};
}

}  // namespace tilec::test
