// Updates a variable in its own registers, where the source went through copies of it.
//
//     let old = acc;  let next = old * fade;  acc = next;      ->      acc = acc * fade;
#include "passes/hazards.h"
#include "passes/passes.h"

namespace tilec {
namespace {

/// The other tile that a statement copies as it is.
Symbol copied_by(const Stmt& stmt) {
  if (!stmt.layout || (!stmt.as<Let>() && !stmt.as<Assign>())) return nullptr;
  const Expr value = exprs_of(stmt)[0];
  return value->op == Op::ref && value->axes == domain_of(stmt) ? value->symbol() : nullptr;
}

class Coalescer {
 public:
  explicit Coalescer(const Block& body) : assigned_(Writes(body).assigned), uses_(count_uses(body)) {
    each_stmt(body, [&](const Stmt& stmt) {
      if (stmt.as<Let>() || stmt.as<Array>()) layouts_[symbols_bound(stmt)[0]] = stmt.layout;
      if (const auto* product = stmt.as<Product>(); product != nullptr && product->a->op == Op::ref)
        operands_.insert(product->a->symbol());
    });
  }

  void coalesce(Block& block) {
    for (size_t i = block.size(); i-- > 0;) {
      const Symbol source = copied_by(block[i]);
      if (!source) continue;
      const bool is_spare = block[i].as<Let>() ? read_in_place(block, i, source) : write_in_place(block, i, source);
      if (is_spare) block.erase(block.begin() + static_cast<ptrdiff_t>(i));
    }
  }

 private:
  bool may_share(const Symbol& value, const Symbol& variable) {
    return !assigned_.contains(value) && !operands_.contains(value) && assigned_.contains(variable) &&
           layouts_[value] && layouts_[variable] && *layouts_[value] == *layouts_[variable];
  }

  static int reads_in(const Stmt& stmt, const Symbol& value) {
    int count = 0;
    each_symbol_read(stmt, [&](const Symbol& symbol) { count += symbol == value ? 1 : 0; });
    for (const Block* inner : blocks_of(stmt)) {
      for (const Stmt& nested : *inner) count += reads_in(nested, value);
    }
    return count;
  }

  static void rename(Block& block, size_t from, size_t to, const Symbol& value, const Symbol& variable) {
    const Substitution renamed{{value, ref(variable)}};
    for (size_t i = from; i < to; ++i)
      edit_exprs(block[i], [&](const Expr& expr) { return substitute(expr, renamed); });
  }

  /// `let value = variable`, where the variable lasts as long as the value is read.
  bool read_in_place(Block& block, size_t copy, const Symbol& variable) {
    const Symbol value = block[copy].as<Let>()->symbol;
    if (!may_share(value, variable)) return false;
    bool has_changed = false;
    size_t end = copy + 1;
    for (int unseen = uses_[value]; unseen > 0 && end < block.size(); ++end) {
      const int reads = reads_in(block[end], value);
      const bool changes = Writes(block[end]).assigned.contains(variable);
      if (reads != 0 && (has_changed || (changes && !block[end].as<Assign>()))) return false;
      has_changed |= changes;
      unseen -= reads;
    }
    rename(block, copy + 1, end, value, variable);
    return true;
  }

  /// `variable = value`, where nothing has needed the variable since the value was made, nor needs the value later.
  bool write_in_place(Block& block, size_t copy, const Symbol& value) {
    const Symbol variable = block[copy].as<Assign>()->symbol;
    if (!may_share(value, variable)) return false;
    int unseen = uses_[value] - 1;
    for (size_t i = copy; i-- > 0;) {
      if (const auto* let = block[i].as<Let>(); let != nullptr && let->symbol == value) {
        if (let->value->op == Op::load || unseen != 0) return false;
        block[i].node = Assign{variable, let->value};
        rename(block, i + 1, copy, value, variable);
        return true;
      }
      const Hazards hazards(block[i]);
      if (hazards.breaks || hazards.read.contains(variable) || hazards.assigned.contains(variable)) return false;
      unseen -= reads_in(block[i], value);
    }
    return false;
  }

  Symbols assigned_, operands_;
  std::unordered_map<Symbol, int> uses_;
  std::unordered_map<Symbol, std::shared_ptr<const Layout>> layouts_;
};

}  // namespace

void coalesce_copies(Kernel& kernel, const Context&) {
  each_launch(kernel, [](Launch& launch) {
    Coalescer coalescer(launch.body);
    each_block(launch.body, [&](Block& block) { coalescer.coalesce(block); });
  });
}

}  // namespace tilec
