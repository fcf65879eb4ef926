#include "analysis/linear.h"

#include <algorithm>
#include <limits>

namespace tilec {
namespace {

constexpr size_t kUsualTerms = 6;

void collect_factors(const Expr& atom, std::vector<Expr>& factors) {
  if (atom->op != Op::mul) return factors.push_back(atom);
  for (const Expr& arg : atom->args) collect_factors(arg, factors);
}

/// Symbols come in order of creation, so that `a * b` and `b * a` are one atom.
Expr product_of_atoms(const Expr& a, const Expr& b) {
  const auto key = [](const Expr& x) { return x->op == Op::ref ? x->symbol()->serial : 0; };
  if (a->op != Op::mul && b->op != Op::mul) return key(b) < key(a) ? b * a : a * b;
  std::vector<Expr> factors;
  collect_factors(a, factors);
  collect_factors(b, factors);
  std::stable_sort(factors.begin(), factors.end(), [&](const Expr& x, const Expr& y) { return key(x) < key(y); });
  Expr product = factors[0];
  for (size_t i = 1; i < factors.size(); ++i) product = product * factors[i];
  return product;
}

int64_t product_in(Linear& sum, int64_t a, int64_t b) {
  int64_t product = 0;
  sum.wrapped |= __builtin_mul_overflow(a, b, &product);
  return product;
}

void add_to(Linear& sum, const Expr& atom, int64_t factor, int64_t times) {
  const int64_t step = product_in(sum, factor, times);
  if (!atom) {
    sum.wrapped |= __builtin_add_overflow(sum.constant, step, &sum.constant);
    return;
  }
  if (step == 0) return;
  auto term = std::find_if(sum.terms.begin(), sum.terms.end(),
                           [&](const auto& t) { return t.atom->hash == atom->hash && same(t.atom, atom); });
  if (term == sum.terms.end()) {
    if (sum.terms.empty()) sum.terms.reserve(kUsualTerms);
    sum.terms.push_back({atom, 0});
    term = sum.terms.end() - 1;
  }
  sum.wrapped |= __builtin_add_overflow(term->factor, step, &term->factor);
  sum.wrapped |= term->factor == std::numeric_limits<int64_t>::min();
  if (term->factor == 0) sum.terms.erase(term);
}

void accumulate(Linear& sum, const Expr& index, int64_t times) {
  const std::vector<Expr>& args = index->args;
  switch (index->op) {
    case Op::constant: return add_to(sum, nullptr, index->number().i, times);
    case Op::neg: return accumulate(sum, args[0], product_in(sum, times, -1));
    case Op::add:
    case Op::sub:
      accumulate(sum, args[0], times);
      return accumulate(sum, args[1], product_in(sum, times, index->op == Op::add ? 1 : -1));
    case Op::mul: {
      if (args[1]->op == Op::constant) return accumulate(sum, args[0], product_in(sum, times, args[1]->number().i));
      const Linear a(args[0]);
      const Linear b(args[1]);
      // Multiplying long sums out would only grow them.
      if (a.terms.size() * b.terms.size() > 2) break;
      Linear product = a.times(b.constant);
      for (const Linear::Term& y : b.terms) {
        add_to(product, y.atom, y.factor, a.constant);
        for (const Linear::Term& x : a.terms) add_to(product, product_of_atoms(x.atom, y.atom), x.factor, y.factor);
      }
      product.wrapped |= b.wrapped;
      sum = sum.plus(product, times);
      return;
    }
    default: break;
  }
  add_to(sum, index, 1, times);
}

}  // namespace

Linear::Linear(const Expr& index) { accumulate(*this, index, 1); }

Linear Linear::plus(const Linear& other, int64_t times) const {
  Linear sum = *this;
  sum.wrapped |= other.wrapped;
  add_to(sum, nullptr, other.constant, times);
  for (const Term& term : other.terms) add_to(sum, term.atom, term.factor, times);
  return sum;
}

int64_t Linear::factor_of(const Expr& atom) const {
  for (const Term& term : terms) {
    if (same(term.atom, atom)) return term.factor;
  }
  return 0;
}

Linear Linear::without(const Expr& atom) const {
  Linear rest = *this;
  std::erase_if(rest.terms, [&](const Term& term) { return same(term.atom, atom); });
  return rest;
}

Expr Linear::expr() const {
  const auto subtracts = [&](int64_t factor) { return factor < 0 && !wrapped; };
  Expr sum;
  for (const Term& term : terms) {
    if (!subtracts(term.factor)) sum = sum ? sum + term.atom * term.factor : term.atom * term.factor;
  }
  const bool constant_leads = !sum;
  if (constant_leads) sum = integer(constant);
  for (const Term& term : terms) {
    if (subtracts(term.factor)) sum = sum - term.atom * -term.factor;
  }
  if (constant_leads) return sum;
  return constant < 0 && constant != std::numeric_limits<int64_t>::min() ? sum - -constant : sum + constant;
}

bool Linear::is_spelled(const Expr& index) const {
  const Expr* rest = &index;
  const auto is_term = [](const Expr& part, const Expr& atom, int64_t factor) {
    if (!atom) return integer_value(part) == factor;
    if (factor == 1) return same(part, atom);
    return part->op == Op::mul && integer_value(part->args[1]) == factor && same(part->args[0], atom);
  };
  const auto ends_in = [&](const Expr& atom, int64_t factor) {
    if ((*rest)->op != (factor < 0 ? Op::sub : Op::add) || !is_term((*rest)->args[1], atom, std::abs(factor)))
      return false;
    rest = (*rest)->args.data();
    return true;
  };
  const auto first = std::ranges::find_if(terms, [](const Term& term) { return term.factor > 0; });
  if (wrapped || first == terms.end() || constant == std::numeric_limits<int64_t>::min()) return false;
  if (constant != 0 && !ends_in(nullptr, constant)) return false;
  for (const bool subtracts : {true, false}) {
    for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
      if ((term->factor < 0) != subtracts) continue;
      if (&*term == &*first) return is_term(*rest, term->atom, term->factor);
      if (!ends_in(term->atom, term->factor)) return false;
    }
  }
  return false;
}

