// The operations of scalar.h on many values at a time. `apply` is the case of one.
#pragma once

#include "tree/scalar.h"

namespace tilec {

/// Evenly spaced values. A step of 0 repeats one.
struct Series {
  const Number* first = nullptr;
  int64_t step = 0;

  Number operator[](int64_t position) const { return first[position * step]; }
};

/// `results[i] = apply(op, result, operand, {operands[0][i], ...})` for each i below `count`, in order.
void apply_each(Op op, Scalar result, Scalar operand, const Series* operands, Number* results, int64_t count);

}  // namespace tilec
