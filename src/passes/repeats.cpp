// A last run is better moved back until it is whole: TMA takes several times longer over a row past a tensor's end, and
// a block that stores a ragged tile falls out of step with those that share its loads. Two blocks then store the same
// bits to the elements that they share.
#include <algorithm>

#include "analysis/access.h"
#include "passes/restructure.h"

namespace tilec {

bool may_repeat_elements(const Parallel& parallel, const Axis& axis, Facts& facts) {
  const Effects effects{Stmt(parallel)};
  if (effects.read.contains(axis->start) || effects.read.contains(axis->stop) ||
      intersects(effects.loaded, effects.stored)) {
    return false;
  }
  const Expr position = axis_index(axis);
  bool may = true;
  Tensors stored;
  std::vector<Access> accesses;
  each_stmt(parallel.body, [&](const Stmt& stmt) {
    may &= !stmt.as<Atomic>() && !stmt.as<Print>() && !contains(combined_axes(stmt), axis);
    // One block's first store to an element might land after the other's last.
    if (const auto* store = stmt.as<Store>()) may &= stored.insert(store->tensor).second;
    if (stmt.as<For>() || stmt.as<While>()) may &= Writes(stmt).stored.empty();
    for (const Access& access : accesses_of(stmt)) accesses.push_back(access);
  });
  for (const Access& access : accesses) {
    may = may && access.tensor->encoding.empty() && !access.is_on_chip();
    if (!may || !access.writes) continue;
    may = std::any_of(access.indices.begin(), access.indices.end(), [&](const Expr& i) { return same(i, position); });
    // An input that is read just where an output is written may be that very output.
    for (const Access& other : accesses) {
      const bool is_alike = !other.writes && other.tensor->role != Role::scratch &&
                            access.tensor->role != Role::scratch && axes_of(other.indices) == axes_of(access.indices);
      may =
          may && (!is_alike || facts.holds(negation(equals(ref(other.tensor->address), ref(access.tensor->address)))));
    }
  }
  return may;
}

}  // namespace tilec
