#include "tree/expr.h"

#include <algorithm>
#include <array>

namespace tilec {
namespace {

size_t mix(size_t hash, size_t value) { return (hash ^ value) * 0x9E3779B97F4A7C15ULL + (hash >> 29); }

size_t hash_of(const ExprNode::Payload& payload) {
  if (const auto* number = std::get_if<Number>(&payload)) return number->i;
  if (const auto* symbol = std::get_if<Symbol>(&payload)) return (*symbol)->serial;
  if (const auto* axis = std::get_if<Axis>(&payload)) return (*axis)->serial;
  return payload.index();
}

bool same_payload(const ExprNode& a, const ExprNode& b) {
  if (a.payload.index() != b.payload.index()) return false;
  switch (a.op) {
    case Op::constant: return a.number().i == b.number().i;
    case Op::ref:
    case Op::element: return a.symbol() == b.symbol();
    case Op::axis_index:
    case Op::reindex:
    case Op::argsort: return a.axis() == b.axis();
    case Op::dot: return a.contracted() == b.contracted();
    case Op::load: return a.tensor() == b.tensor();
    case Op::address: return a.tensor() ? a.tensor() == b.tensor() : a.symbol() == b.symbol();
    case Op::native: return a.native().cuda == b.native().cuda && a.native().hip == b.native().hip;
    case Op::primitive: return a.primitive().name == b.primitive().name;
    default: return true;
  }
}

template <class Payload = std::monostate>
Expr node(Op op, Scalar type, std::vector<Expr>&& args, Payload&& payload = {}, bool precise = false) {
  std::shared_ptr<ExprNode> made = std::make_shared<ExprNode>();
  made->op = op;
  made->type = type;
  made->precise = precise;
  made->args = std::move(args);
  made->payload = std::forward<Payload>(payload);
  made->size = 1;
  Axes& axes = made->axes = axes_of(made->args);
  if (op == Op::ref) axes = made->symbol()->axes;
  if (op == Op::axis_index) axes = {made->axis()};
  if (op == Op::dot) axes = without(axes, made->contracted());
  if (op == Op::reindex)
    axes = unite(without(made->args[0]->axes, {made->axis()}), axes_of({made->args[1], made->args[2]}));
  made->hash = mix(mix(static_cast<size_t>(op), static_cast<size_t>(type)), hash_of(made->payload));
  for (const Expr& arg : made->args) {
    made->hash = mix(made->hash, arg->hash);
    made->size = std::min(made->size + arg->size, 1 << 28);
  }
  return made;
}

bool is_arithmetic(Op op) { return op >= Op::cast && op <= Op::random_bits; }

/// The operand that an integer or boolean operation leaves as it is, if there is one.
Expr unchanged_operand(Op op, const Expr& a, const Expr& b) {
  const bool logical = a->type == Scalar::boolean;
  const auto neutral = [&](const Expr& x) {
    const std::optional<int64_t> value = integer_value(x);
    if (op == Op::mul || op == Op::div || op == Op::cdiv || (logical && op == Op::bit_and)) return value == 1;
    const bool by_zero =
        op == Op::add || op == Op::sub || op == Op::shl || op == Op::shr || op == Op::bit_or || op == Op::bit_xor;
    return by_zero && value == 0;
  };
  const auto absorbs = [&](const Expr& x, const Expr& other) {
    const bool by_zero = op == Op::mul || op == Op::bit_and;
    return other->axes.empty() && (by_zero ? is_false(x) : logical && op == Op::bit_or && is_true(x));
  };
  const bool commutes = op == Op::add || op == Op::mul || (op >= Op::bit_and && op <= Op::bit_xor);
  if (neutral(b) || absorbs(a, b)) return a;
  if ((commutes && neutral(a)) || absorbs(b, a)) return b;
  return nullptr;
}

Expr arithmetic(Op op, Scalar type, std::vector<Expr>&& args, bool precise = false) {
  if (std::all_of(args.begin(), args.end(), [](const Expr& arg) { return arg->op == Op::constant; })) {
    std::array<Number, 3> operands{};
    for (size_t i = 0; i < args.size(); ++i) operands.at(i) = args[i]->number();
    return constant(type, apply(op, type, args.back()->type, operands.data()));
  }
  if (op == Op::cast || op == Op::bitcast) {
    if (args[0]->type == type) return args[0];
  } else if (op == Op::select) {
    if (const std::optional<int64_t> condition = integer_value(args[0])) {
      const Expr& chosen = args[*condition != 0 ? 1 : 2];
      if (chosen->axes == axes_of(args)) return chosen;
    }
  } else if (op == Op::bit_not) {
    if (args[0]->op == Op::bit_not) return args[0]->args[0];
  } else if (args.size() == 2 && !is_float(args[0]->type)) {
    if (Expr kept = unchanged_operand(op, args[0], args[1])) return kept;
  }
  return node(op, type, std::move(args), std::monostate(), precise);
}

/// A braced list would copy each operand twice.
Expr binary(Op op, const Expr& a, const Expr& b) {
  std::vector<Expr> args(2);
  args[0] = a;
  args[1] = b;
  return make(op, std::move(args));
}

/// Null where nothing changes, which spares the counting of references.
Expr rewritten(const Expr& expr, const std::function<Expr(const Expr&)>& rule) {
  std::vector<Expr> args;
  for (size_t i = 0; i < expr->args.size(); ++i) {
    Expr arg = rewritten(expr->args[i], rule);
    if (!arg || arg == expr->args[i]) continue;
    args.resize(expr->args.size());
    args[i] = std::move(arg);
  }
  if (args.empty()) return rule(expr);
  for (size_t i = 0; i < args.size(); ++i) {
    if (!args[i]) args[i] = expr->args[i];
  }
  // A node that folds into one of its operands has been through the rule already.
  std::array<const ExprNode*, 3> operands{};
  for (size_t i = 0; i < std::min(args.size(), operands.size()); ++i) operands.at(i) = args[i].get();
  Expr rebuilt = with_args(expr, std::move(args));
  if (std::ranges::count(operands, rebuilt.get()) != 0) return rebuilt;
  Expr result = rule(rebuilt);
  return result ? result : rebuilt;
}

}  // namespace

Number ExprNode::number() const { return std::get<Number>(payload); }
const Symbol& ExprNode::symbol() const { return std::get<Symbol>(payload); }
const Axis& ExprNode::axis() const { return std::get<Axis>(payload); }
const Axes& ExprNode::contracted() const { return std::get<Axes>(payload); }
const Native& ExprNode::native() const { return *std::get<std::shared_ptr<const Native>>(payload); }
const Primitive& ExprNode::primitive() const { return *std::get<std::shared_ptr<const Primitive>>(payload); }
const Tensor& ExprNode::tensor() const {
  static const Tensor none;
  const Tensor* tensor = std::get_if<Tensor>(&payload);
  return tensor != nullptr ? *tensor : none;
}

Expr constant(Scalar type, Number value) {
  // Small indices, in 64 bits and then in 32, are most of all the nodes that are ever made.
  thread_local std::array<std::array<Expr, 257>, 3> small;
  const int row = type == Scalar::index ? 0 : type == Scalar::i32 ? 1 : type == Scalar::boolean ? 2 : -1;
  if (row < 0 || value.i < 0 || value.i >= std::ssize(small[0])) return node(Op::constant, type, {}, value);
  Expr& known = small.at(row)[value.i];
  return known ? known : known = node(Op::constant, type, {}, value);
}
Expr integer(int64_t value, Scalar type) {
  return constant(type, type == Scalar::index ? Number{.i = value} : convert(Scalar::i64, type, {.i = value}));
}
Expr real(double value, Scalar type) { return constant(type, convert(Scalar::f64, type, {.f = value})); }
Expr boolean(bool value) { return constant(Scalar::boolean, {.i = value ? 1 : 0}); }
Expr zero(Scalar type) { return constant(type, from_bits(type, 0)); }
Expr Reference::operator()(const Symbol& symbol) const { return node(Op::ref, symbol->type, {}, symbol); }
Expr axis_index(const Axis& axis) { return node(Op::axis_index, Scalar::index, {}, axis); }

std::vector<Expr> refs(const std::vector<Symbol>& symbols) {
  std::vector<Expr> exprs;
  exprs.reserve(symbols.size());
  for (const Symbol& symbol : symbols) exprs.push_back(ref(symbol));
  return exprs;
}

Expr make(Op op, std::vector<Expr> args, bool precise) {
  Scalar type = args.back()->type;
  if (args.size() >= 2 && args[args.size() - 2]->type != type) {
    throw InternalError("{} of {} and {}", name_of(op), name_of(args[args.size() - 2]->type), name_of(type));
  }
  if ((op >= Op::eq && op <= Op::le) || op == Op::isnan) type = Scalar::boolean;
  if (op == Op::random_bits) type = Scalar::u32;
  return arithmetic(op, type, std::move(args), precise);
}

Expr cast(Scalar type, const Expr& value) { return arithmetic(Op::cast, type, {value}); }
Expr bitcast(Scalar type, const Expr& value) { return arithmetic(Op::bitcast, type, {value}); }
Expr select(const Expr& condition, const Expr& then, const Expr& otherwise) {
  return make(Op::select, {condition, then, otherwise});
}

Expr native(Native function, const Expr& portable, const std::vector<Expr>& arguments) {
  std::vector<Expr> args{portable};
  args.insert(args.end(), arguments.begin(), arguments.end());
  return node(Op::native, portable->type, std::move(args), std::make_shared<const Native>(std::move(function)));
}

Expr load(const Tensor& tensor, std::vector<Expr> indices, Expr mask, Expr fill) {
  indices.push_back(mask ? std::move(mask) : boolean(true));
  indices.push_back(fill ? std::move(fill) : zero(tensor->type));
  return node(Op::load, tensor->type, std::move(indices), tensor);
}

Expr reindex(const Expr& value, const Axis& axis, const Expr& index, const Expr& fill) {
  return node(Op::reindex, value->type, {value, index, fill ? fill : zero(value->type)}, axis);
}

Expr dot(const Axes& axes, const Expr& a, const Expr& b) { return node(Op::dot, widened(a->type), {a, b}, axes); }
Expr argsort(const Axis& axis, const Expr& value) { return node(Op::argsort, Scalar::index, {value}, axis); }
Expr element(const Symbol& array, const Expr& position) { return node(Op::element, array->type, {position}, array); }
Expr address(const Symbol& array, const Expr& position) { return node(Op::address, Scalar::u64, {position}, array); }
Expr address(const Tensor& tensor, const Expr& position) { return node(Op::address, Scalar::u64, {position}, tensor); }

Expr primitive(Scalar type, std::string name, std::vector<Expr> args, std::string definition) {
  return node(Op::primitive, type, std::move(args),
              std::make_shared<const Primitive>(Primitive{std::move(name), std::move(definition)}));
}

Expr with_args(const Expr& expr, std::vector<Expr> args) {
  if (expr->op == Op::cast || expr->op == Op::bitcast) return arithmetic(expr->op, expr->type, std::move(args));
  if (is_arithmetic(expr->op)) return make(expr->op, std::move(args), expr->precise);
  return node(expr->op, expr->type, std::move(args), expr->payload);
}

Expr operator+(const Expr& a, const Expr& b) { return binary(Op::add, a, b); }
Expr operator-(const Expr& a, const Expr& b) { return binary(Op::sub, a, b); }
Expr operator*(const Expr& a, const Expr& b) { return binary(Op::mul, a, b); }
Expr operator/(const Expr& a, const Expr& b) { return binary(Op::div, a, b); }
Expr operator%(const Expr& a, const Expr& b) { return binary(Op::mod, a, b); }
Expr operator+(const Expr& a, int64_t b) { return b == 0 && is_integer(a->type) ? a : a + integer(b, a->type); }
Expr operator-(const Expr& a, int64_t b) { return a - integer(b, a->type); }
Expr operator*(const Expr& a, int64_t b) { return b == 1 && is_integer(a->type) ? a : a * integer(b, a->type); }
Expr operator/(const Expr& a, int64_t b) { return a / integer(b, a->type); }
Expr operator%(const Expr& a, int64_t b) { return a % integer(b, a->type); }
Expr less(const Expr& a, const Expr& b) { return binary(Op::lt, a, b); }
Expr at_most(const Expr& a, const Expr& b) { return binary(Op::le, a, b); }
Expr equals(const Expr& a, const Expr& b) { return binary(Op::eq, a, b); }
Expr both(const Expr& a, const Expr& b) { return binary(Op::bit_and, a, b); }
Expr either(const Expr& a, const Expr& b) { return binary(Op::bit_or, a, b); }
Expr negation(const Expr& a) { return make(Op::bit_not, {a}); }
Expr minimum(const Expr& a, const Expr& b) { return binary(Op::min, a, b); }
Expr maximum(const Expr& a, const Expr& b) { return binary(Op::max, a, b); }
Expr cdiv(const Expr& a, const Expr& b) { return binary(Op::cdiv, a, b); }

std::optional<int64_t> integer_value(const Expr& expr) {
  if (expr->op != Op::constant || is_float(expr->type)) return std::nullopt;
  return expr->number().i;
}

Axes axes_of(const std::vector<Expr>& exprs) {
  Axes axes;
  for (const Expr& expr : exprs) {
    if (!expr->axes.empty() && axes != expr->axes) axes = unite(axes, expr->axes);
  }
  return axes;
}

std::vector<Expr> conjuncts(const Expr& condition) {
  if (is_true(condition)) return {};
  if (condition->op != Op::bit_and) return {condition};
  std::vector<Expr> all = conjuncts(condition->args[0]);
  for (Expr& part : conjuncts(condition->args[1])) all.push_back(std::move(part));
  return all;
}

bool same(const Expr& a, const Expr& b) {
  if (a == b) return true;
  return a->hash == b->hash && a->op == b->op && a->type == b->type && a->precise == b->precise &&
         same_payload(*a, *b) && std::equal(a->args.begin(), a->args.end(), b->args.begin(), b->args.end(), same);
}

bool any_node(const Expr& expr, const std::function<bool(const Expr&)>& test) {
  return test(expr) ||
         std::any_of(expr->args.begin(), expr->args.end(), [&](const Expr& arg) { return any_node(arg, test); });
}

void each_node(const Expr& expr, const std::function<void(const Expr&)>& action) {
  action(expr);
  for (const Expr& arg : expr->args) each_node(arg, action);
}

Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& rule) {
  Expr result = rewritten(expr, rule);
  return result ? result : expr;
}

Expr substitute(const Expr& expr, const Substitution& values) {
  if (values.empty()) return expr;
  return rewrite(expr, [&](const Expr& part) -> Expr {
    const auto found = part->op == Op::ref ? values.find(part->symbol()) : values.end();
    return found == values.end() ? nullptr : found->second;
  });
}

Number evaluate(const Expr& expr, const Values& values) {
  if (expr->op == Op::constant) return expr->number();
  if (expr->op == Op::native) return evaluate(expr->args[0], values);
  if (expr->op == Op::ref) {
    const auto found = values.find(expr->symbol());
    if (found != values.end()) return found->second;
  }
  if (!is_arithmetic(expr->op)) throw InternalError("{} has no value on the host", to_string(expr));
  std::array<Number, 3> operands{};
  for (size_t i = 0; i < expr->args.size(); ++i) operands.at(i) = evaluate(expr->args[i], values);
  return apply(expr->op, expr->type, expr->args.back()->type, operands.data());
}

}  // namespace tilec
