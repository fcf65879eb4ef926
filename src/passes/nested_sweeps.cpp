// A sweep binds its axis to one run, so a reduction over the same axis cannot be computed inside it. Such a reduction
// gets an axis of its own.
//
//     y[i, j] = x[i, j] / sum[i](x[i, j]);      ->      axis i' in I;  y[i, j] = x[i, j] / sum[i'](x[i', j]);
#include <algorithm>

#include "analysis/effects.h"
#include "passes/sweep.h"

namespace tilec {
namespace {

/// Whether a result, through values that may be put off, reaches a statement with the axis that it was reduced over.
bool comes_back(const Block& body, const std::vector<Symbol>& results, const Axis& axis, const AxisSet& whole) {
  Symbols carriers(results.begin(), results.end());
  bool found = false;
  each_stmt(body, [&](const Stmt& stmt) {
    bool reads = false;
    each_symbol_read(
        stmt, [&](const Symbol& symbol) { reads |= carriers.contains(symbol) && !among(symbol->axes, whole).empty(); });
    if (!reads) return;
    found |= contains(unite(domain_of(stmt), combined_axes(stmt)), axis);
    for (const Symbol& symbol : symbols_bound(stmt)) carriers.insert(symbol);
  });
  return found;
}

class Renamer {
 public:
  Renamer(const Block& body, const Stmt& reduction, Axis axis)
      : result_(symbols_bound(reduction)[0]), old_(std::move(axis)), new_(make_axis(old_->name, old_->where)) {
    std::vector<const Stmt*> all;
    each_stmt(body, [&](const Stmt& stmt) { all.push_back(&stmt); });
    for (auto stmt = all.rbegin(); stmt != all.rend(); ++stmt) {
      if (*stmt != &reduction && !is_needed(**stmt)) continue;
      each_symbol_read(**stmt, [&](const Symbol& symbol) {
        if (contains(symbol->axes, old_)) needed_.insert(symbol);
      });
    }
  }

  /// Each copy stands beside its original, where it sees the same variables and memory.
  void rename(Block& block) {
    Block out;
    for (Stmt& stmt : block) {
      for (Block* inner : blocks_of(stmt)) rename(*inner);
      const std::vector<Symbol> bound = symbols_bound(stmt);
      const auto* whole = stmt.as<WholeAxis>();
      if (whole != nullptr && whole->axis == old_) out.emplace_back(WholeAxis{new_, whole->lo, whole->hi}, stmt.where);
      if (is_needed(stmt)) out.push_back(renamed(stmt));
      out.push_back(!bound.empty() && bound[0] == result_ ? renamed(stmt) : std::move(stmt));
    }
    block = std::move(out);
  }

 private:
  bool is_needed(const Stmt& stmt) const {
    const std::vector<Symbol> bound = symbols_bound(stmt);
    return std::any_of(bound.begin(), bound.end(), [&](const Symbol& symbol) { return needed_.contains(symbol); });
  }

  Axes with_new_axis(const Axes& axes) const {
    return contains(axes, old_) ? unite(without(axes, {old_}), {new_}) : axes;
  }

  Stmt renamed(Stmt stmt) {
    edit_exprs(stmt, [&](const Expr& expr) {
      const Expr moved = rewrite(substitute(expr, copies_), [&](const Expr& part) {
        return part->op == Op::axis_index && part->axis() == old_ ? axis_index(new_) : nullptr;
      });
      return moved->op == Op::dot ? dot(with_new_axis(moved->contracted()), moved->args[0], moved->args[1]) : moved;
    });
    const auto copy = [&](Symbol& symbol) {
      if (!contains(symbol->axes, old_)) return;
      const Symbol original =
          std::exchange(symbol, make_symbol(symbol->name, symbol->type, with_new_axis(symbol->axes)));
      copies_[original] = ref(symbol);
    };
    if (auto* let = stmt.as<Let>()) copy(let->symbol);
    if (auto* fold = stmt.as<Fold>()) {
      fold->axes = with_new_axis(fold->axes);
      std::for_each(fold->results.begin(), fold->results.end(), copy);
    }
    return stmt;
  }

  Symbol result_;
  Axis old_, new_;
  Symbols needed_;
  Substitution copies_;
};

}  // namespace

void separate_nested_sweeps(Parallel& parallel) {
  for (bool changed = true; changed;) {
    AxisSet whole;
    std::unordered_map<Axis, const Stmt*> last_user;
    each_stmt(parallel.body, [&](const Stmt& stmt) {
      for (const Axis& axis : unite(domain_of(stmt), combined_axes(stmt))) last_user[axis] = &stmt;
      if (const auto* axis = stmt.as<WholeAxis>()) whole.insert(axis->axis);
    });
    if (whole.size() < 2) return;
    // An axis that must be held is never swept.
    for (const auto& [axis, obstacle] : obstacles_to_looping(parallel)) whole.erase(axis);
    std::optional<Renamer> renamer;
    each_stmt(parallel.body, [&](const Stmt& stmt) {
      const std::vector<Symbol> results = symbols_bound(stmt);
      for (const Axis& axis : combined_axes(stmt)) {
        const Axes& kept = results[0]->axes;
        if (renamer || last_user.at(axis) == &stmt || !whole.contains(axis) || contains(kept, axis) ||
            among(kept, whole).empty())
          continue;
        if (comes_back(parallel.body, results, axis, whole)) renamer.emplace(parallel.body, stmt, axis);
      }
    });
    changed = renamer.has_value();
    if (changed) renamer->rename(parallel.body);
  }
}

}  // namespace tilec
