// Inlines calls. A `return` that is not always taken becomes a selection, and masks the rest of its function:
//
//   fn f(x) { if x < 0 { return 0; } return g(x); }   ->   x < 0 ? 0 : g(x)
#include <algorithm>

#include "front/checker.h"

namespace tilec::front {
namespace {

using Kind = Expression::Kind;

void refuse_escaping_axes(const Value& value, int64_t since, const Span& where, const char* owner) {
  if (value.as<Sequence>() != nullptr) {
    for (const Value& member : *value.as<Sequence>()->members) refuse_escaping_axes(member, since, where, owner);
  }
  if (value.as<Numeric>() == nullptr && value.as<AxisValue>() == nullptr) return;
  for (const Axis& axis : value.as<Numeric>() != nullptr ? number_of(value).expr->axes : axes_in(value)) {
    if (axis->serial < since) continue;
    throw Error(where, "the result has the axis {}, which exists only inside this {}", axis->name, owner)
        .help("declare it beforehand, with 'axis {} in ...;'", axis->name);
  }
}

Axes joined(const std::vector<Value>& axes) {
  Axes all;
  for (const Value& axis : axes) all = unite(all, axes_in(axis));
  return all;
}

}  // namespace

Value Checker::call(const Expression& expression) {
  const Expression& head = expression.operands[0];
  const bool has_axes = head.kind == Kind::index && head.operands[0].kind == Kind::name;
  const Expression& named = has_axes ? head.operands[0] : head;
  const Value callee = named.kind == Kind::name ? look_up(named.text, named.where, Wanted::function) : evaluate(named);
  if (const auto* function = callee.as<Callable>(); function != nullptr && !function->function && !has_axes) {
    if (std::optional<Value> result = special_form(function->name, expression)) return *result;
  }
  const int64_t start = serial_now();
  const Excursion excursion(*this);
  Call call{.where = expression.where};
  if (has_axes) open_scope();
  for (size_t i = 1; has_axes && i < head.operands.size(); ++i) {
    const Expression& written = head.operands[i];
    const Value axis = written.kind == Kind::binding ? Value(whole_axis(written), written.where) : evaluate(written);
    if (without(axes_in(axis), joined(call.axes)) != axes_in(axis)) {
      throw Error(written.where, "{} is named twice", describe(axis));
    }
    call.axes.push_back(axis);
  }
  call.arguments = evaluate_all(expression.operands, 1);
  Value result = apply(callee, std::move(call));
  refuse_escaping_axes(result, start, expression.where, "call");
  return result;
}

Value Checker::apply(const Value& callee, Call call) {
  if (const auto* type = callee.as<Scalar>()) {
    if (!call.axes.empty() || call.arguments.size() != 1)
      throw Error(call.where, "a cast takes one value, as in {}(x)", name_of(*type));
    return {Numeric{cast_to(*type, number_of(call.arguments[0]))}, call.where};
  }
  const auto* callable = callee.as<Callable>();
  if (callable == nullptr) throw wrong_kind(callee, "a function");
  call.name = callable->name;
  if (callable->function) return inline_call(*callable->function, callable->scope, call);
  if (std::optional<Value> result = builtin(call)) return {std::move(result->held), call.where};
  return inline_call(*library_function(call.name, call.where), file_scope(nullptr), call);
}

Value Checker::inline_call(const Function& function, const Scope* scope, const Call& call) {
  std::vector<std::string> chain{function.name.text};
  for (const Frame* frame = place_.frame; frame != nullptr; frame = frame->caller) {
    chain.push_back(frame->function->name.text);
    if (frame->function != &function) continue;
    throw Error(call.where, "'{}' calls itself: {}", function.name.text, join({chain.rbegin(), chain.rend()}, " -> "))
        .help("functions are inlined, so write a loop");
  }
  // One axis parameter takes any number of axes, as `sum` does.
  const bool joins_axes = function.axes.size() == 1 && call.axes.size() > 1;
  if ((!joins_axes && call.axes.size() != function.axes.size()) ||
      call.arguments.size() != function.parameters.size()) {
    const Error error(call.where, "'{}' takes {} and {}, but is given {} and {}", function.name.text,
                      counted(function.axes.size(), "axis", "axes"), counted(function.parameters.size(), "argument"),
                      call.axes.size(), call.arguments.size());
    throw scope->unit != nullptr ? error.note(function.name.where, "it is defined here") : error;
  }
  const Excursion excursion(*this);
  place_.scope = &scopes_.emplace_back(Scope{scope, scope->unit});
  for (size_t i = 0; i < function.axes.size(); ++i) {
    define(function.axes[i].text, joins_axes ? Value(AxisValue{joined(call.axes)}) : call.axes[i]);
  }
  try {
    Call bound{.where = call.where};
    for (size_t i = 0; i < function.parameters.size(); ++i) {
      const auto& [name, type] = function.parameters[i];
      const Value argument = type ? as_declared(call.arguments[i], *type, text("'{}'", name.text)) : call.arguments[i];
      step_through(argument);
      bound.arguments.push_back(map_numbers(argument, [&](const Numeric& number) {
        return number.expr->args.empty()
                   ? number
                   : Numeric{let(name.text, settled(number), call.where), false, number.was_narrow};
      }));
      define(name.text, bound.arguments.back());
    }
    const bool is_native = !function.cuda.empty() || !function.hip.empty();
    return {(is_native ? native_call(function, bound) : run_function(function, bound)).held, call.where};
  } catch (const GiveUp&) {
    throw;
  } catch (const Error& error) {
    constexpr size_t kNotedCalls = 5;
    if (chain.size() > kNotedCalls) throw;
    if (scope->unit != nullptr) throw error.note(call.where, "in this call of '{}'", function.name.text);
    throw scope->parent == nullptr ? error.note({}, "inside the standard library's '{}'", function.name.text) : error;
  }
}

Value Checker::run_function(const Function& function, const Call& call) {
  Frame frame{&function, place_.frame, place_.block, place_.conditions.size()};
  const Excursion excursion(*this);
  place_.frame = &frame;
  place_.loop.reset();
  if (!run(function.body)) {
    const bool returns_value =
        !function.results.empty() || (!frame.returns.empty() && frame.returns[0].second.as<Nothing>() == nullptr);
    if (returns_value) {
      throw Error(function.name.where, "'{}' can reach its end without returning a value", function.name.text)
          .help("end it with a 'return'");
    }
    frame.returns.emplace_back(boolean(true), Value({}, call.where));
  }
  Value result = frame.returns.back().second;
  for (auto taken = frame.returns.rbegin() + 1; taken != frame.returns.rend(); ++taken) {
    result =
        map_numbers(either_value(taken->first, taken->second, result, taken->second.where), [&](const Numeric& number) {
          return number.is_literal ? number
                                   : Numeric{shared("result", number.expr, call.where), false, number.was_narrow};
        });
  }
  return result;
}

void Checker::leave_function(const Value& returned, const Span& where) {
  Frame& frame = *place_.frame;
  Value value = returned;
  const std::vector<TypeSyntax>& types = frame.function->results;
  if (!types.empty()) {
    std::vector<Value> members = members_of(value);
    if (members.size() != types.size()) throw wrong_kind(value, counted(types.size(), "result"));
    for (size_t i = 0; i < types.size(); ++i) members[i] = as_declared(members[i], types[i], "the result");
    value = types.size() == 1 ? members[0] : tuple_of(std::move(members), value.where);
  }
  if (const auto* function = value.as<Callable>();
      function != nullptr && function->function && function->scope->parent != nullptr) {
    throw Error(where, "a local function cannot be returned")
        .help("define '{}' at the top of the file", function->name);
  }
  Expr taken = all_of(place_.conditions, frame.first_condition);
  if (place_.loop) {
    if (place_.conditions.size() > *place_.loop) {
      throw Error(where, "a 'return' inside a loop cannot stand under a condition with axes")
          .help("assign the result to a 'var', and return it after the loop");
    }
    // The result leaves the loops in variables that are declared before them.
    const auto carry = [&](const Expr& carried) {
      const Symbol variable = make_symbol("returned", carried->type, carried->axes, true);
      frame.block->emplace_back(Let{variable, zero(carried->type)}, where);
      emit(Assign{variable, carried}, where);
      return variable;
    };
    std::vector<Value> members = members_of(value);
    for (Value& member : members) {
      if (member.as<Nothing>() != nullptr) continue;
      refuse_escaping_axes(member, frame.loop_starts, where, "loop");
      member.held = Numeric{tilec::ref(carry(settled(number_of(member))))};
    }
    value = members.size() == 1 ? members[0] : tuple_of(std::move(members), value.where);
    frame.loop_exits.push_back(carry(boolean(true)));
    emit(Break{}, where);
    taken = both(taken, tilec::ref(frame.loop_exits.back()));
  } else if (!is_true(taken)) {
    taken = frozen("returns", taken, where);
    value = map_numbers(value, [&](const Numeric& number) {
      return reads_variable(number.expr) ? Numeric{let("result", settled(number), where)} : number;
    });
  }
  frame.returns.emplace_back(taken, value);
}

Value Checker::native_call(const Function& function, const Call& call) {
  const auto is_scalar = [](const std::optional<TypeSyntax>& type) { return type && !type->shape; };
  Native text{function.name.text, function.cuda, function.hip};
  std::vector<Expr> arguments;
  for (size_t i = 0; i < function.parameters.size() && is_scalar(function.parameters[i].type); ++i) {
    text.parameters.push_back(function.parameters[i].name.text);
    arguments.push_back(number_of(call.arguments[i]).expr);
  }
  if (arguments.size() < call.arguments.size() || !function.axes.empty() || function.results.size() != 1 ||
      !is_scalar(function.results[0])) {
    throw Error(function.name.where,
                "a function with @cuda or @hip needs an element type on each parameter and on its result")
        .help("as in 'fn {}(x: f32) -> f32'", function.name.text);
  }
  // The body sees one element, as the target's text does.
  Substitution elements;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i]->axes.empty()) continue;
    const Symbol element = make_symbol(text.parameters[i], arguments[i]->type);
    elements[element] = arguments[i];
    define(element->name, {Numeric{ref(element)}});
  }
  Block checks;
  const Value result =
      pure("a function with @cuda or @hip", false, checks, [&] { return run_function(function, call); });
  const Expr portable = substitute(number_of(result).expr, elements);
  for (const Stmt& stmt : checks) {
    const Expr holds = substitute(stmt.as<Check>()->condition, elements);
    append_checks(*place_.block, all_of(place_.conditions), {holds->axes, {{holds, stmt.as<Check>()->message}}},
                  stmt.where);
  }
  // On constants it is a constant, as any function is.
  const bool folds = !arguments.empty() && std::all_of(arguments.begin(), arguments.end(),
                                                       [](const Expr& x) { return x->op == Op::constant; });
  return {Numeric{folds ? portable : native(std::move(text), portable, arguments)}, call.where};
}

