#include "analysis/bounds.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tilec {
namespace {

__extension__ using Wide = __int128;

Interval whole(Scalar type) {
  if (type == Scalar::index || type == Scalar::u64 || is_float(type)) return {INT64_MIN, INT64_MAX};
  return type == Scalar::boolean ? Interval{0, 1} : Interval{lowest(type).i, highest(type).i};
}

Interval within_type(const std::optional<Interval>& exact, Scalar type) {
  const Interval all = whole(type);
  return exact && exact->within(type == Scalar::u64 ? 0 : all.lo, all.hi) ? *exact : all;
}

std::optional<Interval> spanning(std::initializer_list<Wide> values) {
  Interval span{INT64_MAX, INT64_MIN};
  for (const Wide value : values) {
    const auto narrow = static_cast<int64_t>(value);
    if (narrow != value) return std::nullopt;
    span = {std::min(span.lo, narrow), std::max(span.hi, narrow)};
  }
  return span;
}

Wide floor_div(Wide a, Wide b) { return (a >= 0 ? a : a - b + 1) / b; }

bool is_atom_with_bounds(const Expr& expr) { return expr->op == Op::ref || expr->op == Op::axis_index; }

}  // namespace

bool is_stable(const Expr& expr) {
  if (expr->op == Op::ref) return !expr->symbol()->is_mutable;
  return expr->op <= Op::native && std::ranges::all_of(expr->args, is_stable);
}

Bounds::Bounds(Facts& facts, const Kernel& kernel) : facts_(facts) {
  for (const Block* block : {&kernel.signature, &kernel.body}) {
    each_stmt(*block, [&](const Stmt& stmt) { learn(stmt); });
  }
  for (const Stmt& stmt : kernel.body) {
    if (const auto* check = stmt.as<Check>()) assume(check->condition);
  }
}

Bounds::Known& Bounds::known(const Expr& atom) {
  Known& entry = known_[atom];
  if (entry.order == 0) entry.order = static_cast<int>(known_.size());
  return entry;
}

void Bounds::learn(const Stmt& stmt) {
  if (const auto* let = stmt.as<Let>()) {
    if (let->symbol->is_mutable || !is_integer(let->symbol->type)) return;
    const Expr atom = ref(let->symbol);
    const std::optional<Interval> exact = exact_interval(let->value);
    Interval range = within_type(exact, let->value->type);
    const bool is_index = let->symbol->type == Scalar::index;
    if (is_index && !range.within(0, Facts::kSmall) && facts_.knows(atom)) {
      const auto [lo, hi] = facts_.range_of(let->symbol);
      range = {std::max(range.lo, lo), std::min(range.hi, hi)};
    }
    const bool is_defined = is_index && exact && is_stable(let->value);
    Known& entry = known(atom);
    entry = {entry.order, range};
    if (is_defined) entry.definition = Linear(let->value);
  } else if (stmt.as<Assign>() || stmt.as<Product>()) {
    // A value may take two steps to make, as a product's sum does. Its Let then gives only what it starts from.
    const Symbol& symbol = stmt.as<Assign>() ? stmt.as<Assign>()->symbol : stmt.as<Product>()->sum;
    if (symbol->is_mutable || !is_integer(symbol->type)) return;
    Known& entry = known(ref(symbol));
    entry = {entry.order};
  } else if (const auto* loop = stmt.as<Loop>()) {
    if (loop->index->type != Scalar::index) return;
    confine(ref(loop->index), loop->from, loop->to);
    if (is_stable(loop->from) && !may_wrap(loop->from)) {
      known(ref(loop->index)).step = integer_value(loop->step).value_or(0);
    }
  } else if (const auto* launch = stmt.as<Launch>()) {
    confine(ref(launch->block), integer(0), launch->blocks);
  } else if (const auto* whole_axis = stmt.as<WholeAxis>()) {
    confine(axis_index(whole_axis->axis), whole_axis->lo, whole_axis->hi);
  } else if (const auto* serial = stmt.as<For>()) {
    learn(serial->range);
  } else if (const auto* parallel = stmt.as<Parallel>()) {
    for (const Parallel::Level& level : parallel->levels) {
      for (const Stmt& before : level.before) learn(before);
      learn(level.range);
    }
  }
}

void Bounds::learn(const Range& range) {
  if (range.index) return confine(ref(range.index), range.lo, range.hi);
  const Expr start = ref(range.axis->start);
  const Expr stop = ref(range.axis->stop);
  confine(start, range.lo, range.hi);
  confine(stop, start + 1, range.hi + 1);
  if (range.tile != 0) {
    if (!may_wrap(range.lo)) known(start).step = range.tile;
    known(stop).upper.emplace_back(start + range.tile);
  }
  confine(axis_index(range.axis), start, stop);
}

