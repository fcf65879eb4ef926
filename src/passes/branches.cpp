// A variable that is assigned in a branch must be held. Where its axis is long, the branch becomes selects and masks,
// so that the axis can be looped over.
//
//     if c { v = v * 2;  y[n] = v; }      ->      v = c ? v * 2 : v;  y[n where c] = v;
#include "passes/sweep.h"

namespace tilec {

void flatten_branches(Block& body) {
  constexpr int64_t kAlwaysHeld = 256;
  AxisSet long_axes;
  each_stmt(body, [&](const Stmt& stmt) {
    const auto* whole = stmt.as<WholeAxis>();
    if (whole != nullptr && integer_value(whole->hi - whole->lo).value_or(kAlwaysHeld + 1) > kAlwaysHeld)
      long_axes.insert(whole->axis);
  });
  each_block(body, [&](Block& block) {
    Block out;
    for (Stmt& stmt : block) {
      bool is_needed = false;
      bool is_possible = stmt.as<If>() != nullptr;
      for (const Block* side : blocks_of(std::as_const(stmt))) {
        for (const Stmt& inner : *side) {
          const auto* assign = inner.as<Assign>();
          is_needed |= assign != nullptr && !among(assign->symbol->axes, long_axes).empty();
          is_possible &= blocks_of(inner).empty() && !inner.as<Break>() && !inner.as<Print>();
        }
      }
      if (!is_needed || !is_possible) {
        out.push_back(std::move(stmt));
        continue;
      }
      const Symbol condition = make_symbol("taken", Scalar::boolean);
      out.emplace_back(Let{condition, stmt.as<If>()->condition}, stmt.where);
      Expr taken = ref(condition);
      for (Block* side : blocks_of(stmt)) {
        for (Stmt& inner : *side) {
          if (auto* assign = inner.as<Assign>()) assign->value = select(taken, assign->value, ref(assign->symbol));
          if (auto* store = inner.as<Store>()) store->mask = both(taken, store->mask);
          if (auto* atomic = inner.as<Atomic>()) atomic->mask = both(taken, atomic->mask);
          if (auto* check = inner.as<Check>()) check->condition = either(negation(taken), check->condition);
          out.push_back(std::move(inner));
        }
        taken = negation(taken);
      }
    }
    block = std::move(out);
  });
}

}  // namespace tilec