/// A value that is given where a type is written.
Value Checker::as_declared(const Value& value, const TypeSyntax& type, const std::string& name) {
  const Scalar element = element_type(type);
  if (const auto* given = value.as<TensorValue>(); given != nullptr && type.shape) {
    const Tensor& tensor = given->tensor;
    if (!tensor || (tensor->type == element && tensor->shape.size() == type.shape->size())) return value;
    throw Error(value.where, "{} is a tensor of {} with {}, but '{}' is one of {} with {}", name, name_of(element),
                counted(type.shape->size(), "dimension"), tensor->name, name_of(tensor->type), tensor->shape.size());
  }
  Expr result = converted(number_of(value), element, name, value.where);
  if (type.shape) {
    const Axes axes = declared_axes(type);
    refuse_extra_axes(result, axes, name, value.where);
    if (result->axes != axes) result = let("broadcast", result, value.where, axes);
  }
  return {Numeric{result}, value.where};
}

Combiner Checker::combiner(const Value& function, const std::vector<Expr>& values, const Span& where) {
  Combiner combiner;
  Call call{.where = where};
  for (std::vector<Symbol>* side : {&combiner.left, &combiner.right}) {
    for (const Expr& value : values) {
      side->push_back(make_symbol(side == &combiner.left ? "left" : "right", value->type));
      call.arguments.emplace_back(Numeric{tilec::ref(side->back())}, where);
    }
  }
  Block body;
  const Value result = pure("a combiner", true, body, [&] { return apply(function, call); });
  if (members_of(result).size() != values.size()) {
    throw Error(function.where, "this combines {}, but returns {}", counted(values.size(), "value"), describe(result));
  }
  // What it reads from around it is fixed when the fold starts.
  Substitution snapshots;
  const auto closed = [&](const Expr& expr, const Span& at) {
    if (!expr->axes.empty()) {
      throw Error(at, "a combiner works on scalars, but this has {}", describe(expr->axes))
          .help("pass it in as a member of the tuple");
    }
    each_node(expr, [&](const Expr& part) {
      if (part->op != Op::ref || !part->symbol()->is_mutable || snapshots.contains(part->symbol())) return;
      snapshots[part->symbol()] = let(part->symbol()->name, part, where);
    });
    return substitute(expr, snapshots);
  };
  const int64_t start = combiner.left[0]->serial;
  for (const Stmt& stmt : body) {
    if (const auto* let = stmt.as<Let>()) {
      combiner.lets.push_back({let->symbol, closed(let->value, stmt.where)});
      continue;
    }
    const Check& check = *stmt.as<Check>();
    if (any_node(check.condition,
                 [&](const Expr& part) { return part->op == Op::ref && part->symbol()->serial >= start; })) {
      throw Error(stmt.where, "a combiner cannot fail, but this one may: {}", check.message)
          .help("divide integers only by values from outside it, and follow an index with '?\?'");
    }
    append_checks(*place_.block, all_of(place_.conditions), {check.axes, {{check.condition, check.message}}},
                  stmt.where);
  }
  for (const Value& member : members_of(result)) {
    const Scalar type = values[combiner.results.size()]->type;
    combiner.results.push_back(
        closed(converted(number_of(member), type, "what is combined", function.where), function.where));
  }
  return combiner;
}

}  // namespace tilec::front
