// Lets a warp jump over masked assignments that none of its lanes needs, and over the values that only they read.
//
//     let fade = exp2(x);  acc = raises ? acc * fade : acc;
//  -> if any lane raises { let fade = exp2(x);  acc = raises ? acc * fade : acc; }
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

/// The mask outside which a statement keeps an earlier value. One over indices alone is a range's edge, and seldom
/// leaves a warp idle.
Expr mask_of(const Stmt& stmt) {
  const Expr value = elementwise_value(stmt);
  if (!value || value->op != Op::select || value->args[2]->op != Op::ref) return nullptr;
  if (stmt.as<Assign>() && stmt.as<Assign>()->symbol != value->args[2]->symbol()) return nullptr;
  const auto is_tile = [](const Expr& part) { return part->op == Op::ref && !part->axes.empty(); };
  return any_node(value->args[0], is_tile) ? value->args[0] : nullptr;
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
  explicit Skipper(const Block& body) : uses_(count_uses(body)), assigned_(Effects(body).assigned) {}

  void skip(Block& block) {
    Block reversed;
    while (!block.empty()) {
      if (!mask_of(block.back()) || !guard_last(block, reversed)) {
        reversed.push_back(std::move(block.back()));
        block.pop_back();
      }
    }
    block.assign(reversed.rbegin(), reversed.rend());
  }

 private:
  /// Gathers what can join the block's last statement, and moves it all behind a vote if that saves enough.
  bool guard_last(Block& block, Block& reversed) {
    const Expr mask = mask_of(block.back());
    const Layout voters = project(*block.back().layout, mask->axes);
    std::vector<size_t> members;
    std::unordered_map<Symbol, int> masked_uses;
    Hazards passed;
    int saved = 0;
    for (size_t i = block.size(); i-- > 0 && block.size() - i <= kFarthest;) {
      const Stmt& stmt = block[i];
      const Hazards hazards(stmt);
      const Expr own = mask_of(stmt);
      const bool is_masked = own && same(own, mask) && same_threads(project(*stmt.layout, mask->axes), voters);
      const auto* let = elementwise_value(stmt) ? stmt.as<Let>() : nullptr;
      const bool only_serves =
          let != nullptr && !assigned_.contains(let->symbol) && masked_uses[let->symbol] == uses_[let->symbol];
      if (!members.empty() && hazards.changes(mask) && is_masked) break;
      if ((!is_masked && !only_serves) || !hazards.may_pass(passed) || (!is_masked && hazards.changes(mask))) {
        if (hazards.changes(mask) && !stmt.as<Let>()) break;
        passed.add(stmt);
        continue;
      }
      const Expr work = is_masked ? exprs_of(stmt)[0]->args[1] : let->value;
      each_node(work, [&](const Expr& part) {
        if (part->op == Op::ref) ++masked_uses[part->symbol()];
      });
      saved += operations_in(work) * count_of(stmt.layout->registers);
      members.push_back(i);
    }
    if (saved < kCostOfVote + 4 * (1 + operations_in(mask)) * count_of(voters.registers)) return false;

    Stmt vote(If{mask, {}, {}}, block.back().where);
    vote.layout = std::make_shared<Layout>(voters);
    Block defaults;
    Block& guarded = vote.as<If>()->then;
    for (const size_t i : members) {
      Stmt& stmt = guarded.emplace_back(std::move(block[i]));
      block.erase(block.begin() + static_cast<ptrdiff_t>(i));
      const Expr own = mask_of(stmt);
      if (!stmt.as<Let>() || !own || !same(own, mask)) continue;
      const Let let = *stmt.as<Let>();
      defaults.emplace_back(stmt).as<Let>()->value = let.value->args[2];
      stmt.node = Assign{let.symbol, let.value};
    }
    std::reverse(guarded.begin(), guarded.end());
    reversed.push_back(std::move(vote));
    append(reversed, std::move(defaults));
    return true;
  }

  std::unordered_map<Symbol, int> uses_;
  Symbols assigned_;
};

}  // namespace

void skip_idle_warps(Kernel& kernel, const Context&) {
  each_launch(kernel, [](Launch& launch) {
    Skipper skipper(launch.body);
    each_block(launch.body, [&](Block& block) { skipper.skip(block); });
  });
}

}  // namespace tilec
