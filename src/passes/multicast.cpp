// Pairs neighbouring persistent blocks in clusters. The two go round their rings together, and where both want the same
// box, each fetches half of it for both. A producer finds that out by working out its partner's indices too; the answer
// becomes the copy's mask.
//
//     let n0 = f(work);  tile = b[n0 + n, k] via tma;
//  -> let n0 = f(work);  let n0' = f(work ^ 1);  tile = b[n0 + n, k] where n0 == n0' via tma;
#include <algorithm>

#include "passes/moves.h"
#include "passes/passes.h"
#include "passes/producer.h"
#include "passes/stage.h"
#include "passes/tidy.h"

namespace tilec {
namespace {

constexpr int kLeastRows = 16;  // that halve into whole repeats of a swizzle

/// Whether every run makes the same copies in the same order.
bool runs_are_alike(const Block& run, const Facts& facts) {
  bool are_alike = true;
  each_stmt(run, [&](const Stmt& stmt) {
    if (const auto* loop = stmt.as<Loop>()) {
      are_alike &= facts.knows(loop->from) && facts.knows(loop->to) && facts.knows(loop->step);
    } else if (is_tma_load(stmt)) {
      const Store& copy = *stmt.as<Store>();
      are_alike &= copy.value->axes.size() == 2 && plain_axis(copy.indices[1])->size % kLeastRows == 0;
    } else {
      are_alike &= stmt.as<Sync>() || stmt.as<Check>() || (stmt.as<Let>() && !stmt.as<Let>()->symbol->is_mutable);
    }
  });
  return are_alike;
}

void compare_with_partner(Block& block, Substitution& partners) {
  Block out;
  for (Stmt& stmt : block) {
    for (Block* inner : blocks_of(stmt)) compare_with_partner(*inner, partners);
    if (const auto* let = stmt.as<Let>()) {
      const Expr value = substitute(let->value, partners);
      if (!same(value, let->value))
        partners[let->symbol] = let_of("partner_" + let->symbol->name, value, stmt.where, out);
    }
    if (auto* copy = stmt.as<Store>()) {
      for (const Expr& index : copy->value->indices()) {
        const Expr own = rewrite(index, [](const Expr& e) { return e->op == Op::axis_index ? integer(0) : nullptr; });
        const Expr other = substitute(own, partners);
        if (!same(own, other)) copy->mask = both(copy->mask, equals(own, other));
      }
    }
    out.push_back(std::move(stmt));
  }
  block = std::move(out);
}

}  // namespace

void multicast_loads(Kernel& kernel, const Context& context) {
  each_launch(kernel, [&](Launch& launch) {
    auto* roles = launch.body.empty() ? nullptr : launch.body.back().as<Roles>();
    auto* runs = roles != nullptr && roles->producer.size() == 1 ? roles->producer[0].as<Loop>() : nullptr;
    if (context.schedule.at(launch.number).pairs != true || runs == nullptr || !runs->deals_runs ||
        !same(runs->from, ref(launch.block)) || !runs_are_alike(runs->body, context.facts)) {
      return;
    }
    const Expr are_even = both(equals(runs->to % 2, integer(0)), equals(runs->step % 2, integer(0)));
    if (!context.facts.holds_of_size(are_even)) return;

    launch.cluster = 2;
    const Expr work = ref(runs->index);
    Block body;
    const Expr partner = let_of("partner", work / 2 * 2 + (work + 1) % 2, roles->producer[0].where, body);
    Substitution partners{{runs->index, partner}};
    compare_with_partner(runs->body, partners);
    runs->body.insert(runs->body.begin(), body[0]);
    remove_dead(roles->producer);
  });
}

}  // namespace tilec
