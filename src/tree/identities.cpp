// Symbols, axes and tensors.
#include <algorithm>
#include <atomic>
#include <iterator>

#include "tree/expr.h"

namespace tilec {
namespace {

// Only the order of serials is ever observed, so translations on other threads change no result.
int64_t next_serial() {
  static std::atomic<int64_t> last;
  return ++last;
}

bool declared_before(const Axis& a, const Axis& b) { return a->serial < b->serial; }

}  // namespace

Axes unite(const Axes& a, const Axes& b) {
  if (b.empty() || a == b) return a;
  Axes all;
  all.reserve(a.size() + b.size());
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(all), declared_before);
  return all;
}

Axes without(const Axes& a, const Axes& b) {
  Axes rest;
  std::copy_if(a.begin(), a.end(), std::back_inserter(rest), [&](const Axis& axis) { return !contains(b, axis); });
  return rest;
}

bool contains(const Axes& axes, const Axis& axis) { return std::find(axes.begin(), axes.end(), axis) != axes.end(); }

Symbol make_symbol(std::string name, Scalar type, Axes axes, bool is_mutable, bool is_named) {
  return std::make_shared<SymbolInfo>(
      SymbolInfo{std::move(name), type, std::move(axes), is_mutable, is_named, next_serial()});
}

Axis make_axis(std::string name, Span where, int size, bool ignores_overhang) {
  Symbol start = make_symbol(name + ".start", Scalar::index);
  Symbol stop = make_symbol(name + ".stop", Scalar::index);
  return std::make_shared<AxisInfo>(AxisInfo{std::move(name), std::move(start), std::move(stop), size, std::move(where),
                                             next_serial(), ignores_overhang});
}

Tensor make_tensor(TensorInfo tensor) {
  if (tensor.role != Role::on_chip) {
    tensor.extents.clear();
    tensor.strides.clear();
    const size_t rank = tensor.encoding.empty() ? tensor.shape.size() : tensor.encoding.size();
    for (size_t d = 0; d < rank; ++d) {
      tensor.extents.push_back(make_symbol(text("{}.size{}", tensor.name, d), Scalar::index));
      tensor.strides.push_back(make_symbol(text("{}.stride{}", tensor.name, d), Scalar::index));
    }
    tensor.address = make_symbol(tensor.name + ".address", Scalar::index);
  }
  return std::make_shared<TensorInfo>(std::move(tensor));
}

std::vector<Expr> stored_indices(const TensorInfo& tensor, const std::vector<Expr>& indices) {
  if (tensor.encoding.empty()) return indices;
  std::vector<Expr> stored;
  for (const std::vector<IndexDigit>& digits : tensor.encoding) {
    Expr mixed;
    for (const IndexDigit& digit : digits) {
      Expr value = indices[digit.index] / digit.divisor;
      if (digit.modulus != 0) value = value % digit.modulus;
      mixed = mixed ? make(Op::bit_xor, {mixed, value}) : value;
    }
    stored.push_back(mixed);
  }
  return stored;
}

std::vector<Expr> stored_shape(const TensorInfo& tensor) {
  std::vector<Expr> shape = tensor.encoding.empty() ? tensor.shape : std::vector<Expr>();
  for (const std::vector<IndexDigit>& digits : tensor.encoding) {
    const IndexDigit& digit = digits.front();
    shape.push_back(digit.modulus != 0 ? integer(digit.modulus)
                                       : cdiv(tensor.shape[digit.index], integer(digit.divisor)));
  }
  if (bits_of(tensor.type) == 4 && !shape.empty()) shape.back() = cdiv(shape.back(), integer(2));
  return shape;
}

}  // namespace tilec
