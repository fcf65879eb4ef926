// The language's pure operations, on the interpreter's values.
#pragma once

#include <array>

#include "interpret/value.h"

namespace tilec::interpreter {

/// An axis used as a number.
Value indices_along(const Extent& extent);

/// Operands that the operation does not take are scalars.
Value elementwise(Op op, Scalar result, Scalar operand, const std::array<Value, 3>& operands);

/// `a_box` and `b_box` are the operands' axes, which both include `depth`.
Value contract(Scalar result, const Box& depth, const Value& a, const Box& a_box, const Value& b, const Box& b_box);

Value read_at(const Value& value, const Extent& along, const Value& index, const Value& fill);

Value sorted_order(Scalar type, const Value& value, const Extent& along);

/// Combines two tuples, elementwise.
using Combine = std::function<std::vector<Value>(const std::vector<Value>& left, const std::vector<Value>& right)>;

/// Reduces pairwise, so that rounding errors grow slowly.
std::vector<Value> reduce(const std::vector<Value>& values, const std::vector<Value>& identities, const Box& over,
                          const Combine& combine);

std::vector<Value> scan(const std::vector<Value>& values, const Extent& along, const Combine& combine);

}  // namespace tilec::interpreter