std::optional<Linear> slack_of(const Expr& comparison) {
  if (comparison->op == Op::bit_not && comparison->type == Scalar::boolean) {
    const std::optional<Linear> opposite = slack_of(comparison->args[0]);
    return opposite ? std::optional(Linear(-1).plus(*opposite, -1)) : std::nullopt;
  }
  if (comparison->op != Op::lt && comparison->op != Op::le) return std::nullopt;
  if (comparison->args[0]->type != Scalar::index) return std::nullopt;
  Linear slack(comparison->op == Op::lt ? -1 : 0);
  accumulate(slack, comparison->args[1], 1);
  accumulate(slack, comparison->args[0], -1);
  return slack.wrapped ? std::nullopt : std::optional(std::move(slack));
}

Expr not_negative(const Linear& slack) {
  Linear smaller(slack.constant < 0 ? -(slack.constant + 1) : 0);
  Linear larger(std::max<int64_t>(slack.constant, 0));
  for (const Linear::Term& term : slack.terms) {
    (term.factor > 0 ? larger : smaller).terms.push_back({term.atom, std::abs(term.factor)});
  }
  return make(slack.constant < 0 ? Op::lt : Op::le, {smaller.expr(), larger.expr()});
}

std::optional<Linear> least_over_axes(const Linear& sum) {
  Linear least(sum.constant);
  for (const Linear::Term& term : sum.terms) {
    if (term.atom->axes.empty()) {
      least.terms.push_back(term);
    } else if (term.atom->op != Op::axis_index) {
      return std::nullopt;
    } else if (term.factor < 0) {
      add_to(least, nullptr, term.factor, term.atom->axis()->size - 1);
    }
  }
  return least.wrapped ? std::nullopt : std::optional(least);
}

bool mentions(const Expr& expr, const Symbol& symbol) {
  if (expr->op == Op::ref) return expr->symbol() == symbol;
  return std::ranges::any_of(expr->args, [&](const Expr& arg) { return mentions(arg, symbol); });
}

}  // namespace tilec
