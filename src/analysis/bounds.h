// What can be proved about indices: their ranges, their order and their divisors.
#pragma once

#include "analysis/facts.h"
#include "analysis/linear.h"

namespace tilec {

struct Interval {
  int64_t lo, hi;

  bool within(int64_t least, int64_t greatest) const { return lo >= least && hi <= greatest; }
};

/// A symbol is bound in one way only, so what is learnt of it holds wherever it can be named.
class Bounds {
 public:
  explicit Bounds(Facts& facts) : facts_(facts) {}
  /// Learns all that a kernel declares, and what its host side requires.
  Bounds(Facts& facts, const Kernel& kernel);

  /// Learns what a statement itself declares.
  void learn(const Stmt& stmt);
  void learn(const Range& range);
  /// `lo <= atom < hi`.
  void confine(const Expr& atom, const Expr& lo, const Expr& hi);
  /// Takes a condition for granted from now on.
  void assume(const Expr& condition);

  /// Of an integer. The whole range of its type where it may have wrapped.
  Interval interval(const Expr& expr);
  bool may_wrap(const Expr& expr);
  /// The slack of a comparison, unless one of its sides may wrap.
  std::optional<Linear> exact_slack(const Expr& comparison);
  bool proves(const Expr& condition);
  bool proves(const Expr& condition, const Expr& given);
  /// May ask this much about the arguments.
  bool multiple_of(const Linear& sum, int64_t divisor, Assume may_ask = Assume::layout);

  /// Like `multiple_of`, but only where loops' first values and remainders cancel the other terms.
  bool cancels_modulo(Linear sum, int64_t divisor);
  /// Whether it has a loop's index whose first value has a remainder taken off.
  bool starts_early(const Linear& sum) const;

  /// Puts indices in normal form, and folds what their bounds decide. May drop axes.
  Expr simplified(const Expr& expr);

  Facts& facts() { return facts_; }

 private:
  class Search;
  struct Known {
    int order = 0;  // of being learnt: an atom's bounds are over earlier ones
    std::optional<Interval> interval;
    std::vector<Linear> lower, upper;
    std::optional<Linear> definition;
    int64_t step = 0;  // the value is the first lower bound plus a multiple of this
  };

  Known& known(const Expr& atom);
  int order_of(const Expr& atom);
  const Linear::Term& latest_term(const Linear& sum);
  std::optional<Interval> exact_interval(const Expr& expr);
  std::optional<Interval> interval(const Linear& sum);
  Expr simplified_node(const Expr& expr);
  Expr simplified_division(const Expr& expr, int64_t divisor);

  Facts& facts_;
  ExprMap<Known> known_;
  ExprMap<bool> tried_;  // comparisons, and whether they were proved
  std::vector<Linear> given_;
};

/// Whether an expression has the same value wherever it is evaluated.
bool is_stable(const Expr& expr);

}  // namespace tilec
