#include "interpret/frame.h"

#include <algorithm>

#include "interpret/operations.h"

namespace tilec::interpreter {

void Frame::bind(const Axis& axis, int64_t start, int64_t stop) {
  bind(axis->start, Value({.i = start}));
  bind(axis->stop, Value({.i = std::max(start, stop)}));
}

const Value& Frame::value_of(const Symbol& symbol) const {
  const auto found = values_.find(symbol.get());
  if (found == values_.end()) throw InternalError("the interpreter has no value for '{}'", symbol->name);
  return found->second;
}

Extent Frame::extent_of(const Axis& axis) const {
  const int64_t start = value_of(axis->start).scalar().i;
  return {axis.get(), start, value_of(axis->stop).scalar().i - start};
}

Box Frame::box_of(const Axes& axes) const {
  Box box;
  box.reserve(axes.size());
  for (const Axis& axis : axes) box.push_back(extent_of(axis));
  return box;
}

Value Frame::evaluate(const Expr& expr, const Span& where) const {
  const std::vector<Expr>& args = expr->args;
  switch (expr->op) {
    case Op::load: return load(*expr, where);
    case Op::reindex: return read_at(evaluate(args[0]), extent_of(expr->axis()), evaluate(args[1]), evaluate(args[2]));
    case Op::argsort: return sorted_order(args[0]->type, evaluate(args[0]), extent_of(expr->axis()));
    case Op::dot:
      return contract(expr->type, box_of(expr->contracted()), evaluate(args[0]), box_of(args[0]->axes),
                      evaluate(args[1]), box_of(args[1]->axes));
    default: return evaluate(expr);
  }
}

Value Frame::evaluate(const Expr& expr) const {
  Memo memo;
  return arithmetic(*expr, memo);
}

std::vector<Value> Frame::evaluate(const std::vector<Expr>& exprs) const {
  std::vector<Value> values;
  values.reserve(exprs.size());
  for (const Expr& expr : exprs) values.push_back(evaluate(expr));
  return values;
}

Value Frame::arithmetic(const ExprNode& node, Memo& memo) const {
  switch (node.op) {
    case Op::constant: return Value(node.number());
    case Op::ref: return value_of(node.symbol());
    case Op::axis_index: return indices_along(extent_of(node.axis()));
    case Op::native: return arithmetic(*node.args[0], memo);
    default: break;
  }
  if (node.op > Op::random_bits) throw InternalError("'{}' stands inside an expression", name_of(node.op));
  // A large expression may share its parts, and evaluating them at each use would take exponential time.
  const bool is_large = node.size > 32;
  if (is_large && memo.contains(&node)) return memo[&node];
  std::array<Value, 3> operands;
  for (size_t i = 0; i < node.args.size(); ++i) operands[i] = arithmetic(*node.args[i], memo);
  Value value = elementwise(node.op, node.type, node.args.back()->type, operands);
  if (is_large) memo[&node] = value;
  return value;
}

Value Frame::load(const ExprNode& node, const Span& where) const {
  Buffer& buffer = buffer_of(node.tensor());
  const Value value = Value::computed(
      box_of(node.axes), [&buffer, &where, run = run_, indices = evaluate(node.indices()), mask = evaluate(node.mask()),
                          fill = evaluate(node.fill())](const Box& window) {
        return buffer.load({where, run, window, indices, mask}, fill);
      });
  return buffer.is_constant() ? value : value.held();
}

void Frame::fold(const Fold& fold) {
  const Combiner& combiner = fold.combiner;
  const Combine combine = [&](const std::vector<Value>& left, const std::vector<Value>& right) {
    for (size_t i = 0; i < left.size(); ++i) {
      bind(combiner.left[i], left[i]);
      bind(combiner.right[i], right[i]);
    }
    for (const Let& let : combiner.lets) bind(let.symbol, evaluate(let.value));
    return evaluate(combiner.results);
  };
  const std::vector<Value> values = evaluate(fold.values);
  const std::vector<Value> results = fold.is_scan()
                                         ? scan(values, extent_of(fold.axes[0]), combine)
                                         : reduce(values, evaluate(fold.identities), box_of(fold.axes), combine);
  for (size_t i = 0; i < results.size(); ++i) bind(fold.results[i], results[i]);
}

void Frame::synchronize() const {
  for (const auto& [tensor, buffer] : buffers_) buffer->synchronize();
}

}  // namespace tilec::interpreter
