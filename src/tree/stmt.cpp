#include "tree/stmt.h"

#include <algorithm>

#include "tree/overloaded.h"

namespace tilec {

Stmt::Stmt(const Stmt&) = default;
Stmt::Stmt(Stmt&&) noexcept = default;
Stmt& Stmt::operator=(const Stmt&) = default;
Stmt& Stmt::operator=(Stmt&&) noexcept = default;
Stmt::~Stmt() = default;

Combiner simple_combiner(Op op, Scalar type) {
  const Symbol left = make_symbol("left", type);
  const Symbol right = make_symbol("right", type);
  return {{left}, {right}, {}, {make(op, {ref(left), ref(right)})}};
}

namespace {

template <class Action>
void visit_exprs(Stmt& stmt, const Action& action) {
  const auto note = [&](Expr& expr) {
    if (expr) action(expr);
  };
  const Overloaded one{note, [&](std::vector<Expr>& exprs) { std::ranges::for_each(exprs, note); }};
  const auto add = [&](auto&... parts) { (one(parts), ...); };
  std::visit(Overloaded{
                 [&](Let& s) { add(s.value); },
                 [&](Assign& s) { add(s.value, s.position); },
                 [&](Fold& s) {
                   add(s.values, s.identities, s.combiner.results);
                   for (Let& let : s.combiner.lets) add(let.value);
                 },
                 [&](Store& s) { add(s.indices, s.value, s.mask); },
                 [&](Atomic& s) { add(s.indices, s.value, s.mask, s.expected); },
                 [&](Check& s) { add(s.condition, s.shown); },
                 [&](Print& s) { add(s.values); },
                 [&](If& s) { add(s.condition); },
                 [&](For& s) { add(s.range.lo, s.range.hi); },
                 [&](WholeAxis& s) { add(s.lo, s.hi); },
                 [&](Parallel& s) {
                   for (Parallel::Level& level : s.levels) add(level.range.lo, level.range.hi);
                 },
                 [&](Loop& s) { add(s.from, s.to, s.step); },
                 [&](Launch& s) { add(s.blocks); },
                 [&](Product& s) { add(s.accumulate, s.a, s.b); },
                 [&](Call& s) { add(s.primitive); },
                 [](auto&) {},
             },
             stmt.node);
}

}  // namespace

std::vector<Expr*> exprs_of(Stmt& stmt) {
  std::vector<Expr*> found;
  found.reserve(4);
  visit_exprs(stmt, [&](Expr& expr) { found.push_back(&expr); });
  return found;
}

std::vector<Expr> exprs_of(const Stmt& stmt) {
  std::vector<Expr> found;
  each_expr(stmt, [&](const Expr& expr) { found.push_back(expr); });
  return found;
}

void each_expr(const Stmt& stmt, const std::function<void(const Expr&)>& action) {
  visit_exprs(const_cast<Stmt&>(stmt), action);
}

std::vector<Block*> blocks_of(Stmt& stmt) {
  if (auto* branch = stmt.as<If>()) return {&branch->then, &branch->otherwise};
  if (auto* loop = stmt.as<While>()) return {&loop->body};
  if (auto* loop = stmt.as<For>()) return {&loop->body};
  if (auto* loop = stmt.as<Loop>()) return {&loop->body};
  if (auto* launch = stmt.as<Launch>()) return {&launch->body};
  if (auto* roles = stmt.as<Roles>()) return {&roles->producer, &roles->consumer};
  std::vector<Block*> blocks;
  if (auto* parallel = stmt.as<Parallel>()) {
    for (Parallel::Level& level : parallel->levels) blocks.push_back(&level.before);
    blocks.push_back(&parallel->body);
  }
  return blocks;
}

std::vector<const Block*> blocks_of(const Stmt& stmt) {
  const std::vector<Block*> blocks = blocks_of(const_cast<Stmt&>(stmt));
  return {blocks.begin(), blocks.end()};
}

void each_stmt(const Block& block, const std::function<void(const Stmt&)>& action) {
  for (const Stmt& stmt : block) each_stmt(stmt, action);
}

void each_stmt(const Stmt& stmt, const std::function<void(const Stmt&)>& action) {
  action(stmt);
  for (const Block* inner : blocks_of(const_cast<Stmt&>(stmt))) each_stmt(*inner, action);
}

bool any_stmt(const Block& block, const std::function<bool(const Stmt&)>& test) {
  return std::ranges::any_of(block, [&](const Stmt& stmt) {
    return test(stmt) ||
           std::ranges::any_of(blocks_of(stmt), [&](const Block* inner) { return any_stmt(*inner, test); });
  });
}

Expr let_of(const std::string& name, const Expr& value, const Span& where, Block& out) {
  const Symbol symbol = make_symbol(name, value->type, value->axes);
  out.emplace_back(Let{symbol, value}, where);
  return ref(symbol);
}

}  // namespace tilec
