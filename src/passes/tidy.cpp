#include "passes/tidy.h"

#include <algorithm>

#include "analysis/bounds.h"

namespace tilec {
namespace {

using Uses = std::unordered_map<Symbol, int>;

bool is_dead(const Stmt& stmt, Uses& uses) {
  if (const auto* assign = stmt.as<Assign>()) return uses[assign->symbol] == 0;
  if (const auto* let = stmt.as<Let>()) return uses[let->symbol] == 0;
  if (const auto* fold = stmt.as<Fold>()) {
    return std::all_of(fold->results.begin(), fold->results.end(), [&](const Symbol& r) { return uses[r] == 0; });
  }
  return (stmt.as<If>() || stmt.as<For>() || stmt.as<Loop>()) && std::ranges::all_of(blocks_of(stmt), &Block::empty);
}

/// Returns whether a variable has lost its last reader, after some assignment to it was already kept.
bool sweep_dead(Block& block, Uses& uses, Symbols& assigned) {
  bool is_unfinished = false;
  auto kept = block.rbegin();
  for (auto stmt = block.rbegin(); stmt != block.rend(); ++stmt) {
    const std::vector<Block*> blocks = blocks_of(*stmt);
    for (auto inner = blocks.rbegin(); inner != blocks.rend(); ++inner)
      is_unfinished |= sweep_dead(**inner, uses, assigned);
    bool drops = is_dead(*stmt, uses);
    if (const auto* let = stmt->as<Let>(); drops && let != nullptr && assigned.contains(let->symbol)) {
      is_unfinished = true;
      drops = false;
    }
    if (drops) {
      each_symbol_read(*stmt, [&](const Symbol& symbol) { --uses[symbol]; });
      continue;
    }
    if (const auto* assign = stmt->as<Assign>()) assigned.insert(assign->symbol);
    if (kept != stmt) *kept = std::move(*stmt);
    ++kept;
  }
  block.erase(block.begin(), kept.base());
  return is_unfinished;
}

void hoist_from(Stmt& stmt, const Tensors& stored, Block& out) {
  For& loop = *stmt.as<For>();
  Effects inside(stmt);
  inside.add_stores_among(stored);
  Axes own_axes{loop.range.axis};
  bool may_have_left = false;
  Block kept;
  for (Stmt& inner : loop.body) {
    if (const auto* whole = inner.as<WholeAxis>()) own_axes.push_back(whole->axis);
    const std::vector<Expr> exprs = exprs_of(std::as_const(inner));
    const auto* let = inner.as<Let>();
    auto* check = may_have_left ? nullptr : inner.as<Check>();
    const auto uses_own_axes = [&] {
      const Axes domain = domain_of(inner);
      return without(domain, own_axes).size() != domain.size();
    };
    if ((check == nullptr && (let == nullptr || let->symbol->is_mutable) && !inner.as<Fold>()) || uses_own_axes() ||
        std::any_of(exprs.begin(), exprs.end(), [&](const Expr& expr) { return inside.changes(expr); })) {
      may_have_left |= inner.as<Break>() || (inner.as<If>() && Writes(inner).breaks);
      kept.push_back(std::move(inner));
      continue;
    }
    if (check != nullptr) check->condition = either(at_most(loop.range.hi, loop.range.lo), check->condition);
    for (const Symbol& symbol : symbols_bound(inner)) inside.bound.erase(symbol);
    out.push_back(std::move(inner));
  }
  loop.body = std::move(kept);
}

class Fuser {
 public:
  Fuser(const Uses& uses, bool into_dots) : uses_(uses), into_dots_(into_dots) {}

  void fuse(Block& block) {
    for (Stmt& stmt : block) {
      if (blocks_of(stmt).empty()) absorb(stmt);
      if (!movable_.empty() && (stmt.as<Assign>() || !blocks_of(stmt).empty())) {
        const Effects effects(stmt);
        std::erase_if(movable_, [&](const auto& entry) { return effects.changes(value_at(entry.second)); });
      }
      if (const auto* let = stmt.as<Let>(); let != nullptr && can_move(*let)) movable_[let->symbol] = out_.size();
      out_.emplace_back(std::move(stmt));
    }
    block.clear();
    for (std::optional<Stmt>& stmt : out_) {
      if (stmt) block.push_back(std::move(*stmt));
    }
  }

 private:
  static constexpr int kLargest = 80;

  bool can_move(const Let& let) const {
    const auto uses = uses_.find(let.symbol);
    if (let.symbol->is_mutable || uses == uses_.end() || uses->second != 1) return false;
    if (let.value->op == Op::dot) return into_dots_;
    return !let.symbol->is_named && let.value->op <= Op::native && let.value->size < kLargest &&
           let.value->axes == let.symbol->axes;
  }

