// The normal form of index arithmetic: a constant plus multiples of atoms.
//
//     (h + 1) * G - h * G + 2 * (n / 8)   ->   G + 2 * (n / 8)
//
// An atom is whatever is not a sum: a symbol, an axis, a quotient, a minimum, a product of atoms.
#pragma once

#include "tree/expr.h"

namespace tilec {

struct Linear {
  struct Term {
    Expr atom;
    int64_t factor;
  };
  std::vector<Term> terms;  // in order of appearance, none with a factor of zero
  int64_t constant = 0;
  bool wrapped = false;  // a number passed 64 bits: the value is still right, but says nothing about order

  Linear() = default;
  explicit Linear(int64_t constant) : constant(constant) {}
  explicit Linear(const Expr& index);

  Linear plus(const Linear& other, int64_t times = 1) const;
  Linear times(int64_t factor) const { return Linear().plus(*this, factor); }
  int64_t factor_of(const Expr& atom) const;
  Linear without(const Expr& atom) const;
  Expr expr() const;
  /// True only if `expr` would build this. Much cheaper than building it to see.
  bool is_spelled(const Expr& index) const;
};

/// What a comparison of indices, or its negation, says is not negative.
std::optional<Linear> slack_of(const Expr& comparison);

/// `slack >= 0`, with no negative factor on either side.
Expr not_negative(const Linear& slack);

/// The least that a sum comes to over its sized axes, if they appear only as plain terms.
std::optional<Linear> least_over_axes(const Linear& sum);

bool mentions(const Expr& expr, const Symbol& symbol);

}  // namespace tilec
