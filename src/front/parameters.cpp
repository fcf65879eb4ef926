// A kernel's compile-time parameters: what gives each its value, and their spelling for the tuner.
#include <algorithm>

#include "front/checker.h"

namespace tilec::front {
namespace {

/// What a compile-time parameter can be. Empty for anything else.
std::string kind_of(const Value& value) {
  if (value.as<Scalar>() != nullptr) return "an element type";
  if (value.as<Callable>() != nullptr) return "a function";
  if (value.as<EncodingValue>() != nullptr) return "an encoding";
  if (value.as<Numeric>() == nullptr) return "";
  const Scalar type = value.as<Numeric>()->expr->type;
  return is_float(type) ? "a float" : is_integer(type) ? "an integer" : "true or false";
}

std::string spelling(const Value& value) {
  if (const auto* type = value.as<Scalar>()) return std::string(name_of(*type));
  if (const auto* function = value.as<Callable>()) return function->name;
  if (const auto* encoding = value.as<EncodingValue>()) {
    std::vector<std::string> arguments;
    for (const Value& argument : *encoding->arguments) arguments.push_back(spelling(argument));
    return encoding->syntax->name.text + (arguments.empty() ? "" : "<" + join(arguments) + ">");
  }
  const Expr constant = number_of(value).expr;
  const Number number = evaluate(constant, {});
  if (constant->type == Scalar::boolean) return number.i != 0 ? "true" : "false";
  if (!is_float(constant->type)) return std::to_string(number.i);
  std::string digits = text("{}", number.f);
  if (digits.find_first_of(".n") == std::string::npos) digits.insert(std::min(digits.find('e'), digits.size()), ".0");
  return digits;
}

}  // namespace

void Checker::bind_parameters(const std::map<std::string, int64_t>& sizes) {
  place_.scope = file_scope(&module_.units.front());
  for (const ParameterSyntax& parameter : syntax_.parameters)
    define(parameter.name.text, parameter_value(parameter, sizes));
}

Value Checker::like_default(const ParameterSyntax& parameter, const Value& fallback, const Value& given) {
  const std::string kind = kind_of(fallback);
  if (kind.empty()) throw wrong_kind(fallback, "a type, a number, a function or an encoding");
  if (kind == "a float" && kind_of(given) == "an integer") {
    return {Numeric{cast_to(Scalar::f64, number_of(given)), true}, given.where};
  }
  if (kind == kind_of(given)) return given;
  throw wrong_kind(given, kind)
      .note(parameter.name.where, "'{}' is of the same kind as its default", parameter.name.text);
}

Value Checker::parameter_value(const ParameterSyntax& parameter, const std::map<std::string, int64_t>& sizes) {
  const std::string& name = parameter.name.text;
  const Value fallback = constant_value(parameter.values[0], "a compile-time parameter");
  const auto value_of = [&](const Expression& written) {
    return like_default(parameter, fallback, constant_value(written, "a compile-time parameter"));
  };
  std::vector<Value> choices;
  for (const Expression& choice : parameter.values) choices.push_back(value_of(choice));
  if (const auto defined = instance_.defines.find(name); defined != instance_.defines.end()) {
    return value_of(parse_defined_value(name, defined->second));
  }
  if (const auto pin = pins_.find(name); pin != pins_.end() && parameter.is_tunable) {
    Value pinned = value_of(pin->second.value);
    if (std::any_of(choices.begin(), choices.end(), [&](const Value& choice) { return same_value(choice, pinned); }))
      return pinned;
    throw Error(pinned.where, "this is not one of the values of '{}'", name)
        .note(parameter.name.where, "they are listed here");
  }
  if (sizes.contains(name) && kind_of(fallback) == "an integer") return {literal(sizes.at(name))};
  for (const SlotSyntax& slot : syntax_.slots) {
    const auto given = instance_.tensors.find(slot.name.text);
    if (slot.is_output || slot.type.element.text != name || given == instance_.tensors.end() || !given->second.type)
      continue;
    // A 4-bit tensor arrives as bytes.
    const Scalar type = *given->second.type;
    const bool is_packed = bits_of(type_of(fallback)) == 4 && type == Scalar::u8;
    return is_packed ? fallback : Value(type);
  }
  return fallback;
}

Kernel Checker::pinning_conditions() {
  for (const ScheduleSyntax* schedule : module_.by_name.at(kernel_.name).schedules)
    kernel_.schedules.push_back({schedule->target, schedule_condition(*schedule)});
  kernel_.cores = make_symbol("cores", Scalar::index);
  return std::move(kernel_);
}

std::vector<FixedParameter> Checker::fixed_parameters() {
  std::vector<FixedParameter> parameters;
  for (const ParameterSyntax& parameter : syntax_.parameters) {
    const Value value = look_up(parameter.name.text, parameter.name.where);
    const auto* number = value.as<Numeric>();
    FixedParameter& fixed = parameters.emplace_back(FixedParameter{
        parameter.name.text, spelling(value), {}, value.as<Scalar>() || (number && !is_float(number->expr->type))});
    if (!parameter.is_tunable || instance_.defines.contains(fixed.name)) continue;
    for (const Expression& choice : parameter.values)
      fixed.choices.push_back(spelling(like_default(parameter, value, constant_value(choice, "a parameter"))));
  }
  return parameters;
}

}  // namespace tilec::front