  const Expr& value_at(size_t position) const { return out_[position]->as<Let>()->value; }

  /// The value of a reference, if its Let can move here.
  Expr movable(const Expr& expr) const {
    const auto found = expr->op == Op::ref ? movable_.find(expr->symbol()) : movable_.end();
    return found == movable_.end() ? nullptr : value_at(found->second);
  }

  Stmt take(const Symbol& symbol) {
    std::optional<Stmt>& slot = out_[movable_.extract(symbol).mapped()];
    Stmt stmt = std::move(*slot);
    slot.reset();
    return stmt;
  }

  void absorb(Stmt& stmt) {
    if (movable_.empty() || stmt.as<WholeAxis>()) return;
    const Axes domain = domain_of(stmt);
    std::vector<Expr*> exprs = exprs_of(stmt);
    if (auto* fold = stmt.as<Fold>()) exprs.resize(fold->values.size());
    for (Expr* expr : exprs) {
      if ((*expr)->op > Op::load) continue;
      *expr = rewrite(*expr, [&](const Expr& part) -> Expr {
        const Expr value = movable(part);
        // A value with fewer axes than its reader would be computed many times over.
        if (!value || value->op == Op::dot || value->axes != domain) return nullptr;
        take(part->symbol());
        return value;
      });
      if (into_dots_) *expr = rewrite(*expr, [&](const Expr& part) { return start_dot_from(part); });
    }
    auto* assign = stmt.as<Assign>();
    const Expr value = assign != nullptr ? movable(assign->value) : nullptr;
    if (value && value->op == Op::dot && value->axes == assign->symbol->axes) {
      take(assign->value->symbol());
      assign->value = value;
    }
  }

  Expr start_dot_from(const Expr& sum) {
    if (sum->op != Op::add) return nullptr;
    for (const size_t side : {1, 0}) {
      const Expr& term = sum->args[side];
      const Expr product = movable(term);
      if (!product || product->op != Op::dot || product->args.size() != 2 || product->axes != sum->axes) continue;
      Stmt moved = take(term->symbol());
      moved.as<Let>()->value = with_args(product, {product->args[0], product->args[1], sum->args[1 - side]});
      movable_[term->symbol()] = out_.size();
      out_.emplace_back(std::move(moved));
      return term;
    }
    return nullptr;
  }

  const Uses& uses_;
  bool into_dots_;
  std::vector<std::optional<Stmt>> out_;
  std::unordered_map<Symbol, size_t> movable_;
};

void rename(Block& block, Substitution& values) {
  const auto current = [&](Symbol& symbol) {
    if (const auto found = values.find(symbol); found != values.end()) symbol = found->second->symbol();
  };
  for (Stmt& stmt : block) {
    for (Expr* expr : exprs_of(stmt)) *expr = substitute(*expr, values);
    for (const Symbol& s : symbols_bound(stmt))
      values[s] = ref(make_symbol(s->name, s->type, s->axes, s->is_mutable, s->is_named));
    if (auto* let = stmt.as<Let>()) current(let->symbol);
    if (auto* assign = stmt.as<Assign>()) current(assign->symbol);
    if (auto* atomic = stmt.as<Atomic>()) current(atomic->old);
    if (auto* loop = stmt.as<Loop>()) current(loop->index);
    if (auto* array = stmt.as<Array>()) current(array->symbol);
    if (auto* product = stmt.as<Product>()) current(product->sum);
    if (auto* fold = stmt.as<Fold>()) std::for_each(fold->results.begin(), fold->results.end(), current);
    if (auto* sync = stmt.as<Sync>()) std::for_each(sync->symbols.begin(), sync->symbols.end(), current);
    for (Block* inner : blocks_of(stmt)) rename(*inner, values);
  }
}

}  // namespace

Block cloned(Block block, Substitution values) {
  rename(block, values);
  return block;
}

void remove_dead(Block& block) {
  Uses uses = count_uses(block);
  for (Symbols assigned; sweep_dead(block, uses, assigned);) assigned.clear();
}

void hoist_invariants(Block& block, const Tensors& stored) {
  each_block(block, [&](Block& inner) {
    Block out;
    for (Stmt& stmt : inner) {
      if (stmt.as<For>()) hoist_from(stmt, stored, out);
      out.push_back(std::move(stmt));
    }
    inner = std::move(out);
  });
}

void fuse_statements(Block& block, bool into_dots) {
  const Uses uses = count_uses(block);
  each_block(block, [&](Block& inner) { Fuser(uses, into_dots).fuse(inner); });
}

}  // namespace tilec
