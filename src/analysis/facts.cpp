#include "analysis/facts.h"

#include <bit>

namespace tilec {

Facts::Facts(const Kernel& kernel, const Values& sample, Assume assume) : sample_(sample), assume_(assume) {
  is_extent_[kernel.cores] = true;
  for (const Argument& argument : kernel.arguments) {
    if (argument.scalar) {
      is_extent_[argument.scalar] = false;
      continue;
    }
    for (const Symbol& extent : argument.tensor->extents) is_extent_[extent] = true;
    for (const Symbol& stride : argument.tensor->strides) is_extent_[stride] = false;
    is_extent_[argument.tensor->address] = false;
    tensors_.push_back(argument.tensor);
  }
  if (kernel.cores) ranges_[kernel.cores] = {1, 1 << 16};
}

void Facts::learn(const Stmt& stmt) {
  if (const auto* let = stmt.as<Let>(); let != nullptr && knows(let->value)) {
    definitions_[let->symbol] = substitute(let->value, definitions_);
  } else if (const auto* temp = stmt.as<Temp>(); temp != nullptr && temp->tensor->role == Role::scratch) {
    const TensorInfo& tensor = *temp->tensor;
    const std::vector<Expr> shape = stored_shape(tensor);
    Expr stride = integer(1);
    for (size_t d = shape.size(); d-- > 0;) {
      definitions_[tensor.strides[d]] = stride;
      definitions_[tensor.extents[d]] = substitute(shape[d], definitions_);
      stride = stride * definitions_[tensor.extents[d]];
    }
    // Only its alignment is ever asked about, and no other tensor lies at 0.
    definitions_[tensor.address] = integer(0);
  }
}

bool Facts::knows(const Expr& expr) const {
  return expr->axes.empty() && !any_node(expr, [&](const Expr& part) {
           if (part->op == Op::ref)
             return !definitions_.contains(part->symbol()) && !is_extent_.contains(part->symbol());
           return part->op >= Op::native;
         });
}

bool Facts::answer(const Expr& closed, bool is_assumed) {
  const bool is_met = evaluate(closed, sample_).i != 0;
  if (closed->op == Op::constant) return is_met;
  if (is_met && is_assumed) {
    if (assumed_.emplace(closed, true).second) assumptions_.push_back(closed);
  } else if (chosen_.emplace(closed, true).second) {
    choices_.push_back(is_met ? closed : negation(closed));
  }
  return is_met;
}

bool Facts::ask(const Expr& condition, Assume needed) {
  if (!knows(condition)) return false;
  const Expr closed = substitute(condition, definitions_);
  return assume_ >= needed ? answer(closed, true) : is_true(closed);
}

bool Facts::holds_of_size(const Expr& condition) {
  if (!knows(condition)) return false;
  const Expr closed = substitute(condition, definitions_);
  if (evaluate(closed, sample_).i != 0) useful_sizes_.push_back(closed);
  return ask(condition, Assume::sizes);
}

bool Facts::likely(const Expr& condition) {
  return knows(condition) && answer(substitute(condition, definitions_), false);
}

int64_t Facts::rounded(const Expr& size, int64_t floor, int steps) {
  const int64_t value = peek(size);
  int64_t below = 0;
  int64_t step = floor;
  while (step < std::min(value, kLongest)) {
    below = step;
    step += std::max<int64_t>(static_cast<int64_t>(std::bit_floor<uint64_t>(step)) / steps, 1);
  }
  if (below != 0) likely(less(integer(below), size));
  likely(at_most(size, integer(step)));
  return step;
}

int64_t Facts::peek(const Expr& size) const { return evaluate(substitute(size, definitions_), sample_).i; }

void Facts::prefer(const Expr& condition) {
  const Expr closed = substitute(condition, definitions_);
  if (closed->op != Op::constant && evaluate(closed, sample_).i != 0) preferences_.push_back(closed);
}

std::optional<size_t> Facts::unit_dimension(const Tensor& tensor) {
  if (const auto found = unit_dimensions_.find(tensor); found != unit_dimensions_.end()) return found->second;
  if (!knows(ref(tensor->address))) return std::nullopt;
  std::optional<size_t> unit;
  for (size_t d = tensor->strides.size(); !unit && d-- > 0;) {
    if (likely(equals(ref(tensor->strides[d]), integer(1)))) unit = d;
  }
  return unit_dimensions_[tensor] = unit;
}

Tensor Facts::first_aligned_like(const Tensor& tensor) {
  for (const Tensor& other : tensors_) {
    if (other->address == tensor->address) break;
    if (bits_of(other->type) != bits_of(tensor->type) || other->strides.size() != tensor->strides.size()) continue;
    Expr alike = equals(ref(other->address) % 16, ref(tensor->address) % 16);
    for (size_t d = 0; d < other->strides.size(); ++d)
      alike = both(alike, equals(ref(other->strides[d]), ref(tensor->strides[d])));
    if (holds(alike)) return other;
  }
  return tensor;
}

std::pair<int64_t, int64_t> Facts::range_of(const Symbol& symbol) {
  if (const auto known = ranges_.find(symbol); known != ranges_.end()) return known->second;
  const Expr value = substitute(ref(symbol), definitions_);
  const bool is_extent = value->op == Op::ref && is_extent_.at(value->symbol());
  const Expr is_small = at_most(value, integer(kSmall));
  std::pair range{is_extent ? 0 : lowest(Scalar::index).i, is_extent ? kLongest : highest(Scalar::index).i};
  if (holds(is_extent ? is_small : both(at_most(integer(0), value), is_small))) range = {0, kSmall};
  return ranges_[symbol] = range;
}

}  // namespace tilec
