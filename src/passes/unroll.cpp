// Writes out each element of a whole axis of a few elements. Threads then share out only the long axes, and need not
// meet to reduce the short one.
//
//     axis t in 2;  let v = x[n + t];  y[n] = sum[t](v);      ->      let v = x[n];  let v' = x[n + 1];  y[n] = v + v';
#include <algorithm>
#include <bit>

#include "analysis/access.h"
#include "passes/combiner.h"
#include "passes/passes.h"
#include "passes/restructure.h"

namespace tilec {
namespace {

constexpr int64_t kLongestAxis = 7;
constexpr int64_t kMostCopies = 49;  // of one statement
constexpr int64_t kMostStatements = 400;

class Unroller {
 public:
  Unroller(WholeAxis whole, int64_t length) : whole_(std::move(whole)), length_(length), copies_(length) {}

  void unroll(Block& block) {
    Block out;
    for (Stmt& stmt : block) {
      for (Block* inner : blocks_of(stmt)) unroll(*inner);
      if (stmt.as<WholeAxis>() && stmt.as<WholeAxis>()->axis == whole_.axis) continue;
      if (stmt.as<Fold>() && contains(stmt.as<Fold>()->axes, whole_.axis)) {
        reduce(*stmt.as<Fold>(), stmt.where, out);
        continue;
      }
      if (contains(combined_axes(stmt), whole_.axis)) stmt.as<Let>()->value = picked(stmt.as<Let>()->value);
      if (!contains(domain_of(stmt), whole_.axis)) {
        out.push_back(std::move(stmt));
        continue;
      }
      for (int64_t i = 0; i < length_; ++i) out.push_back(copy(stmt, i));
    }
    block = std::move(out);
  }

 private:
  Expr at(const Expr& expr, int64_t i) const {
    return rewrite(substitute(expr, copies_[i]), [&](const Expr& part) {
      return part->op == Op::axis_index && part->axis() == whole_.axis ? whole_.lo + i : nullptr;
    });
  }

  Expr picked(const Expr& reindexed) const {
    Expr value = reindexed->args[2];
    for (int64_t i = 0; i < length_; ++i)
      value = select(equals(reindexed->args[1], whole_.lo + i), at(reindexed->args[0], i), value);
    return value;
  }

  Stmt copy(Stmt stmt, int64_t i) {
    for (Expr* expr : exprs_of(stmt)) *expr = at(*expr, i);
    const auto rename = [&](Symbol& symbol) {
      Expr& own = copies_[i][symbol];
      if (!own) {
        own = ref(make_symbol(symbol->name, symbol->type, without(symbol->axes, {whole_.axis}), symbol->is_mutable,
                              symbol->is_named));
      }
      symbol = own->symbol();
    };
    if (auto* let = stmt.as<Let>()) rename(let->symbol);
    if (auto* assign = stmt.as<Assign>()) rename(assign->symbol);
    if (auto* atomic = stmt.as<Atomic>()) rename(atomic->old);
    if (auto* fold = stmt.as<Fold>()) std::ranges::for_each(fold->results, rename);
    if (auto* check = stmt.as<Check>()) std::erase(check->axes, whole_.axis);
    return stmt;
  }

  void reduce(Fold fold, const Span& where, Block& out) const {
    const auto values_at = [&](int64_t i) {
      std::vector<Expr> values = fold.values;
      for (Expr& value : values) value = at(value, i);
      return values;
    };
    std::vector<Expr> totals = values_at(0);
    for (int64_t i = 1; i < length_; ++i) totals = combine(fold.combiner, totals, values_at(i), where, out);
    std::erase(fold.axes, whole_.axis);
    for (size_t j = 0; j < totals.size(); ++j) {
      const Symbol& result = fold.results[j];
      const Symbol total =
          fold.axes.empty() ? result : make_symbol(result->name, result->type, unite(result->axes, fold.axes));
      out.emplace_back(Let{total, totals[j]}, where);
      fold.values[j] = ref(total);
    }
    if (!fold.axes.empty()) out.emplace_back(std::move(fold), where);
  }

  WholeAxis whole_;
  int64_t length_;
  std::vector<Substitution> copies_;  // for each element
};

using Lengths = std::unordered_map<Axis, int64_t>;

/// Drops the axes that a statement needs whole, or that it is better off with.
void rule_out(const Stmt& stmt, Lengths& short_axes, const AxisSet& all_short, Facts& facts) {
  Axes needed;
  const auto* let = stmt.as<Let>();
  if (stmt.as<Print>()) needed = domain_of(stmt);
  if (stmt.as<Fold>() && stmt.as<Fold>()->is_scan()) needed = stmt.as<Fold>()->axes;
  if (let != nullptr && let->value->op > Op::load)
    needed = without(axes_of(let->value->args), let->value->op == Op::reindex ? combined_axes(stmt) : Axes());
  // Rows of a whole vector move best as they are.
  for (Access access : accesses_of(stmt)) {
    access.indices = stored_indices(*access.tensor, access.indices);
    const std::optional<size_t> unit = unit_dimension(access.tensor, facts);
    if (!unit || access.indices[*unit]->op != Op::axis_index ||
        among(axes_of(access.indices), all_short) == axes_of(access.indices))
      continue;
    const auto row = short_axes.find(access.indices[*unit]->axis());
    if (row != short_axes.end() && std::has_single_bit<uint64_t>(row->second)) needed.push_back(row->first);
  }
  for (const Axis& axis : needed) short_axes.erase(axis);
}

bool unroll_in(Parallel& parallel, const std::vector<Knob>& knobs, Facts& facts) {
  std::vector<WholeAxis> declared;
  Lengths lengths;
  AxisSet all_short;
  each_stmt(parallel.body, [&](const Stmt& stmt) {
    const auto* whole = stmt.as<WholeAxis>();
    if (whole == nullptr) return;
    const int64_t length = integer_value(Linear(whole->hi - whole->lo).expr()).value_or(0);
    const bool is_pinned = std::ranges::any_of(
        knobs, [&](const Knob& knob) { return knob.block == parallel.number && knob.subject == whole->axis->name; });
    if (length < 1 || length > kLongestAxis || is_pinned) return;
    declared.push_back(*whole);
    lengths[whole->axis] = length;
    all_short.insert(whole->axis);
  });
  const auto has_long_axis = [&](const Stmt& stmt) { return among(domain_of(stmt), all_short) != domain_of(stmt); };
  if (declared.empty() || !any_stmt(parallel.body, has_long_axis)) return false;
  each_stmt(parallel.body, [&](const Stmt& stmt) { rule_out(stmt, lengths, all_short, facts); });
  int64_t statements = 0;
  each_stmt(parallel.body, [&](const Stmt& stmt) {
    int64_t copies = 1;
    for (const Axis& axis : domain_of(stmt)) copies *= lengths.contains(axis) ? lengths.at(axis) : 1;
    statements += copies > kMostCopies ? kMostStatements + 1 : copies;
  });
  if (lengths.empty() || statements > kMostStatements) return false;
  for (const WholeAxis& whole : declared) {
    if (lengths.contains(whole.axis)) Unroller(whole, lengths.at(whole.axis)).unroll(parallel.body);
  }
  return true;
}

}  // namespace

bool unroll_short_axes(Kernel& kernel, const std::vector<Knob>& knobs, Facts& facts) {
  bool has_changed = false;
  each_on_host<Parallel>(kernel.body,
                         [&](Parallel& parallel, Stmt&) { has_changed |= unroll_in(parallel, knobs, facts); });
  return has_changed;
}

}  // namespace tilec