void Bounds::confine(const Expr& atom, const Expr& lo, const Expr& hi) {
  const int64_t least = interval(lo).lo;
  const int64_t beyond = interval(hi).hi;
  Known entry{0, Interval{least, beyond > least ? beyond - 1 : least}};
  if (is_stable(lo) && !may_wrap(lo)) entry.lower.emplace_back(lo);
  if (is_stable(hi) && !may_wrap(hi)) entry.upper.push_back(Linear(hi).plus(Linear(-1)));
  Known& place = known(atom);
  entry.order = place.order;
  place = std::move(entry);
}

void Bounds::assume(const Expr& condition) {
  tried_.clear();
  for (const Expr& part : conjuncts(condition)) {
    if (part->op == Op::eq && part->args[0]->type == Scalar::index) {
      assume(both(at_most(part->args[0], part->args[1]), at_most(part->args[1], part->args[0])));
    }
    const std::optional<Linear> slack = slack_of(part);
    if (!slack || slack->terms.empty() || may_wrap(part)) continue;
    const Linear::Term term = latest_term(*slack);
    if (std::abs(term.factor) != 1 || !is_atom_with_bounds(term.atom)) continue;
    const Linear bound = slack->without(term.atom).times(-term.factor);
    Interval range = interval(term.atom);
    if (bound.terms.empty() && term.factor > 0) range.lo = std::clamp(bound.constant, range.lo, range.hi);
    if (bound.terms.empty() && term.factor < 0) range.hi = std::clamp(bound.constant, range.lo, range.hi);
    Known& entry = known(term.atom);
    entry.interval = range;
    (term.factor > 0 ? entry.lower : entry.upper).push_back(bound);
  }
}

Interval Bounds::interval(const Expr& expr) { return within_type(exact_interval(expr), expr->type); }

bool Bounds::may_wrap(const Expr& expr) {
  if (expr->type == Scalar::boolean) {
    return std::any_of(expr->args.begin(), expr->args.end(), [&](const Expr& arg) { return may_wrap(arg); });
  }
  return !exact_interval(expr);
}

std::optional<Linear> Bounds::exact_slack(const Expr& comparison) {
  return may_wrap(comparison) ? std::nullopt : slack_of(comparison);
}

