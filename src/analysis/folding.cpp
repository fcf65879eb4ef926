// Puts indices in normal form, and folds what their bounds decide.
//
//     (16 * i + j) / 16 + i, where j is in 0..16      ->      2 * i
#include <algorithm>
#include <numeric>

#include "analysis/bounds.h"

namespace tilec {

/// Takes out of a quotient or remainder what the divisor divides, and what is too small to change a quotient.
Expr Bounds::simplified_division(const Expr& expr, int64_t divisor) {
  const Linear dividend(expr->args[0]);
  const bool is_quotient = expr->op == Op::div;
  Linear whole_part(dividend.constant / divisor - (dividend.constant % divisor < 0 ? 1 : 0));
  Linear rest(dividend.constant % divisor + (dividend.constant % divisor < 0 ? divisor : 0));
  for (const Linear::Term& term : dividend.terms) {
    if (term.factor % divisor == 0) {
      whole_part.terms.push_back({term.atom, term.factor / divisor});
    } else if (is_quotient || !multiple_of(Linear(term.atom).times(term.factor), divisor, Assume::nothing)) {
      rest.terms.push_back(term);
    }
  }
  // `x * 8 / 64` is `x / 8`, and `x / 4 / 8` is `x / 32`.
  const auto divided = [&](const Linear& sum) {
    if (sum.terms.size() != 1 || sum.constant != 0 || sum.terms[0].factor < 0)
      return make(expr->op, {sum.expr(), expr->args[1]});
    const Expr& atom = sum.terms[0].atom;
    const int64_t common = std::gcd(sum.terms[0].factor, divisor);
    const Expr reduced = atom * (sum.terms[0].factor / common);
    if (!is_quotient) return reduced % (divisor / common) * common;
    const int64_t inner = reduced->op == Op::div ? integer_value(reduced->args[1]).value_or(0) : 0;
    const bool merges = inner > 0 && std::max(inner, divisor) <= Facts::kSmall;
    return merges ? reduced->args[0] / (inner * (divisor / common)) : reduced / (divisor / common);
  };
  const auto result = [&](const Expr& coarse, const Linear& fine) {
    return (is_quotient ? whole_part.plus(Linear(coarse)) : Linear(coarse).plus(fine)).expr();
  };
  for (int64_t grain = divisor; grain > 1 && !rest.terms.empty(); grain = grain % 2 == 0 ? grain / 2 : 1) {
    Linear coarse(rest.constant / grain * grain);
    Linear fine(rest.constant % grain);
    for (const Linear::Term& term : rest.terms) {
      Linear single;
      single.terms = {term};
      (multiple_of(single, grain, Assume::nothing) ? coarse : fine).terms.push_back(term);
    }
    if (const std::optional<Interval> range = interval(fine); !range || !range->within(0, grain - 1)) continue;
    const bool vanishes = !is_quotient && grain == divisor;
    const std::optional<Interval> range = interval(coarse);
    if (range && range->within(0, divisor - 1)) return result(is_quotient ? integer(0) : coarse.expr(), fine);
    return result(vanishes ? integer(0) : divided(coarse), fine);
  }
  return result(divided(rest), Linear());
}

Expr Bounds::simplified_node(const Expr& expr) {
  const std::vector<Expr>& args = expr->args;
  const bool on_indices = !args.empty() && args[0]->type == Scalar::index;
  switch (expr->op) {
    case Op::add:
    case Op::sub:
    case Op::neg:
    case Op::mul: {
      if (!on_indices) return nullptr;
      const Linear sum(expr);
      if (sum.is_spelled(expr)) return nullptr;
      const Expr normal = sum.expr();
      return normal->size <= expr->size + 2 && !same(normal, expr) ? normal : nullptr;
    }
    case Op::div:
    case Op::mod: {
      const int64_t divisor = on_indices ? integer_value(args[1]).value_or(0) : 0;
      return divisor > 0 && !may_wrap(args[0]) ? simplified_division(expr, divisor) : nullptr;
    }
    case Op::min:
    case Op::max:
      if (!on_indices) return nullptr;
      if (proves(at_most(args[0], args[1]))) return args[expr->op == Op::min ? 0 : 1];
      return proves(at_most(args[1], args[0])) ? args[expr->op == Op::min ? 1 : 0] : nullptr;
    case Op::lt:
    case Op::le:
    case Op::ne:
      if (proves(expr)) return boolean(true);
      return on_indices && proves(negation(expr)) ? boolean(false) : nullptr;
    case Op::bit_and:
    case Op::bit_or:
      if (same(args[0], args[1])) return args[0];
      if (expr->type != Scalar::boolean) return nullptr;
      for (const Expr& arg : args) {
        if (integer_value(arg) == (expr->op == Op::bit_or ? 1 : 0)) return arg;
      }
      return nullptr;
    case Op::select:
      if (const std::optional<int64_t> condition = integer_value(args[0])) return args[*condition != 0 ? 1 : 2];
      return same(args[1], args[2]) ? args[1] : nullptr;
    case Op::cast: {
      // Widening a narrow value and casting it back changes nothing.
      const Expr& inner = args[0];
      const bool round_trip = inner->op == Op::cast && inner->args[0]->type == expr->type;
      const bool saturates = is_float(expr->type) && bits_of(expr->type) <= 8;
      return round_trip && inner->type == widened(expr->type) && !saturates ? inner->args[0] : nullptr;
    }
    default: return nullptr;
  }
}

Expr Bounds::simplified(const Expr& expr) {
  return rewrite(expr, [&](const Expr& part) { return simplified_node(part); });
}

}  // namespace tilec
