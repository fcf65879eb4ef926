#include "emit/expression.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "emit/spelling.h"

namespace tilec {
namespace {

bool is_narrow(Scalar type) { return widened(type) != type; }
bool is_constant(const Expr& expr) { return expr->op == Op::constant; }

/// Whether C++'s `+`, `-` and `*` mean the same. Sums and products of indices never overflow.
bool cannot_overflow(const Expr& expr) {
  return expr->precise || expr->type == Scalar::index || !is_signed(expr->type);
}

/// The n of a constant 2^n.
std::optional<int> exponent_of(const Expr& expr) {
  const int64_t value = integer_value(expr).value_or(0);
  if (value <= 0 || (value & (value - 1)) != 0) return std::nullopt;
  return std::ilogb(static_cast<double>(value));
}

/// Division by such a constant is an exact multiplication.
bool is_float_power_of_two(const Expr& expr) {
  int exponent = 0;
  return is_constant(expr) && std::fabs(std::frexp(expr->number().f, &exponent)) == 0.5 && std::abs(exponent) < 100;
}

bool is_negative_constant(const Expr& expr) {
  if (!is_constant(expr) || !is_signed(expr->type)) return false;
  return is_float(expr->type) ? expr->number().f < 0 : expr->number().i < 0 && expr->number().i != lowest(expr->type).i;
}

std::string_view without_template_arguments(std::string_view name) { return name.substr(0, name.find('<')); }

}  // namespace

bool is_packed(Scalar type) { return type != Scalar::boolean && bytes_of(type) < 4; }

bool brings_function(const Expr& expr) {
  if (expr->op != Op::primitive) return expr->op == Op::native;
  return !expr->primitive().definition.empty() && expr->primitive().name != "printf";
}

std::string ExprPrinter::typed(const Expr& expr) { return print(expr).text; }
std::string ExprPrinter::loose(const Expr& expr) { return print_loosely(expr).text; }

std::string ExprPrinter::assignment(const Expr& target, const Expr& value) {
  if (target->op == Op::element && bits_of(target->type) == 4)
    return text("pack_nibble({}, {}, {})", names_->of(target->symbol()), loose(target->args[0]), typed(value));
  const std::optional<Infix> parts = value->type == Scalar::boolean ? std::nullopt : as_infix(value);
  if (parts && same(parts->left, target)) return text("{} {}= {}", place(target), parts->sign, loose(parts->right));
  return text("{} = {}", place(target), loose(value));
}

std::string ExprPrinter::place(const Expr& target) {
  const std::string& name = names_->of(target->symbol());
  return target->op == Op::ref ? name : text("{}[{}]", name, loose(target->args[0]));
}

void ExprPrinter::define_function(const Expr& expr) {
  if (expr->op == Op::primitive) {
    const auto& [name, definition] = expr->primitive();
    if (!defined_.insert(definition).second) return;
    names_->fresh(std::string(without_template_arguments(name)));
    definitions_.push_back(definition.ends_with('\n') ? definition : definition + '\n');
  } else {
    const std::string signature = native_signature(expr);
    if (signature.empty() || native_names_.contains(signature)) return;
    const std::string name = native_names_[signature] = names_->fresh(expr->native().name + "_native");
    definitions_.push_back(text("DEVICE {} {}{}", type_name(expr->type), name, signature));
  }
}

/// All that follows the name in the definition of a function with `@cuda` or `@hip` text; empty if it has none here.
std::string ExprPrinter::native_signature(const Expr& expr) const {
  const Native& function = expr->native();
  const std::string& body = platform_ == Platform::amd ? function.hip : function.cuda;
  if (platform_ == Platform::host || body.empty()) return {};
  std::vector<std::string> parameters;
  for (size_t i = 1; i < expr->args.size(); ++i) {
    parameters.push_back(text("{} {}", type_name(expr->args[i]->type), function.parameters.at(i - 1)));
  }
  return text("({}) {{ return {}({}); }}\n", join(parameters), type_name(expr->type), body);
}

bool ExprPrinter::is_precise(const Expr& expr) const {
  return expr->precise || options_.precise || expr->type == Scalar::f64 || platform_ == Platform::host;
}

ExprPrinter::Code ExprPrinter::print(const Expr& expr) {
  if (expr->op == Op::add && expr->args[1]->op == Op::erf && !is_precise(expr->args[1]) && same(expr->args[0], real(1)))
    return call("fast_one_plus_erf", expr->args[1]->args);
  if (const std::optional<Infix> parts = as_infix(expr)) return infix(*parts);
  const std::vector<Expr>& args = expr->args;
  switch (expr->op) {
    case Op::constant: return literal(expr->type, expr->number());
    case Op::ref: return {names_->of(expr->symbol())};
    case Op::element:
      if (!is_packed(expr->type)) return {place(expr)};
      return {text("unpack{}({}, {})", bits_of(expr->type) == 4 ? "_nibble" : "", names_->of(expr->symbol()),
                   loose(args[0]))};
    case Op::address: return pointer(expr);
    case Op::primitive: return primitive_call(expr);
    case Op::native: {
      const auto found = native_names_.find(native_signature(expr));
      return found == native_names_.end() ? print(args[0]) : call(found->second, {args.begin() + 1, args.end()});
    }
    case Op::cast: return conversion(expr->type, args[0]);
    case Op::bitcast: return reinterpretation(expr->type, args[0]);
    case Op::select: return conditional(expr);
    case Op::bit_not: return prefix(expr->type == Scalar::boolean ? '!' : '~', args[0]);
    case Op::isnan: return call("is_nan", args);
    case Op::random_bits: return call("random_bits", args);
    case Op::axis_index:
    case Op::load:
    case Op::reindex:
    case Op::dot:
    case Op::argsort: throw InternalError("{} is not in the threads form", to_string(expr));
    default: return is_float(expr->type) ? float_function(expr) : integer_function(expr);
  }
}

ExprPrinter::Code ExprPrinter::print_loosely(const Expr& expr) {
  if (!is_constant(expr)) return print(expr);
  const int64_t value = integer_value(expr).value_or(std::numeric_limits<int64_t>::max());
  const int64_t limit = highest(Scalar::i32).i;
  const bool fits_int = is_integer(expr->type) && value <= limit && value >= (is_signed(expr->type) ? -limit : 0);
  return fits_int ? literal(Scalar::i32, expr->number()) : print(expr);
}

ExprPrinter::Code ExprPrinter::literal(Scalar type, Number value) {
  if (type == Scalar::boolean) return {value.i != 0 ? "true" : "false"};
  if (is_float(type)) return float_literal(type, value.f);
  if (is_narrow(type)) return {text("{}({})", type_name(type), value.i)};
  const std::string_view length = bits_of(type) == 64 ? "ll" : "";
  if (!is_signed(type)) return {text("{}u{}", static_cast<uint64_t>(value.i), length)};
  if (value.i == lowest(type).i) return {text("{}{} - 1", value.i + 1, length), Level::sum};
  return {std::to_string(value.i).append(length), value.i < 0 ? Level::unary : Level::postfix};
}

ExprPrinter::Code ExprPrinter::float_literal(Scalar type, double value) {
  const uint64_t bits = to_bits(type, {.f = value});
  const auto by_bits = [&] { return Code{text("bitcast<{}>(u{}({:#x}))", type_name(type), 8 * bytes_of(type), bits)}; };
  if (is_narrow(type)) {
    if (bits == 0) return {text("{}()", type_name(type))};
    if (!std::isfinite(value) || type == Scalar::tf32) return by_bits();
    return {text("{}({})", type_name(type), float_literal(Scalar::f32, value).text)};
  }
  const Level level = std::signbit(value) ? Level::unary : Level::postfix;
  if (std::isinf(value) && type == Scalar::f32) return {value < 0 ? "-infinity()" : "infinity()", level};
  if (type == Scalar::f32 && bits == to_bits(type, {.f = std::nan("")})) return {"not_a_number()"};
  if (!std::isfinite(value)) return by_bits();
  std::string digits = type == Scalar::f32 ? text("{}", static_cast<float>(value)) : text("{}", value);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return {type == Scalar::f32 ? digits + 'f' : digits, level};
}

/// The operator of C++ that does the job, if there is one.
std::optional<ExprPrinter::Infix> ExprPrinter::as_infix(const Expr& expr) const {
  if (expr->op < Op::add || expr->op > Op::le) return std::nullopt;
  const Expr& a = expr->args[0];
  const Expr& b = expr->args[1];
  const auto comparison = [&](std::string_view sign, std::string_view mirrored) {
    return is_constant(a) ? Infix{mirrored, Level::comparison, b, a} : Infix{sign, Level::comparison, a, b};
  };
  const bool logical = a->type == Scalar::boolean;
  const bool plain = is_float(a->type) || cannot_overflow(expr);
  switch (expr->op) {
    case Op::eq: return comparison("==", "==");
    case Op::ne: return comparison("!=", "!=");
    case Op::lt: return comparison("<", ">");
    case Op::le: return comparison("<=", ">=");
    case Op::bit_and: return logical ? Infix{"&&", Level::logical_and, a, b} : Infix{"&", Level::bit_and, a, b};
    case Op::bit_or: return logical ? Infix{"||", Level::logical_or, a, b} : Infix{"|", Level::bit_or, a, b};
    case Op::bit_xor: return logical ? comparison("!=", "!=") : Infix{"^", Level::bit_xor, a, b};
    case Op::add:
      if (!plain) return std::nullopt;
      return is_negative_constant(b) ? Infix{"-", Level::sum, a, make(Op::neg, {b})} : Infix{"+", Level::sum, a, b};
    case Op::sub: return plain ? std::optional(Infix{"-", Level::sum, a, b}) : std::nullopt;
    case Op::mul:
      if (!plain || (is_float(a->type) && !options_.fma)) return std::nullopt;
      return Infix{"*", Level::product, a, b};
    default: break;
  }
  if (!is_float(a->type)) return as_integer_infix(expr);
  if (expr->op == Op::div && (is_precise(expr) || is_float_power_of_two(b))) return Infix{"/", Level::product, a, b};
  return std::nullopt;
}

/// Divisions and shifts. On an integer, `precise` says that no operand is negative, zero as a divisor, or oversized.
std::optional<ExprPrinter::Infix> ExprPrinter::as_integer_infix(const Expr& expr) {
  const Expr& a = expr->args[0];
  const Expr& b = expr->args[1];
  const bool is_unsigned = !is_signed(expr->type);
  const int64_t right = integer_value(b).value_or(-1);
  if (expr->op == Op::div || expr->op == Op::mod) {
    const bool divides = expr->op == Op::div;
    if (expr->precise || (is_unsigned && right > 0)) return Infix{divides ? "/" : "%", Level::product, a, b};
    if (const std::optional<int> exponent = exponent_of(b)) {
      return divides ? Infix{">>", Level::shift, a, integer(*exponent)} : Infix{"&", Level::bit_and, a, b - 1};
    }
  }
  const bool in_range = right >= 0 && right < bits_of(expr->type);
  if (expr->op == Op::shr && (expr->precise || in_range)) return Infix{">>", Level::shift, a, b};
  if (expr->op == Op::shl && (expr->precise || (in_range && is_unsigned))) return Infix{"<<", Level::shift, a, b};
  return std::nullopt;
}

ExprPrinter::Code ExprPrinter::infix(const Infix& parts) {
  const Level level = parts.level;
  const bool is_bitwise = level >= Level::bit_or && level <= Level::bit_and;
  // Besides what precedence needs, the parentheses that compilers and readers ask for.
  std::string code;
  const auto spell = [&](const Code& operand, bool is_left) {
    const bool chains = operand.level == level && level != Level::comparison && (is_left || level < Level::bit_or);
    const bool is_unclear = (level == Level::logical_or && operand.level == Level::logical_and) ||
                            ((is_bitwise || level == Level::shift) && operand.level == Level::sum) ||
                            (is_bitwise && operand.level < Level::shift) ||
                            (level == Level::comparison && operand.text.starts_with('!'));
    const bool is_bare = chains || (operand.level > level && !is_unclear);
    code.append(is_bare ? 0 : 1, '(').append(operand.text).append(is_bare ? 0 : 1, ')');
  };
  spell(level == Level::shift ? print(parts.left) : print_loosely(parts.left), true);
  code.append(1, ' ').append(parts.sign).append(1, ' ');
  spell(print_loosely(parts.right), false);
  return {std::move(code), level};
}

ExprPrinter::Code ExprPrinter::prefix(char sign, const Expr& operand) {
  return {sign + print(operand).within(Level::postfix), Level::unary};
}

ExprPrinter::Code ExprPrinter::conditional(const Expr& expr) {
  const Expr& then = expr->args[1];
  const Expr& otherwise = expr->args[2];
  const bool other_gives_type = !is_narrow(expr->type) && !(is_constant(then) && is_constant(otherwise));
  const auto branch = [&](const Expr& value) { return other_gives_type ? print_loosely(value) : print(value); };
  return {text("{} ? {} : {}", print(expr->args[0]).within(Level::logical_or), branch(then).within(Level::logical_or),
               branch(otherwise).text),
          Level::conditional};
}

ExprPrinter::Code ExprPrinter::call(std::string_view function, const std::vector<Expr>& arguments) {
  std::string code = std::string(function) + '(';
  for (const Expr& argument : arguments) code.append(&argument == arguments.data() ? "" : ", ").append(typed(argument));
  return {std::move(code) + ')'};
}

ExprPrinter::Code ExprPrinter::integer_function(const Expr& expr) {
  const std::vector<Expr>& args = expr->args;
  switch (expr->op) {
    case Op::neg: return cannot_overflow(expr) ? prefix('-', args[0]) : call("wrap_neg", args);
    case Op::abs: return is_signed(expr->type) ? call("wrap_abs", args) : print(args[0]);
    case Op::add:
    case Op::sub:
    case Op::mul: return call(text("wrap_{}", name_of(expr->op)), args);
    case Op::div: return call("floor_div", args);
    case Op::mod: return call("floor_mod", args);
    case Op::cdiv: return call(expr->precise && is_signed(expr->type) ? "cdiv" : "ceil_div", args);
    case Op::min: return call("minimum", args);
    case Op::max: return call("maximum", args);
    case Op::shl: return call("shift_left", args);
    case Op::shr: return call("shift_right", args);
    case Op::floor:
    case Op::ceil:
    case Op::round: return print(args[0]);
    default: throw InternalError("{} is not arithmetic on integers", to_string(expr));
  }
}

ExprPrinter::Code ExprPrinter::float_function(const Expr& expr) {
  const std::vector<Expr>& args = expr->args;
  const auto from_library = [&](std::string_view name, const std::vector<Expr>& arguments) {
    return call(text("{}{}", name, expr->type == Scalar::f32 ? "f" : ""), arguments);
  };
  switch (expr->op) {
    case Op::neg: return prefix('-', args[0]);
    case Op::mul: return call("unfused_mul", args);
    case Op::min:
    case Op::max:
    case Op::mod: return call(text("{}_{}", name_of(expr->op), type_name(expr->type)), args);
    case Op::cdiv: return from_library("ceil", {make(Op::div, args, true)});
    case Op::abs: return from_library("fabs", args);
    case Op::round: return from_library("rint", args);
    default: break;
  }
  const std::string fast = text("fast_{}", name_of(expr->op));
  return !is_precise(expr) && Library::of(platform_).defines(fast) ? call(fast, args)
                                                                   : from_library(name_of(expr->op), args);
}

ExprPrinter::Code ExprPrinter::conversion(Scalar to, const Expr& value) {
  const Scalar from = value->type;
  const std::string_view name = type_name(to);
  if (name == type_name(from)) return print(value);
  if (is_float(from) && is_narrow(from) && to != Scalar::f32) return conversion(to, cast(Scalar::f32, value));
  if (to == Scalar::boolean) return infix({"!=", Level::comparison, value, zero(from)});
  if (is_float(from) && is_integer(to)) {
    if (from == Scalar::f32 && to == Scalar::i32) return call("saturate_i32", {value});
    if (from == Scalar::f32 && is_narrow(to)) {
      return {text("{}(saturate_between({}, {}, {}))", name, typed(value), lowest(to).i, highest(to).i)};
    }
    return call(text("saturate<{}{}>", name, bits_of(to) == 4 ? ", 4" : ""), {value});
  }
  if (is_integer(to) && bits_of(to) == 4) return {text("from_nibble<{}>(u32({}))", name, typed(value))};
  if (!is_float(to) || !is_narrow(to) || from == Scalar::f32) return call(name, {value});

  // Narrow floats are made from an f32, and the way there must not round a second time.
  if (from == Scalar::f64) return {text("{}(sticky_f32({}))", name, typed(value))};
  const bool holds_inexact_integers = highest(to).f > 0x1p24;
  if (bits_of(from) < 32 || !holds_inexact_integers) return {text("{}(f32({}))", name, typed(value))};
  return {text("{}(sticky_f32({}({})))", name, bits_of(from) == 64 ? "sticky_f64" : "f64", typed(value))};
}

ExprPrinter::Code ExprPrinter::reinterpretation(Scalar to, const Expr& value) {
  if (bits_of(to) == 4) return {text("from_nibble<{}>(bits_of({}))", type_name(to), typed(value))};
  if (to == Scalar::boolean) return {text("bits_of({}) != 0", typed(value)), Level::comparison};
  if (!is_float(to) && !is_float(value->type)) return conversion(to, value);
  return call(text("bitcast<{}>", type_name(to)), {value});
}

ExprPrinter::Code ExprPrinter::pointer(const Expr& expr) {
  const std::string& base = expr->tensor() ? names_->of(expr->tensor()) : names_->of(expr->symbol());
  const Expr position = !expr->tensor() && bits_of(expr->symbol()->type) == 4 ? expr->args[0] / 2 : expr->args[0];
  if (integer_value(position) == 0) return {base};
  return {text("{} + {}", base, print_loosely(position).within(Level::product)), Level::sum};
}

ExprPrinter::Code ExprPrinter::primitive_call(const Expr& expr) {
  const auto& [name, definition] = expr->primitive();
  if (name == "printf") {
    std::vector<std::string> arguments{as_literal(definition)};
    for (const Expr& argument : expr->args) arguments.push_back(typed(argument));
    return {text("printf({})", join(arguments))};
  }
  if (definition.empty() && !Library::of(platform_).defines(without_template_arguments(name))) {
    throw InternalError("this target has no primitive '{}'", name);
  }
  return call(name, expr->args);
}

}  // namespace tilec
