// Proves comparisons of indices. To show `N - i - 1 >= 0` where `i` is in `0..N - 4`:
//
//     N - i - 1   >=   N - (N - 5) - 1   =   4
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "analysis/bounds.h"

namespace tilec {

/// Replaces the latest atom by each of its bounds in turn, until constant ranges settle the question.
class Bounds::Search {
 public:
  explicit Search(Bounds& bounds) : bounds_(bounds) { atoms_.reserve(kMostAtoms); }

  bool is_not_negative(const Linear& sum) { return search(plus({}, sum, 1)); }

 private:
  static constexpr size_t kMostAtoms = 24;
  static constexpr int64_t kUsefulBound = 1 << 21;

  /// Each is looked up once, however many steps it lasts.
  struct Atom {
    Expr expr;
    Interval range;
    std::pair<int, int> lateness;
  };
  struct Sum {
    std::array<int64_t, kMostAtoms> factors = {};  // of `atoms_`
    int64_t constant = 0;
    bool is_lost = false;  // a number passed 64 bits, or there were too many atoms
  };

  static void add(Sum& sum, int64_t& to, int64_t a, int64_t b) {
    int64_t product = 0;
    sum.is_lost |=
        __builtin_mul_overflow(a, b, &product) || __builtin_add_overflow(to, product, &to) || to == INT64_MIN;
  }

  Sum plus(Sum sum, const Linear& other, int64_t times) {
    sum.is_lost |= other.wrapped;
    add(sum, sum.constant, other.constant, times);
    for (const auto& [expr, factor] : other.terms) {
      size_t i = 0;
      while (i < atoms_.size() && (atoms_[i].expr->hash != expr->hash || !same(atoms_[i].expr, expr))) ++i;
      if (i == kMostAtoms) return {.is_lost = true};
      if (i == atoms_.size()) atoms_.push_back({expr, bounds_.interval(expr), {bounds_.order_of(expr), expr->size}});
      add(sum, sum.factors[i], factor, times);
    }
    return sum;
  }

  Sum times(const Sum& sum, int64_t scale) const {
    Sum scaled{.is_lost = sum.is_lost};
    add(scaled, scaled.constant, sum.constant, scale);
    for (size_t i = 0; i < atoms_.size(); ++i) add(scaled, scaled.factors[i], sum.factors[i], scale);
    return scaled;
  }

  /// Whether the sum is not negative, if the atoms' ranges alone decide that.
  std::optional<bool> settled(Sum sum) const {
    Interval total{sum.constant, sum.constant};
    for (size_t i = 0; i < atoms_.size(); ++i) {
      const int64_t factor = sum.factors[i];
      add(sum, total.lo, factor, factor > 0 ? atoms_[i].range.lo : atoms_[i].range.hi);
      add(sum, total.hi, factor, factor > 0 ? atoms_[i].range.hi : atoms_[i].range.lo);
    }
    return sum.is_lost || (total.lo < 0 && total.hi >= 0) ? std::nullopt : std::optional(total.lo >= 0);
  }

  bool search(Sum sum) {
    if (sum.is_lost || --fuel_ < 0) return false;
    if (const std::optional<bool> answer = settled(sum)) return *answer;
    for (const Linear& given : bounds_.given_) {
      if (settled(plus(sum, given, -1)).value_or(false)) return true;
    }
    size_t latest = 0;
    int terms = 0;
    for (size_t i = 0; i < atoms_.size(); ++i) {
      if (sum.factors[i] != 0 && (terms++ == 0 || atoms_[i].lateness > atoms_[latest].lateness)) latest = i;
    }
    const int64_t factor = std::exchange(sum.factors[latest], 0);
    return search_bounds(sum, atoms_[latest], factor, terms > 1);
  }

