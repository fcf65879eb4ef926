#include "analysis/effects.h"

#include <algorithm>

namespace tilec {
namespace {

template <class Action>
void each_part(const Expr& expr, const Action& action) {
  action(*expr);
  for (const Expr& arg : expr->args) each_part(arg, action);
}

/// Every node of a statement's own expressions.
template <class Action>
void each_part(const Stmt& stmt, const Action& action) {
  each_expr(stmt, [&](const Expr& expr) { each_part(expr, action); });
}

}  // namespace

std::vector<Symbol> symbols_bound(const Stmt& stmt) {
  const auto of_range = [](const Range& range) {
    return range.index ? std::vector{range.index} : std::vector{range.axis->start, range.axis->stop};
  };
  if (const auto* let = stmt.as<Let>()) return {let->symbol};
  if (const auto* fold = stmt.as<Fold>()) return fold->results;
  if (const auto* atomic = stmt.as<Atomic>()) return {atomic->old};
  if (const auto* loop = stmt.as<Loop>()) return {loop->index};
  if (const auto* loop = stmt.as<For>()) return of_range(loop->range);
  if (const auto* array = stmt.as<Array>()) return {array->symbol};
  if (const auto* ring = stmt.as<Ring>()) return {ring->slot};
  std::vector<Symbol> bound;
  if (const auto* parallel = stmt.as<Parallel>()) {
    for (const Parallel::Level& level : parallel->levels) {
      for (const Symbol& symbol : of_range(level.range)) bound.push_back(symbol);
    }
  }
  return bound;
}

Axes domain_of(const Stmt& stmt) {
  Axes axes;
  each_expr(stmt, [&](const Expr& expr) {
    if (!expr->axes.empty() && expr->axes != axes) axes = unite(axes, expr->axes);
  });
  if (const auto* let = stmt.as<Let>()) return unite(axes, let->symbol->axes);
  if (const auto* assign = stmt.as<Assign>()) return unite(axes, assign->symbol->axes);
  if (const auto* atomic = stmt.as<Atomic>()) return unite(axes, atomic->old->axes);
  if (const auto* check = stmt.as<Check>()) return unite(axes, check->axes);
  if (const auto* product = stmt.as<Product>()) return product->sum->axes;
  if (const auto* fold = stmt.as<Fold>()) return unite(unite(axes, fold->axes), fold->results[0]->axes);
  return axes;
}

Axes combined_axes(const Stmt& stmt) {
  if (const auto* fold = stmt.as<Fold>()) return fold->axes;
  const auto* let = stmt.as<Let>();
  if (let == nullptr || let->value->op <= Op::load) return {};
  return let->value->op == Op::dot ? let->value->contracted() : Axes{let->value->axis()};
}

void each_symbol_read(const Stmt& stmt, const std::function<void(const Symbol&)>& action) {
  each_part(stmt, [&](const ExprNode& part) {
    if (const auto* symbol = std::get_if<Symbol>(&part.payload)) action(*symbol);
  });
  if (const auto* product = stmt.as<Product>()) action(product->sum);
}

Axes among(const Axes& axes, const AxisSet& set) {
  Axes found;
  std::ranges::copy_if(axes, std::back_inserter(found), [&](const Axis& axis) { return set.contains(axis); });
  return found;
}

Writes::Writes(const Block& block) {
  for (const Stmt& stmt : block) add_writes(stmt);
}

void Writes::add_writes(const Stmt& stmt) {
  if (const auto* assign = stmt.as<Assign>()) assigned.insert(assign->symbol);
  if (const auto* product = stmt.as<Product>()) assigned.insert(product->sum);
  if (const auto* store = stmt.as<Store>()) stored.insert(store->tensor);
  if (const auto* atomic = stmt.as<Atomic>()) stored.insert(atomic->tensor);
  const bool broke = breaks;
  breaks |= stmt.as<Break>() != nullptr;
  for (const Block* inner : blocks_of(stmt)) {
    for (const Stmt& nested : *inner) add_writes(nested);
  }
  if (stmt.as<While>() || stmt.as<For>() || stmt.as<Loop>()) breaks = broke;
}

Effects::Effects(const Block& block) {
  for (const Stmt& stmt : block) add(stmt);
}

void Effects::add(const Stmt& stmt) {
  add_writes(stmt);
  add_reads(stmt);
}

void Effects::add_reads(const Stmt& stmt) {
  each_part(stmt, [&](const ExprNode& part) {
    if (const auto* symbol = std::get_if<Symbol>(&part.payload)) read.insert(*symbol);
    if (part.op == Op::load) loaded.insert(part.tensor());
  });
  for (Symbol& symbol : symbols_bound(stmt)) bound.insert(std::move(symbol));
  if (const auto* product = stmt.as<Product>()) read.insert(product->sum);
  if (const auto* atomic = stmt.as<Atomic>()) loaded.insert(atomic->tensor);
  for (const Block* inner : blocks_of(stmt)) {
    for (const Stmt& nested : *inner) add_reads(nested);
  }
}

void Effects::add_stores_among(const Tensors& tensors) {
  for (const Tensor& tensor : loaded) {
    if (tensors.contains(tensor)) stored.insert(tensor);
  }
}

bool Effects::changes(const Expr& expr) const {
  return any_node(expr, [&](const Expr& part) {
    if (part->op == Op::ref) return assigned.contains(part->symbol()) || bound.contains(part->symbol());
    return part->op == Op::load && stored.contains(part->tensor());
  });
}

std::unordered_map<Symbol, int> count_uses(const Block& block) {
  std::unordered_map<Symbol, int> uses;
  each_stmt(block, [&](const Stmt& stmt) { each_symbol_read(stmt, [&](const Symbol& symbol) { ++uses[symbol]; }); });
  return uses;
}

void each_block(Block& block, const std::function<void(Block&)>& edit) {
  for (Stmt& stmt : block) {
    for (Block* inner : blocks_of(stmt)) each_block(*inner, edit);
  }
  edit(block);
}

void edit_exprs(Stmt& stmt, const std::function<Expr(const Expr&)>& edit) {
  for (Expr* expr : exprs_of(stmt)) *expr = edit(*expr);
  for (Block* inner : blocks_of(stmt)) {
    for (Stmt& nested : *inner) edit_exprs(nested, edit);
  }
}

std::unordered_map<const void*, size_t> last_uses(const Block& block) {
  std::unordered_map<const void*, size_t> last;
  for (size_t i = 0; i < block.size(); ++i) {
    const Effects effects(block[i]);
    for (const Symbols* symbols : {&effects.read, &effects.assigned, &effects.bound}) {
      for (const Symbol& symbol : *symbols) last[symbol.get()] = i;
    }
    for (const Tensors* tensors : {&effects.loaded, &effects.stored}) {
      for (const Tensor& tensor : *tensors) last[tensor.get()] = i;
    }
  }
  return last;
}

void append(Block& to, Block from) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

}  // namespace tilec
