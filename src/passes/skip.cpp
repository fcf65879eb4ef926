// Lets a warp jump over masked assignments that none of its lanes needs, and over the values that only they read.
//
//     let fade = exp2(x);  acc = raises ? acc * fade : acc;
//  -> if any lane raises { let fade = exp2(x);  acc = raises ? acc * fade : acc; }
//
// Between products, a mask with a bound for each row is likewise tested once a row, at the position where it fails
// first.
//
//     let s = first[m] <= n0 + n ? x : -inf;      ->      let s = x;  if any lane !(first[m] <= n0) { s = ...; }
#include <algorithm>

#include "layout/layout.h"
#include "passes/hazards.h"
#include "passes/passes.h"

namespace tilec {
namespace {

constexpr int kCostOfVote = 32;  // in operations, with the branch
constexpr int kCostOfFunction = 8;
constexpr size_t kFarthest = 64;  // statements that are searched

Expr elementwise_value(const Stmt& stmt) {
  if (!stmt.layout || (!stmt.as<Let>() && !stmt.as<Assign>())) return nullptr;
  const Expr value = exprs_of(stmt)[0];
  return any_node(value, [](const Expr& part) { return part->op > Op::native; }) ? nullptr : value;
}

/// The axes of the tiles that an expression reads.
Axes axes_of_tiles(const Expr& expr) {
  Axes axes;
  each_node(expr, [&](const Expr& part) {
    if (part->op == Op::ref) axes = unite(axes, part->axes);
  });
  return axes;
}

/// A condition without these axes that implies the mask all along them, or null.
Expr at_worst(const Expr& mask, const Axes& axes, Bounds& bounds) {
  Expr condition = boolean(true);
  for (Expr part : conjuncts(mask)) {
    for (const Axis& axis : axes) {
      if (!contains(part->axes, axis)) continue;
      const std::optional<Linear> slack = part->op == Op::bit_not ? std::nullopt : slack_of(part);
      const auto may_wrap = [&](const Expr& side) { return contains(side->axes, axis) && bounds.may_wrap(side); };
      if (!slack || contains(slack->without(axis_index(axis)).expr()->axes, axis) ||
          std::any_of(part->args.begin(), part->args.end(), may_wrap)) {
        return nullptr;
      }
      const Expr worst = integer(slack->factor_of(axis_index(axis)) < 0 ? axis->size - 1 : 0);
      part = rewrite(part, [&](const Expr& e) { return same(e, axis_index(axis)) ? worst : nullptr; });
    }
    condition = both(condition, part);
  }
  return condition;
}

int operations_in(const Expr& expr) {
  int count = 0;
  each_node(expr, [&](const Expr& part) {
    if (!part->args.empty()) count += part->op >= Op::exp && part->op <= Op::pow ? kCostOfFunction : 1;
  });
  return count;
}

class Skipper {
 public:
  Skipper(const Block& body, Bounds& bounds)
      : bounds_(bounds), uses_(count_uses(body)), assigned_(Writes(body).assigned) {}

  void skip(Block& block) {
    multiplies_ = std::ranges::any_of(block, is_a<Product>);
    Block reversed;
    while (!block.empty()) {
      if (!guard_last(block, reversed)) {
        reversed.push_back(std::move(block.back()));
        block.pop_back();
      }
    }
    std::ranges::reverse(reversed);
    block = std::move(reversed);
  }

 private:
  /// Wherever `need` is false, a statement only copies `kept`, and `work` is wasted.
  struct Guard {
    Expr need, kept, work;
  };

  std::optional<Guard> guard_of(const Stmt& stmt) const {
    const Expr value = elementwise_value(stmt);
    if (!value || value->op != Op::select) return std::nullopt;
    const auto is_kept = [&](const Expr& side) {
      return side->op == Op::ref && (stmt.as<Let>() || stmt.as<Assign>()->symbol == side->symbol());
    };
    const Expr& mask = value->args[0];
    const Axes rows = axes_of_tiles(mask);
    if (rows.empty()) return std::nullopt;  // a mask over indices alone is for peeling
    if (is_kept(value->args[2])) return Guard{mask, value->args[2], value->args[1]};
    if (!multiplies_ || !is_kept(value->args[1]) || value->args[2]->op != Op::constant) return std::nullopt;
    const Expr holds = at_worst(mask, without(mask->axes, rows), bounds_);
    return holds ? std::optional(Guard{negation(holds), value->args[1], mask}) : std::nullopt;
  }

  /// Gathers what can join the block's last statement, and moves it all behind a vote if that saves enough.
  bool guard_last(Block& block, Block& reversed) {
    const std::optional<Guard> last = guard_of(block.back());
    if (!last) return false;
    const Expr& need = last->need;
    const Layout voters = project(*block.back().layout, need->axes);
    std::vector<std::pair<size_t, Expr>> members;  // from the last, each with what it keeps, if it is masked
    std::unordered_map<Symbol, int> masked_uses;
    Hazards passed;
    int saved = 0;
    for (size_t i = block.size(); i-- > 0 && block.size() - i <= kFarthest;) {
      const Stmt& stmt = block[i];
      const Hazards hazards(stmt);
      const bool changes_need = !members.empty() && hazards.changes(need);
      if (changes_need && !stmt.as<Let>()) break;
      const std::optional<Guard> own = guard_of(stmt);
      const bool is_masked = own && same(own->need, need) && same_threads(project(*stmt.layout, need->axes), voters);
      const auto* let = elementwise_value(stmt) ? stmt.as<Let>() : nullptr;
      const bool only_serves =
          let != nullptr && !assigned_.contains(let->symbol) && masked_uses[let->symbol] == uses_[let->symbol];
      if ((!is_masked && !only_serves) || changes_need || !hazards.may_pass(passed)) {
        passed.include(stmt);
        continue;
      }
      const Expr work = is_masked ? own->work : let->value;
      each_node(work, [&](const Expr& part) {
        if (part->op == Op::ref) ++masked_uses[part->symbol()];
      });
      saved += operations_in(work) * count_of(stmt.layout->registers);
      members.emplace_back(i, is_masked ? own->kept : nullptr);
    }
    if (saved < kCostOfVote + 4 * (1 + operations_in(need)) * count_of(voters.registers)) return false;

    Stmt vote(If{need, {}, {}}, block.back().where);
    vote.layout = std::make_shared<Layout>(voters);
    Block defaults;
    Block& guarded = vote.as<If>()->then;
    for (const auto& [i, kept] : members) {
      Stmt& stmt = guarded.emplace_back(std::move(block[i]));
      block.erase(block.begin() + static_cast<ptrdiff_t>(i));
      if (!kept || !stmt.as<Let>()) continue;
      const Let let = *stmt.as<Let>();
      defaults.emplace_back(stmt).as<Let>()->value = kept;
      stmt.node = Assign{let.symbol, let.value};
    }
    std::reverse(guarded.begin(), guarded.end());
    reversed.push_back(std::move(vote));
    append(reversed, std::move(defaults));
    return true;
  }

  Bounds& bounds_;
  std::unordered_map<Symbol, int> uses_;
  Symbols assigned_;
  bool multiplies_ = false;  // the current block
};

}  // namespace

void skip_idle_warps(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) {
    Skipper skipper(launch.body, bounds);
    each_block(launch.body, [&](Block& block) { skipper.skip(block); });
  });
}

}  // namespace tilec
