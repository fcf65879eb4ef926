#include "passes/host_values.h"

namespace tilec {

Expr HostValues::named(const std::string& name, const Expr& value, const Span& where) {
  if (value->args.empty() || !bounds_.facts().knows(value)) return value;
  Expr& symbol = named_[value];
  if (!symbol) {
    symbol = let_of(name, value, where, host_);
    bounds_.facts().learn(host_.back());
    bounds_.learn(host_.back());
  }
  return symbol;
}

void each_with_host_values(Kernel& kernel, Bounds& bounds, const std::function<void(Stmt&, HostValues&)>& edit) {
  const std::function<void(Block&)> visit = [&](Block& block) {
    for (Stmt& stmt : std::exchange(block, {})) {
      for (Block* side : stmt.as<If>() ? blocks_of(stmt) : std::vector<Block*>()) visit(*side);
      HostValues host(bounds, block);
      edit(stmt, host);
      block.push_back(std::move(stmt));
    }
  };
  visit(kernel.body);
}

}  // namespace tilec
