// Starts one swept dot's sum from what another has come to, so that the two need the registers of one.
//
//     let a = dot[k](x, w);  let b = dot[r](u, v);  y = a + 2 * b;
//  -> let b = dot[r](u, v);  let start = 2 * b;  let a = dot[k](x, w, start);  y = a;
#include <algorithm>

#include "analysis/effects.h"
#include "passes/restructure.h"

namespace tilec {
namespace {

class Chainer {
 public:
  Chainer(const Block& body, const AxisSet& looped) : uses_(count_uses(body)), looped_(looped) {}

  void chain(Block& block) {
    for (Stmt& stmt : block) {
      if (blocks_of(stmt).empty() && !stmt.as<Fold>())
        edit_exprs(stmt, [&](const Expr& expr) { return rewrite(expr, [&](const Expr& sum) { return joined(sum); }); });
      // A dot's loads may not move past a store.
      if (!Writes(stmt).stored.empty()) movable_.clear();
      if (const auto* let = stmt.as<Let>(); let != nullptr && !let->symbol->is_mutable) note(*let);
      out_.push_back(std::move(stmt));
    }
    block = std::exchange(out_, {});
    movable_.clear();
  }

 private:
  void note(const Let& let) {
    const Axes& axes = let.symbol->axes;
    if (uses_[let.symbol] != 1 || !among(axes, looped_).empty()) return;
    if (let.value->op == Op::dot && among(let.value->contracted(), looped_) == let.value->contracted()) {
      movable_.insert(let.symbol);
      depths_[let.symbol] = let.value->contracted();
    } else if (const Axes depth = depth_in(let.value); !depth.empty()) {
      depths_[let.symbol] = depth;
    }
  }

  /// Of a swept dot that a value is the only use of.
  Axes depth_in(const Expr& value) const {
    Axes depth;
    each_node(value, [&](const Expr& part) {
      if (part->op == Op::ref && part->axes == value->axes && depths_.contains(part->symbol()))
        depth = depths_.at(part->symbol());
    });
    return depth;
  }

  Expr joined(const Expr& sum) {
    if (sum->op != Op::add) return nullptr;
    for (const size_t side : {1, 0}) {
      const Expr& term = sum->args[side];
      const Expr& start = sum->args[1 - side];
      if (term->op != Op::ref || !movable_.contains(term->symbol()) || start->axes != term->axes) continue;
      // Dots of one depth share a sweep, and its loads.
      if (const Axes depth = depth_in(start); depth.empty() || depth == depths_.at(term->symbol())) continue;
      const auto place = std::ranges::find_if(
          out_, [&](const Stmt& stmt) { return stmt.as<Let>() && stmt.as<Let>()->symbol == term->symbol(); });
      Stmt moved = std::move(*place);
      out_.erase(place);
      Expr& dot = moved.as<Let>()->value;
      dot = with_args(dot, {dot->args[0], dot->args[1], let_of("start", start, moved.where, out_)});
      out_.push_back(std::move(moved));
      movable_.erase(term->symbol());
      return term;
    }
    return nullptr;
  }

  std::unordered_map<Symbol, int> uses_;
  const AxisSet& looped_;
  Block out_;
  Symbols movable_;
  std::unordered_map<Symbol, Axes> depths_;
};

}  // namespace

void chain_dots(Block& body, const AxisSet& looped) {
  Chainer chainer(body, looped);
  each_block(body, [&](Block& block) { chainer.chain(block); });
}

}  // namespace tilec
