// `let`, `var`, assignments and stores, and the local functions that may assign.
#include "front/checker.h"

namespace tilec::front {
namespace {

using Kind = Statement::Kind;

/// What stands on the left of an assignment, one by one.
std::vector<const Expression*> targets_of(const Statement& assignment) {
  const Expression& left = assignment.operands[0];
  if (left.kind != Expression::Kind::tuple) return {&left};
  std::vector<const Expression*> targets;
  for (const Expression& member : left.operands) targets.push_back(&member);
  return targets;
}

std::vector<Value> unpacked(const Value& value, size_t count) {
  std::vector<Value> members = members_of(value);
  if (members.size() != count) throw wrong_kind(value, text("a tuple of {}", count));
  return members;
}

}  // namespace

void Checker::declare(const Statement& statement) {
  const Value whole = operand(statement.operands[0]);
  const std::vector<Variable>& variables = statement.variables;
  const std::vector<Value> values = statement.unpacks ? unpacked(whole, variables.size()) : std::vector{whole};
  for (size_t i = 0; i < variables.size(); ++i) {
    const auto& [name, type] = variables[i];
    subjects_[place_.parallel].values.insert(name.text);
    if (statement.kind == Kind::var) {
      define(name.text, {declare_variable(variables[i], values[i])});
    } else {
      define(name.text, bind(name, type ? as_declared(values[i], *type, text("'{}'", name.text)) : values[i]));
    }
  }
}

Value Checker::bind(const Name& name, const Value& value) {
  if (value.as<Nothing>() != nullptr) throw wrong_kind(value, "a value");
  step_through(value);
  const Value plain = value.as<AxisValue>() != nullptr ? Value(number_of(value), value.where) : value;
  return map_numbers(plain, [&](const Numeric& number) {
    const Expr expr = settled(number);
    if (expr->op == Op::constant) return Numeric{expr};
    if (place_.on_host) refuse_extra_axes(expr, {}, "a value outside 'parallel'", value.where);
    const Symbol symbol = make_symbol(name.text, expr->type, expr->axes, false, place_.scope->unit != nullptr);
    emit(Let{symbol, expr}, name.where);
    return Numeric{ref(symbol), false, number.was_narrow};
  });
}

Axes Checker::declared_axes(const TypeSyntax& type) {
  Axes axes;
  for (const Expression& axis : *type.shape) axes = unite(axes, axes_in(evaluate(axis)));
  return axes;
}

Mutable Checker::declare_variable(const Variable& variable, const Value& value) {
  const auto& [name, type] = variable;
  const std::string quoted = text("'{}'", name.text);
  const Expr initial =
      type ? converted(number_of(value), element_type(*type), quoted, value.where) : widen(number_of(value));
  const Axes axes = type && type->shape ? declared_axes(*type) : initial->axes;
  refuse_extra_axes(initial, axes, quoted, value.where);
  const Symbol symbol = make_symbol(name.text, initial->type, axes, true, place_.scope->unit != nullptr);
  emit(Let{symbol, initial}, name.where);
  return {symbol, place_.frame != nullptr ? place_.frame->first_condition : 0, place_.conditions.size()};
}

/// A name that nothing declares is reported here, and not again where it is used.
Value Checker::assigned_name(const Expression& name) {
  try {
    return look_up(name.text, name.where);
  } catch (const GiveUp&) {
    throw;
  } catch (const Error& error) {
    define(name.text, {Broken{}});
    throw error.help("a new name needs 'let', or 'var' if it is assigned again");
  }
}

void Checker::assign(const Statement& statement) {
  const std::vector<const Expression*> written = targets_of(statement);
  std::vector<std::variant<Mutable, Access>> targets;
  std::vector<Value> before;
  for (const Expression* target : written) {
    if (target->kind == Expression::Kind::name) {
      const Value named = assigned_name(*target);
      if (named.as<Mutable>() == nullptr) {
        const Error error(target->where, "'{}' is not a 'var', so it cannot be assigned", target->text);
        throw named.as<TensorValue>() != nullptr ? error.help("store to its elements, as in {}[n] = ...", target->text)
                                                 : error.help("declare it with 'var'");
      }
      targets.emplace_back(*named.as<Mutable>());
      if (!statement.text.empty()) before.push_back(evaluate(*target));
      continue;
    }
    Access element = destination(*target);
    for (Expr& index : element.indices) index = written.size() > 1 ? frozen("index", index, target->where) : index;
    if (!statement.text.empty()) before.emplace_back(load_of(element).checked(), target->where);
    targets.emplace_back(std::move(element));
  }
  const Value whole = evaluate(statement.operands[1]);
  std::vector<Value> values =
      statement.operands[0].kind == Expression::Kind::tuple ? unpacked(whole, written.size()) : std::vector{whole};
  std::set<Symbol> assigned;
  for (size_t i = 0; i < values.size(); ++i) {
    Numeric value =
        before.empty() ? number_of(values[i]) : arithmetic(statement.text, before[i], values[i], statement.where);
    // Every value is computed before any is assigned.
    if (any_node(value.expr,
                 [&](const Expr& part) { return part->op == Op::ref && assigned.contains(part->symbol()); })) {
      value = {let("next", settled(value), statement.where)};
    }
    values[i] = {value, values.size() == 1 ? values[i].where : written[i]->where};
    if (const auto* variable = std::get_if<Mutable>(&targets[i])) assigned.insert(variable->symbol);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (const auto* element = std::get_if<Access>(&targets[i])) {
      const Expr value = stored_value(*element, values[i]);
      emit(Store{element->tensor, element->indices, value, prepare_write(*element)}, statement.where);
    } else {
      assign_variable(std::get<Mutable>(targets[i]), values[i], statement.where);
    }
  }
}

void Checker::assign_variable(const Mutable& variable, const Value& value, const Span& where) {
  const Symbol& symbol = variable.symbol;
  const std::string quoted = text("'{}'", symbol->name);
  if (is_integer(symbol->type) && is_float(number_of(value).expr->type)) {
    throw Error(value.where, "{} has type {}, but this value has type {}", quoted, name_of(symbol->type),
                name_of(settled(number_of(value))->type))
        .help("a 'var' has the type that it starts with: start it at 0.0, or cast this, as in {}(x)",
              name_of(symbol->type));
  }
  const Expr next = converted(number_of(value), symbol->type, quoted, value.where);
  if (const Axes extra = without(next->axes, symbol->axes); !extra.empty()) {
    std::vector<std::string> names;
    for (const Axis& axis : unite(symbol->axes, extra)) names.push_back(axis->name);
    throw Error(value.where, "this value has {}, which {} lacks", describe(extra), quoted)
        .help("declare it as 'var {}: {}[{}]', or reduce the value, as in sum[{}](...)", symbol->name,
              name_of(symbol->type), join(names), extra[0]->name);
  }
  // The conditions around a call do not mask the function's own variables.
  Expr mask = boolean(true);
  for (size_t i = variable.function_starts; i < place_.conditions.size(); ++i) {
    const Expr& holds = place_.conditions[i].holds;
    const Axes extra = without(holds->axes, symbol->axes);
    const bool is_older = i < variable.declared_at;
    if (!extra.empty() && !is_older) {
      throw Error(where, "the condition around this has {}, which {} lacks", describe(extra), quoted)
          .help("give it the axis where it is declared, or reduce the condition, as in any[{}](...)", extra[0]->name);
    }
    if (extra.empty() && !(is_older && holds->axes.empty())) mask = both(mask, holds);
  }
  emit(Assign{symbol, is_true(mask) ? next : select(mask, next, ref(symbol))}, where);
}

void Checker::declare_function(const Statement& statement) {
  define(statement.function->name.text, {Callable{statement.function->name.text, statement.function, place_.scope}});
  open_scope();  // so that it does not see what is declared after it
  any_statement(statement.function->body, [&](const Statement& inner) {
    if (inner.kind != Kind::assign) return false;
    for (const Expression* target : targets_of(inner)) assigned_by_functions_.insert(target->text);
    return false;
  });
}

}  // namespace tilec::front
