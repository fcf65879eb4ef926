// The rules of arithmetic: which type an operation works in, and the casts that get its operands there.
//
//   bf16 x, i32 i:   x * 2 + i   ->   f32(x) * 2.0 + f32(i)
#pragma once

#include "tree/expr.h"

namespace tilec::front {

struct Numeric {
  Expr expr;
  /// Has no type yet. Until it meets one it is an `index` or `f64` constant, or a selection among such constants.
  bool is_literal = false;
  bool was_narrow = false;  // computed from narrow floats, with no cast written since
};

Numeric literal(int64_t value);
Numeric literal(double value);
Numeric parse_integer(const std::string& digits, const Span& where);
Numeric parse_real(const std::string& digits, const Span& where);

/// The value as it stands alone: a literal becomes an `index` or an `f32`.
Expr settled(const Numeric& value);

/// The same, and not narrow.
Expr widen(const Numeric& value);

/// What `T(x)` does.
Expr cast_to(Scalar type, const Numeric& value);

/// What a store does. `destination` names it in the error.
Expr converted(const Numeric& value, Scalar type, const std::string& destination, const Span& where);

/// Any operation from `neg` to `pow`.
Numeric operate(Op op, std::vector<Numeric> operands, bool precise, const Span& where);

/// Both sides of `?:` or `??` in one type.
std::pair<Numeric, Numeric> alike(const Numeric& a, const Numeric& b, const Span& where);

Numeric choose(const Expr& condition, const Numeric& then, const Numeric& otherwise, const Span& where);

}  // namespace tilec::front