/// Nothing where a sum or a product may pass 64 bits.
std::optional<Interval> Bounds::exact_interval(const Expr& expr) {
  const std::vector<Expr>& args = expr->args;
  if (!is_integer(expr->type)) return whole(expr->type);
  if (expr->op == Op::constant) return Interval{expr->number().i, expr->number().i};
  if (expr->op == Op::axis_index && expr->axis()->size != 0) return Interval{0, expr->axis()->size - 1};
  if (is_atom_with_bounds(expr)) {
    if (const auto found = known_.find(expr); found != known_.end() && found->second.interval) {
      return found->second.interval;
    }
    if (expr->type != Scalar::index || !facts_.knows(expr)) return whole(expr->type);
    const auto [lo, hi] = facts_.range_of(expr->symbol());
    return known(expr).interval = Interval{lo, hi};
  }
  if (expr->op == Op::cast) return is_float(args[0]->type) ? whole(expr->type) : interval(args[0]);
  if (expr->op == Op::argsort || expr->type == Scalar::u64) return whole(expr->type);
  if (expr->op == Op::add || expr->op == Op::sub || expr->op == Op::mul || expr->op == Op::neg) {
    const std::optional<Interval> a = exact_interval(args.front());
    const std::optional<Interval> b = expr->op == Op::neg ? a : exact_interval(args.back());
    if (!a || !b) return std::nullopt;
    const Wide lo = a->lo;
    const Wide hi = a->hi;
    if (expr->op == Op::neg) return spanning({-lo, -hi});
    if (expr->op == Op::add) return spanning({lo + b->lo, hi + b->hi});
    if (expr->op == Op::sub) return spanning({lo - b->hi, hi - b->lo});
    return spanning({lo * b->lo, lo * b->hi, hi * b->lo, hi * b->hi});
  }
  if (args.size() < 2 || expr->op > Op::bit_xor) return whole(expr->type);
  const Interval a = interval(args[args.size() - 2]);
  const Interval b = interval(args.back());
  switch (expr->op) {
    case Op::select: return Interval{std::min(a.lo, b.lo), std::max(a.hi, b.hi)};
    case Op::min: return Interval{std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
    case Op::max: return Interval{std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
    case Op::div:
    case Op::cdiv: {
      if (b.lo < 0) break;
      const auto quotient = [&](Wide x, Wide y) {
        return y == 0 ? 0 : floor_div(expr->op == Op::cdiv ? x + y - 1 : x, y);
      };
      const int64_t least = std::max<int64_t>(b.lo, 1);
      return spanning({quotient(a.lo, least), quotient(a.hi, least), quotient(a.lo, b.hi), quotient(a.hi, b.hi),
                       quotient(a.lo, b.lo)});
    }
    case Op::mod:
      if (b.lo < 0) break;
      return Interval{0, std::max<int64_t>(a.lo >= 0 ? std::min(a.hi, b.hi - 1) : b.hi - 1, 0)};
    case Op::shr:
      if (a.lo >= 0) return Interval{0, b.within(0, 62) ? a.hi >> b.lo : a.hi};
      break;
    case Op::bit_and:
      if (a.lo >= 0 || b.lo >= 0) return Interval{0, a.lo < 0 ? b.hi : b.lo < 0 ? a.hi : std::min(a.hi, b.hi)};
      break;
    case Op::bit_or:
    case Op::bit_xor:
      if (a.lo < 0 || b.lo < 0) break;
      return spanning({0, (Wide{1} << std::bit_width(static_cast<uint64_t>(a.hi | b.hi))) - 1});
    default: break;
  }
  return whole(expr->type);
}

std::optional<Interval> Bounds::interval(const Linear& sum) {
  std::optional<Interval> total = Interval{sum.constant, sum.constant};
  for (const Linear::Term& term : sum.terms) {
    const Interval range = interval(term.atom);
    const Wide a = Wide{range.lo} * term.factor;
    const Wide b = Wide{range.hi} * term.factor;
    total = spanning({total->lo + std::min(a, b), total->hi + std::max(a, b)});
    if (!total) break;
  }
  return total;
}

int Bounds::order_of(const Expr& atom) {
  int order = 0;
  each_node(atom, [&](const Expr& part) {
    const auto found = is_atom_with_bounds(part) ? known_.find(part) : known_.end();
    if (found != known_.end()) order = std::max(order, found->second.order);
  });
  return order;
}

const Linear::Term& Bounds::latest_term(const Linear& sum) {
  const Linear::Term* latest = nullptr;
  std::pair best{-1, 0};
  for (const Linear::Term& term : sum.terms) {
    const std::pair key{order_of(term.atom), term.atom->size};
    if (key > best) latest = &term, best = key;
  }
  return *latest;
}

bool Bounds::multiple_of(const Linear& sum, int64_t divisor, Assume may_ask) {
  if (sum.constant % divisor != 0) return false;
  return std::all_of(sum.terms.begin(), sum.terms.end(), [&](const Linear::Term& term) {
    const int64_t needed = divisor / std::gcd(divisor, term.factor % divisor);
    const Expr& atom = term.atom;
    const auto of_arg = [&](size_t i) { return multiple_of(Linear(atom->args[i]), needed, may_ask); };
    if (needed == 1) return true;
    if (may_ask != Assume::nothing && facts_.knows(atom)) {
      const Expr divides = equals(atom % needed, integer(0));
      return may_ask == Assume::sizes ? facts_.holds_of_size(divides) : facts_.holds(divides);
    }
    if (const auto found = known_.find(atom); found != known_.end()) {
      const Known& entry = found->second;
      if (entry.definition) return multiple_of(*entry.definition, needed, may_ask);
      return entry.step != 0 && entry.step % needed == 0 && multiple_of(entry.lower[0], needed, may_ask);
    }
    if (const int64_t by = atom->op == Op::div ? integer_value(atom->args[1]).value_or(0) : 0; by > 0) {
      return std::max(by, needed) <= Facts::kSmall && multiple_of(Linear(atom->args[0]), needed * by, may_ask);
    }
    if (atom->op == Op::mul) return !may_wrap(atom) && (of_arg(0) || of_arg(1));
    if (atom->op == Op::min || atom->op == Op::max || atom->op == Op::mod) return of_arg(0) && of_arg(1);
    return atom->op == Op::select && of_arg(1) && of_arg(2);
  });
}

bool Bounds::starts_early(const Linear& sum) const {
  return std::any_of(sum.terms.begin(), sum.terms.end(), [&](const Linear::Term& term) {
    const auto found = known_.find(term.atom);
    if (found == known_.end()) return false;
    const Known& entry = found->second;
    if (term.factor < 0 && entry.definition)
      return any_node(entry.definition->expr(), [](const Expr& e) { return e->op == Op::mod; });
    return entry.step != 0 ? starts_early(entry.lower[0]) : entry.definition && starts_early(*entry.definition);
  });
}

bool Bounds::cancels_modulo(Linear sum, int64_t divisor) {
  for (size_t i = 0; i < sum.terms.size();) {
    const Linear::Term term = sum.terms[i++];
    const auto found = known_.find(term.atom);
    std::optional<Linear> alike;
    if (multiple_of(Linear(term.atom).times(term.factor), divisor, Assume::nothing)) {
      alike = Linear();
    } else if (term.atom->op == Op::mod && integer_value(term.atom->args[1]).value_or(1) % divisor == 0) {
      alike = Linear(term.atom->args[0]);
    } else if (found != known_.end() && found->second.step != 0 && found->second.step % divisor == 0) {
      alike = found->second.lower[0];
    } else if (found != known_.end() && !facts_.knows(term.atom)) {
      alike = found->second.definition;
    }
    if (alike) sum = sum.without(term.atom).plus(*alike, term.factor), i = 0;
  }
  return sum.terms.empty() && sum.constant % divisor == 0;
}

}  // namespace tilec
