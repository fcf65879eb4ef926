// Statements, on the host and on the device, but for those in variables.cpp.
#include <algorithm>

#include "front/checker.h"
#include "front/limits.h"
#include "front/stores.h"

namespace tilec::front {
namespace {

using Kind = Statement::Kind;

/// The arguments, if the expression is a call of that name.
const std::vector<Expression>* call_of(const Expression& expression, const char* name) {
  const bool matches = expression.kind == Expression::Kind::call &&
                       expression.operands[0].kind == Expression::Kind::name && expression.operands[0].text == name;
  return matches ? &expression.operands : nullptr;
}

Expr scalar_index(const Value& value, const char* what) {
  Expr index = index_of(value);
  if (index->axes.empty()) return index;
  throw Error(value.where, "{} is a scalar, but this has {}", what, describe(index->axes))
      .help("use {0}.start or {0}.stop, or reduce it, as in max[{0}](...)", index->axes[0]->name);
}

}  // namespace

bool Checker::run(const std::vector<Statement>& statements) {
  const Excursion excursion(*this);
  open_scope();
  for (const Statement& statement : statements) {
    bool leaves = false;
    if (place_.frame != nullptr) {
      const auto& returns = place_.frame->returns;
      const size_t earlier = returns.size();
      leaves = run(statement);
      for (size_t i = earlier; i < returns.size() && !leaves && !place_.loop; ++i) {
        assume(negation(returns[i].first), statement.where);
      }
    } else if (!attempt([&] { leaves = run(statement); })) {
      for (const Variable& variable : statement.variables) define(variable.name.text, {Broken{}});
      for (const Expression& binding : statement.operands) {
        if (statement.kind == Kind::axis) define(binding.text, {Broken{}});
      }
    }
    if (leaves) return true;
  }
  return false;
}

bool Checker::run_into(Block& block, const std::vector<Statement>& statements) {
  const Excursion excursion(*this);
  place_.block = &block;
  return run(statements);
}

void Checker::refuse_misplaced(const Statement& statement) const {
  const Kind kind = statement.kind;
  const Span& where = statement.where;
  if (kind == Kind::return_value && place_.frame == nullptr) {
    throw Error(where, "'return' stands only in a function")
        .help("a kernel stores its results; skip work with an 'if'");
  }
  if (kind == Kind::break_loop && !place_.loop) throw Error(where, "'break' stands only in a 'for' or a 'while'");
  if (kind == Kind::parallel && !place_.on_host) {
    throw Error(where, "'parallel' stands only in a kernel's body, outside other blocks and functions")
        .help("add its variables to the outer block, or use 'for'");
  }
  if (kind == Kind::require && !place_.on_host) {
    throw Error(where, "'require' is checked before the launch, so it stands outside 'parallel' and functions")
        .help("move it up, or write assert(condition, \"why\")");
  }
  const bool needs_device = kind == Kind::var || kind == Kind::for_loop || kind == Kind::while_loop ||
                            kind == Kind::assign || kind == Kind::effect;
  if (needs_device && place_.on_host) {
    throw Error(where, "this statement must stand inside a 'parallel' block")
        .help("{}'parallel {{ ... }}' runs its body once",
              kind == Kind::for_loop ? "write 'parallel' for 'for' where the trips are independent; " : "");
  }
}

bool Checker::run(const Statement& statement) {
  const Descent descent(*this, statement.where);
  const Span& where = statement.where;
  refuse_misplaced(statement);
  switch (statement.kind) {
    case Kind::let:
    case Kind::var: declare(statement); break;
    case Kind::axis:
      for (const Expression& binding : statement.operands) whole_axis(binding);
      break;
    case Kind::temp: declare_temp(statement); break;
    case Kind::parallel: parallel(statement); break;
    case Kind::for_loop:
    case Kind::while_loop: loop(statement, 0); break;
    case Kind::require: require(statement); break;
    case Kind::assign: assign(statement); break;
    case Kind::conditional: return conditional(statement);
    case Kind::break_loop:
      if (place_.conditions.size() > *place_.loop) {
        const Axes axes = all_of(place_.conditions, *place_.loop)->axes;
        throw Error(where, "'break' leaves the loop for every element, but its condition has {}", describe(axes))
            .help("reduce the condition, as in all[{}](...)", axes[0]->name);
      }
      emit(Break{}, where);
      return true;
    case Kind::return_value:
      leave_function(statement.operands.empty() ? Value({}, where) : evaluate(statement.operands[0]), where);
      return true;
    case Kind::function: declare_function(statement); break;
    case Kind::effect:
      if (statement.operands[0].kind != Expression::Kind::call) {
        evaluate(statement.operands[0]);  // a word of another language, such as 'continue', has its own help
        throw Error(where, "this value is not used").help("name it with 'let', or store it");
      }
      evaluate(statement.operands[0]);
      break;
  }
  return false;
}

/// An expression of a statement that may stand on the host.
Value Checker::operand(const Expression& expression) {
  if (!place_.on_host) return evaluate(expression);
  const Value value = pure("code outside 'parallel'", true, *place_.block, [&] { return evaluate(expression); });
  return map_numbers(value, [&](const Numeric& number) {
    if (number.expr->axes.empty()) return number;
    throw Error(expression.where, "a value outside 'parallel' is a scalar, but this has {}",
                describe(number.expr->axes));
  });
}

void Checker::declare_temp(const Statement& statement) {
  const auto& [name, type] = statement.variables[0];
  if (!type || !type->shape)
    throw Error(name.where, "a 'temp' needs a type and a shape").help("as in 'temp {}: f32[256];'", name.text);
  if (type->shape->size() > kMaxRank) throw Error(name.where, "a tensor has at most {} dimensions", kMaxRank);
  TensorInfo tensor{.name = name.text,
                    .type = element_type(*type),
                    .role = place_.on_host ? Role::scratch : Role::on_chip,
                    .where = name.where};
  int64_t elements = 1;
  for (const Expression& size : *type->shape) {
    if (place_.on_host) {
      tensor.shape.push_back(scalar_index(operand(size), "a size"));
      check_size(tensor, tensor.shape.size() - 1, size.where);
      continue;
    }
    const int64_t extent = constant_integer(size, "the size of a 'temp' inside 'parallel'", 1);
    tensor.shape.push_back(integer(extent));
    elements *= extent;
    if (elements > kMaxOnChipElements) {
      throw Error(name.where, "'{}' has more than {} elements, so it cannot be on chip", name.text, kMaxOnChipElements)
          .help("declare it outside 'parallel', as a scratch tensor");
    }
  }
  if (!statement.operands.empty()) {
    const Value fill = operand(statement.operands[0]);
    tensor.fill =
        frozen("fill", converted(number_of(fill), tensor.type, text("'{}'", name.text), fill.where), fill.where);
    if (!tensor.fill->axes.empty())
      throw Error(fill.where, "a fill is a scalar, but this has {}", describe(tensor.fill->axes));
  }
  const Tensor made = make_tensor(std::move(tensor));
  emit(Temp{made}, statement.where);
  define(name.text, {TensorValue{made, name.text}});
  subjects_[place_.parallel].tensors.insert(name.text);
  subjects_[place_.parallel].values.insert(name.text);
}

// ---- Ranges and control

std::pair<Expr, Expr> Checker::bounds(const Expression& range) {
  const auto bound = [&](const Value& value) {
    return frozen("bound", scalar_index(value, "a range's bound"), value.where);
  };
  if (range.kind == Expression::Kind::range) {
    const Expr lo = bound(operand(range.operands[0]));
    return {lo, bound(operand(range.operands[1]))};
  }
  const Value value = operand(range);
  if (value.as<AxisValue>() == nullptr) return {integer(0), bound(value)};
  return {ref(axis_of(value)->start), ref(axis_of(value)->stop)};
}

AxisValue Checker::whole_axis(const Expression& binding) {
  const auto [lo, hi] = bounds(binding.operands[0]);
  AxisValue axis{{make_axis(binding.text, binding.where)}};
  emit(WholeAxis{axis.axes[0], lo, hi}, binding.where);
  define(binding.text, {axis});
  subjects_[place_.parallel].axes.insert(binding.text);
  return axis;
}

/// Declares a variable of a `parallel` or a `for`.
Range Checker::range(const Expression& binding) {
  const Expression* over = binding.operands.data();
  Range range;
  if (const auto* reversed = call_of(*over, "reverse")) {
    if (reversed->size() != 2) throw Error(over->where, "'reverse' is written reverse(N) or reverse(tiles(N))");
    range.reverse = true;
    over = &reversed->back();
  }
  const auto* tiles = call_of(*over, "tiles");
  if (tiles != nullptr && tiles->size() != 2 && tiles->size() != 3) {
    throw Error(over->where, "'tiles' is written tiles(N) or tiles(N, size)");
  }
  std::tie(range.lo, range.hi) = bounds(tiles != nullptr ? (*tiles)[1] : *over);
  if (tiles != nullptr) {
    if (tiles->size() == 3) range.tile = constant_integer(tiles->back(), "a tile's size", 1);
    range.axis = make_axis(binding.text, binding.where);
    define(binding.text, {AxisValue{{range.axis}, range.lo, range.tile}});
  } else {
    range.index = make_symbol(binding.text, Scalar::index, {}, false, true);
    define(binding.text, {Numeric{tilec::ref(range.index)}});
  }
  subjects_[place_.parallel].axes.insert(binding.text);
  return range;
}

void Checker::parallel(const Statement& statement) {
  if (statement.operands.size() > kMaxRank) throw Error(statement.where, "a block has at most {} variables", kMaxRank);
  Parallel parallel{statement.number};
  {
    const Excursion excursion(*this);
    open_scope();
    place_.on_host = false;
    place_.parallel = statement.number;
    subjects_[statement.number];
    for (const Expression& binding : statement.operands) {
      if (place_.scope->names.contains(binding.text))
        throw defined_twice({binding.text, binding.where}, statement.where);
      Block before;
      place_.block = &before;
      const Range level = range(binding);
      if (level.reverse)
        throw Error(binding.where, "the runs of 'parallel' have no order to reverse").help("use 'for'");
      for (const Stmt& stmt : before) {
        const auto* let = stmt.as<Let>();
        if (stmt.as<Check>() != nullptr || (let != nullptr && let->symbol->axes.empty() && let->value->op <= Op::load))
          continue;
        throw Error(stmt.where, "a range of 'parallel' can only load scalars and compute with them")
            .help("compute its bounds in an earlier block, into a 'temp'");
      }
      parallel.levels.push_back({std::move(before), level});
    }
    const size_t earlier_failures = failures_;
    run_into(parallel.body, statement.body);
    if (failures_ == earlier_failures) {
      for (const Error& error : find_bad_stores(parallel, [&](const Span& where) { step(where); })) report(error);
    }
  }
  emit(std::move(parallel), statement.where);
}

/// A `while`, or a `for` from one of its variables inwards.
void Checker::loop(const Statement& statement, size_t level) {
  const Descent descent(*this, statement.where);
  const Span& where = statement.where;
  Frame* frame = place_.frame;
  if (frame != nullptr && !place_.loop) {
    frame->loop_starts = serial_now();
    frame->loop_exits.clear();
  }
  const size_t earlier_exits = frame != nullptr ? frame->loop_exits.size() : 0;
  Block whole;
  {
    const Excursion excursion(*this);
    open_scope();
    const std::optional<Range> over =
        statement.kind == Kind::for_loop ? std::optional(range(statement.operands[level])) : std::nullopt;
    Block body;
    place_.block = &body;
    place_.loop = place_.conditions.size();
    if (!over) {
      const Value value = evaluate(statement.operands[0]);
      const Expr goes_on = condition_of(value);
      if (!goes_on->axes.empty()) {
        throw Error(value.where, "the condition of a 'while' is a scalar, but this has {}", describe(goes_on->axes))
            .help("reduce it, as in any[{}](...)", goes_on->axes[0]->name);
      }
      if (!is_true(goes_on)) emit(If{negation(goes_on), {Stmt(Break{}, where)}, {}}, where);
    }
    if (level + 1 < statement.operands.size()) {
      loop(statement, level + 1);
    } else {
      run(statement.body);
    }
    whole.push_back(over ? Stmt(For{*over, std::move(body)}, where) : Stmt(While{std::move(body)}, where));
  }
  emit_where_needed(std::move(whole), where);
  // A `return` leaves the outer loops too.
  for (size_t i = earlier_exits; frame != nullptr && place_.loop && i < frame->loop_exits.size(); ++i) {
    emit(If{tilec::ref(frame->loop_exits[i]), {Stmt(Break{}, where)}, {}}, where);
  }
}

bool Checker::conditional(const Statement& statement) {
  const Expr condition = condition_of(operand(statement.operands[0]));
  if (condition->op == Op::constant) return run(is_true(condition) ? statement.body : statement.otherwise);
  // Returned values are selected after the `if`, so they must not be declared inside a branch.
  const auto is_return = [](const Statement& inner) { return inner.kind == Kind::return_value; };
  const bool selects = place_.frame != nullptr && !place_.loop &&
                       (any_statement(statement.body, is_return) || any_statement(statement.otherwise, is_return));
  if (condition->axes.empty() && !selects) {
    If branch{condition};
    const bool then_leaves = run_into(branch.then, statement.body);
    const bool otherwise_leaves = run_into(branch.otherwise, statement.otherwise);
    emit(std::move(branch), statement.where);
    return then_leaves && otherwise_leaves;
  }
  const Expr holds = frozen("condition", condition, statement.where);
  const auto masked = [&](const Expr& mask, const std::vector<Statement>& statements) {
    const Excursion excursion(*this);
    assume(mask, statement.where);
    return run(statements);
  };
  const bool then_leaves = masked(holds, statement.body);
  return masked(negation(holds), statement.otherwise) && then_leaves;
}

void Checker::require(const Statement& statement) {
  const Value value = written_out(statement.operands[0], "a 'require'");
  const Expr holds = condition_of(value);
  refuse_extra_axes(holds, {}, "a 'require'", value.where);
  if (is_true(holds)) return;
  // Under a branch on the sizes, even `require false;` may never be reached.
  if (is_false(holds) && place_.block == &kernel_.body) {
    throw Error(value.where, "'require {}' does not hold for these compile-time parameters", statement.text)
        .help("set them with -D NAME=VALUE");
  }
  Check check{holds, {}, text("'require {}' does not hold", statement.text)};
  std::set<Symbol> seen;
  each_node(holds, [&](const Expr& part) {
    if (part->op != Op::ref || !seen.insert(part->symbol()).second) return;
    check.message += text("{} {} = {{}}", check.shown.empty() ? ":" : ",", part->symbol()->name);
    check.shown.push_back(part);
  });
  emit(std::move(check), statement.where);
}

}  // namespace tilec::front
