#include "passes/producer.h"

#include <algorithm>

#include "layout/layout.h"

namespace tilec {

ProducerView::ProducerView(const Block& body) : stored_(Writes(body).stored) {
  for (size_t before = SIZE_MAX; before != hidden_.size();) {
    before = hidden_.size();
    hide(body, true);
  }
}

bool ProducerView::sees(const Expr& expr) const {
  return !any_node(expr, [&](const Expr& part) {
    if (part->op == Op::ref) return !part->axes.empty() || hidden_.contains(part->symbol());
    return part->op == Op::load && (stored_.contains(part->tensor()) || part->tensor()->role == Role::on_chip);
  });
}

bool ProducerView::follows(const Stmt& control) const {
  const std::vector<Expr> exprs = exprs_of(control);
  const auto* loop = control.as<Loop>();
  return !control.as<While>() && (loop == nullptr || !Writes(loop->body).breaks) &&
         std::all_of(exprs.begin(), exprs.end(), [&](const Expr& expr) { return sees(expr); });
}

void ProducerView::hide(const Block& block, bool is_followed) {
  for (const Stmt& stmt : block) {
    const auto* assign = stmt.as<Assign>();
    const bool is_seen = is_followed && !stmt.as<Fold>() && !stmt.as<Atomic>() && follows(stmt);
    if (!is_seen) {
      for (const Symbol& symbol : assign != nullptr ? std::vector{assign->symbol} : symbols_bound(stmt))
        hidden_.insert(symbol);
    }
    for (const Block* inner : blocks_of(stmt)) hide(*inner, is_seen);
  }
}

int copying_warps(const Launch& launch) {
  const auto* roles = roles_of(launch);
  int warps = 0;
  if (roles == nullptr) return warps;
  each_stmt(roles->producer, [&](const Stmt& stmt) {
    if (is_async_copy(stmt)) warps = std::max(warps, count_of(stmt.layout->warps));
  });
  return warps;
}

}  // namespace tilec