  /// For `rest + factor * atom`.
  bool search_bounds(const Sum& rest, const Atom& latest, int64_t factor, bool has_other_terms) {
    const Expr& atom = latest.expr;
    const bool wants_lower = factor > 0;
    const auto with = [&](const Linear& bound) { return search(plus(rest, bound, factor)); };
    const auto with_arg = [&](size_t i) { return !bounds_.may_wrap(atom->args[i]) && with(Linear(atom->args[i])); };

    if (const auto found = bounds_.known_.find(atom); found != bounds_.known_.end()) {
      const Known& entry = found->second;
      const std::vector<Linear>& bounds = wants_lower ? entry.lower : entry.upper;
      if (std::ranges::any_of(bounds, with) || (entry.definition && with(*entry.definition))) return true;
      // The search above has already tried the constant bound.
      if (std::ranges::any_of(bounds, [](const Linear& bound) { return bound.terms.empty(); })) return false;
    } else if (atom->op == Op::min || atom->op == Op::max) {
      if (wants_lower == (atom->op == Op::max) ? with_arg(0) || with_arg(1) : with_arg(0) && with_arg(1)) return true;
    } else if (atom->op == Op::select) {
      if (with_arg(1) && with_arg(2)) return true;
    } else if (atom->op == Op::mod) {
      if (!wants_lower && (atom->precise || bounds_.interval(atom->args[1]).lo > 0) &&
          with(Linear(atom->args[1]).plus(Linear(-1))))
        return true;
    } else if ((atom->op == Op::div || atom->op == Op::cdiv) && !bounds_.may_wrap(atom->args[0])) {
      if (const int64_t divisor = integer_value(atom->args[1]).value_or(0); divisor > 0) {
        // `sum >= 0` is `scale * sum + scale - 1 >= 0`, in which divisor * quotient is within divisor - 1 of the
        // dividend.
        const int64_t scale = divisor / std::gcd(divisor, factor);
        const int64_t error =
            wants_lower ? (atom->op == Op::div ? 1 - divisor : 0) : (atom->op == Op::div ? 0 : divisor - 1);
        const Sum scaled = plus(times(rest, scale), Linear(scale - 1), 1);
        const Linear dividend = Linear(atom->args[0]).plus(Linear(error));
        if (search(plus(scaled, dividend, factor / (divisor / scale)))) return true;
      }
    }
    // A bound as large as any size helps nothing.
    const int64_t extreme = wants_lower ? latest.range.lo : latest.range.hi;
    return has_other_terms && extreme > -kUsefulBound && extreme < kUsefulBound && with(Linear(extreme));
  }

  Bounds& bounds_;
  std::vector<Atom> atoms_;  // never outgrows its reserve
  int fuel_ = 48;
};

bool Bounds::proves(const Expr& condition) {
  if (condition->op == Op::constant) return is_true(condition);
  if (condition->op == Op::bit_and) return proves(condition->args[0]) && proves(condition->args[1]);
  if (condition->op == Op::bit_or) return proves(condition->args[0]) || proves(condition->args[1]);
  if (condition->op == Op::ne && is_integer(condition->args[0]->type)) {
    const Interval a = interval(condition->args[0]);
    const Interval b = interval(condition->args[1]);
    return a.hi < b.lo || b.hi < a.lo;
  }
  const auto tried = given_.empty() ? tried_.find(condition) : tried_.end();
  if (tried != tried_.end()) return tried->second;
  const std::optional<Linear> slack = slack_of(condition);
  const bool is_proved = slack && !may_wrap(condition) && Search(*this).is_not_negative(*slack);
  if (given_.empty()) tried_[condition] = is_proved;
  return is_proved;
}

bool Bounds::proves(const Expr& condition, const Expr& given) {
  const std::vector<Expr> premises = conjuncts(given);
  for (const Expr& premise : premises) {
    if (const std::optional<Linear> slack = slack_of(premise); slack && !may_wrap(premise)) given_.push_back(*slack);
  }
  // Than a premise that bounds the same axes more tightly.
  const auto is_weaker = [&](const Expr& part) {
    const std::optional<Linear> slack = part->axes.empty() ? std::nullopt : exact_slack(part);
    return slack && std::any_of(given_.begin(), given_.end(), [&](const Linear& premise) {
             const Linear spare = slack->plus(premise, -1);
             return std::ranges::all_of(spare.terms,
                                        [](const Linear::Term& term) { return term.atom->axes.empty(); }) &&
                    Search(*this).is_not_negative(spare);
           });
  };
  const std::vector<Expr> parts = conjuncts(condition);
  const bool proved = std::all_of(parts.begin(), parts.end(), [&](const Expr& part) {
    return std::any_of(premises.begin(), premises.end(), [&](const Expr& p) { return same(p, part); }) ||
           proves(part) || is_weaker(part);
  });
  given_.clear();
  return proved;
}

}  // namespace tilec
