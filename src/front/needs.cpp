#include "front/needs.h"

#include <algorithm>
#include <map>
#include <set>

namespace tilec::front {
namespace {

Axes shared_axes(const Axes& a, const Axes& b) { return without(a, without(a, b)); }

void append_guarded(Block& block, Let let, const Expr& needed, const Requirements& requirements, const Span& where) {
  append_checks(block, needed, requirements, where);
  if (let.value->op == Op::load) {
    Expr mask = boolean(true);
    for (const Expr& part : conjuncts(needed)) {
      if (without(part->axes, requirements.axes).empty()) mask = both(mask, part);
    }
    let.value = load(let.value->tensor(), let.value->indices(), mask, let.value->fill());
  }
  block.emplace_back(std::move(let), where);
}

bool implies(const Expr& strong, const Expr& weak) {
  const std::vector<Expr> known = conjuncts(strong);
  const std::vector<Expr> wanted = conjuncts(weak);
  return std::all_of(wanted.begin(), wanted.end(), [&](const Expr& part) {
    return std::any_of(known.begin(), known.end(), [&](const Expr& fact) { return same(fact, part); });
  });
}

}  // namespace

Expr all_of(const Conditions& conditions, size_t first) {
  Expr all = boolean(true);
  for (size_t i = first; i < conditions.size(); ++i) all = both(all, conditions[i].holds);
  return all;
}

void append_checks(Block& block, const Expr& needed, const Requirements& requirements, const Span& where) {
  for (const auto& [holds, message] : requirements.each) {
    if (is_true(holds)) continue;
    block.emplace_back(Check{either(negation(needed), holds), unite(requirements.axes, needed->axes), message}, where);
  }
}

void Needs::append(Block& block, const Let& let, const Conditions& conditions, Requirements requirements,
                   const Span& where) {
  const Expr needed = all_of(conditions);
  if (needed->axes.empty()) return append_guarded(block, let, needed, requirements, where);
  waiting_.emplace(let.symbol, Waiting{conditions, std::move(requirements)});
  block.emplace_back(let, where);
}

void Needs::cross(const Conditions& conditions, const Axes& axes, const std::vector<Expr>& operands) {
  for (const Condition& condition : conditions) {
    Axes crossed = shared_axes(axes, condition.holds->axes);
    if (!crossed.empty()) crossings_.push_back({condition, std::move(crossed), operands});
  }
}

void Needs::finish(Block& body) {
  if (waiting_.empty()) return;
  follow_crossings(body);
  complete(body);
}

/// Marks each waiting Let that flows into a crossing under one of its own conditions.
void Needs::follow_crossings(const Block& body) {
  std::unordered_multimap<Symbol, Expr> sources;
  each_stmt(body, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) sources.emplace(let->symbol, let->value);
    if (const auto* assign = stmt.as<Assign>()) sources.emplace(assign->symbol, assign->value);
    if (const auto* fold = stmt.as<Fold>()) {
      for (const Symbol& result : fold->results) {
        for (const Expr& value : fold->values) sources.emplace(result, value);
      }
    }
  });
  std::map<std::pair<int, Axes>, std::set<Symbol>> visited;
  for (const auto& [condition, axes, operands] : crossings_) {
    std::set<Symbol>& seen = visited[{condition.id, axes}];
    for (std::vector<Expr> pending = operands; !pending.empty();) {
      const Expr expr = pending.back();
      pending.pop_back();
      // A masked assignment passes its value on only where the condition holds.
      const bool is_masked = expr->op == Op::select && implies(expr->args[0], condition.holds);
      pending.insert(pending.end(), expr->args.begin() + (is_masked ? 2 : 0), expr->args.end());
      if (expr->op != Op::ref || !seen.insert(expr->symbol()).second) continue;
      for (auto [source, end] = sources.equal_range(expr->symbol()); source != end; ++source) {
        pending.push_back(source->second);
      }
      if (const auto found = waiting_.find(expr->symbol()); found != waiting_.end()) {
        const Conditions& own = found->second.conditions;
        const int id = condition.id;
        if (std::none_of(own.begin(), own.end(), [&](const Condition& one) { return one.id == id; })) continue;
        found->second.crossed_conditions.push_back(id);
        found->second.crossed_axes = unite(found->second.crossed_axes, axes);
      }
    }
  }
}

void Needs::complete(Block& block) {
  for (Stmt& stmt : std::exchange(block, {})) {
    for (Block* inner : blocks_of(stmt)) complete(*inner);
    const auto* let = stmt.as<Let>();
    const auto found = let != nullptr ? waiting_.find(let->symbol) : waiting_.end();
    if (found == waiting_.end()) {
      block.push_back(std::move(stmt));
      continue;
    }
    const auto& [conditions, requirements, crossed_ids, axes] = found->second;
    Expr needed = boolean(true);
    Expr crossed = boolean(true);
    for (const Condition& condition : conditions) {
      Expr& part = std::count(crossed_ids.begin(), crossed_ids.end(), condition.id) > 0 ? crossed : needed;
      part = both(part, condition.holds);
    }
    if (!axes.empty()) {
      const Symbol any = make_symbol("needed", Scalar::boolean, without(crossed->axes, axes));
      block.emplace_back(Fold{{any}, {crossed}, {boolean(false)}, axes, simple_combiner(Op::bit_or, Scalar::boolean)},
                         stmt.where);
      needed = both(needed, ref(any));
    }
    append_guarded(block, *let, needed, requirements, stmt.where);
  }
}

}  // namespace tilec::front
