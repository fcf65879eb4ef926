// The generator's loads and elementwise expressions.
#include <algorithm>
#include <cmath>

#include "random/generator.h"

namespace tilec::test {

using enum Scalar;

Term Generator::limited(const Term& value, double bound) {
  if (value.bound <= bound) return value;
  const std::string_view type = name_of(value.type);
  if (is_float(value.type)) return {text("{}(i32({}) % 7 - 3)", type, value.code), value.type, 3};
  // This conversion rounds, but in one way only.
  if (chance(15)) return {text("{}(i64(f32({})) % 4)", type, value.code), value.type, 3};
  if (is_signed(value.type)) return {text("{}({} % 7 - 3)", type, value.code), value.type, 3};
  return {text("{}({} % 4)", type, value.code), value.type, 3};
}

Term Generator::converted(Scalar type, Term value) {
  if (value.type == type) return value;
  const bool is_narrow = widened(type) != type;
  if (is_float(type)) value = limited(value, is_narrow ? 4096 : exact_limit);
  const bool is_unsigned = !is_signed(value.type) || is_float(value.type);  // a float saturates
  double bound = value.bound;
  if (is_float(type)) {
    if (is_narrow && bound > 4) bound *= 1.5;  // it may round up
  } else if ((!is_signed(type) && !is_unsigned) || bound >= std::ldexp(1, bits_of(type) - 1)) {
    bound = std::ldexp(1, bits_of(type));
  }
  return {text("{}({})", type_name(type), value.code), type, bound};
}

Term Generator::term(Scalar type, const Indices& axes, int depth) {
  if (depth <= 0) return limited(leaf(type, axes), exact_limit);
  if (widened(type) != type) return converted(type, term(widened(type), axes, depth));
  const auto any = [&]() -> Term {
    if (axes.size() <= 3 && chance(favours_products_ && axes.size() >= 2 ? 35 : 4)) return product(axes, depth - 1);
    switch (below(12)) {
      case 0: return term(chance(10) ? f4e2m1 : any_type(), axes, depth - 1);
      case 1: return unary(type, axes, depth - 1);
      case 2: {
        const std::string test = condition(axes, depth - 1);
        const Term a = term(type, axes, depth - 1);
        const Term b = term(type, axes, depth - 2);
        return {text("({} ? {} : {})", test, a.code, b.code), type, std::max(a.bound, b.bound)};
      }
      case 3:
      case 4: return axes.size() <= 2 ? reduction(axes, depth - 1) : leaf(type, axes);
      case 5:
      case 6: return rearrangement(axes, depth - 1);
      default: return arithmetic(type, axes, depth - 1);
    }
  };
  return limited(converted(type, any()), exact_limit);
}

Term Generator::full_term(Scalar type, const Indices& axes, int depth) {
  const Term whole = load(type, axes);
  if (depth <= 0) return whole;
  const Term more = limited(term(type, axes, depth - 1), 1024);
  return {text("({} + {})", whole.code, more.code), type, whole.bound + more.bound};
}

Term Generator::leaf(Scalar type, const Indices& axes) {
  std::vector<Term> usable;
  for (const Named& value : scope_.values) {
    if ((value.axes - axes).empty()) usable.push_back(value.term);
  }
  if (!usable.empty() && chance(45)) return converted(type, one_of(usable));
  if (!readable_.empty() && chance(50)) return converted(type, reload(axes));
  const Indices numbers = axes + those(scope_.ranges, std::not_fn(&Index::is_axis));
  if (!numbers.empty() && chance(12)) {
    const Index index = one_of(numbers);
    if (chance(15)) return converted(type, {text("random_bits(7, {})", index.name), u32, unbounded});
    if (chance(5)) return converted(type, {text("floor(8 * random(3, {}))", index.name), f32, 8});
    if (chance(10)) {
      const std::string entry =
          chance(50) ? text("TABLE[{} % 5]", index.name) : text("(TABLE[{} - 1] ?? 1)", index.name);
      return {text("{}({})", name_of(type), entry), type, 3};
    }
    const char* member = index.has_fixed_runs() ? one_of({"", "", "", ".start", ".stop", ".size"}) : "";
    if (index.kind == Index::Kind::sized && chance(15)) member = ".index";
    return converted(type, {index.name + member, Scalar::index, static_cast<double>(index.size.value)});
  }
  if (chance(4)) return converted(type, host_scalar(chance(75) ? wide_type() : one_of({bf16, f16, i8, u16})));
  if (chance(has_parameters_ ? 10 : 5)) return constant(type);
  const Scalar stored = chance(60) ? type : chance(10) ? one_of({Scalar::boolean, f8e8m0, f4e2m1}) : any_type();
  const Indices own = chance(70) ? axes : some_of(axes, 50);
  if (is_integer(stored) && bits_of(stored) > 4 && chance(10)) return converted(type, load_large(stored, own));
  return converted(type, load(stored, own));
}

/// Integers from the highest or the lowest eighth of their type's range.
Term Generator::load_large(Scalar type, const Indices& axes) {
  const std::string code = load(type, axes).code;
  ProgramTensor& tensor = program_.tensors.back();
  const int64_t eighth = int64_t{1} << (bits_of(type) - 3);
  tensor.lo = !is_signed(type) ? -eighth : chance(50) ? 3 * eighth - 1 : -4 * eighth;
  tensor.hi = tensor.lo + eighth;
  return {code, type, std::ldexp(1, bits_of(type))};
}

Term Generator::host_scalar(Scalar type) {
  const ProgramScalar& scalar = program_.scalars.emplace_back(
      ProgramScalar{fresh("s"), type, below(type == Scalar::boolean ? 2 : 4), chance(30)});
  return {scalar.name, scalar.type, 3};
}

Term Generator::load(Scalar type, const Indices& axes) {
  Indices indices =
      some_of(those(scope_.ranges, std::not_fn(&Index::is_axis)), 60) + (chance(60) ? axes : shuffled(axes));
  if (bits_of(type) == 4 && indices.empty()) return converted(type, load(widened(type), axes));
  std::vector<Size> shape;
  std::vector<std::string> positions;
  bool may_miss = false;
  for (const Index& index : indices) {
    Size size = index.size;
    std::string position = index.name;
    switch (below(favours_products_ ? 60 : 30)) {
      case 0:
        position = text("{} + {}", index.name, one_of({-8, -1, 1, 3, 16}));
        may_miss = true;
        break;
      case 1: position = text("{} - 1 - {}", size.name, index.name); break;
      case 2: {
        const int group = one_of({2, 3, 16});
        position = text("{} / {}", index.name, group);
        if (chance(50)) size = {text("cdiv({}, {})", size.name, group), (size.value + group - 1) / group};
        break;
      }
      case 3:
        position = text("{} * 2", index.name);
        may_miss = true;
        break;
      case 4: {
        const bool strays = chance(30);
        ProgramTensor& ids = add_tensor(Role::input, one_of({i32, i64}), {size});
        size = {"11", 11};
        ids.lo = strays ? -2 : 0;
        ids.hi = strays ? 13 : 11;
        position = text("{}[{}]", ids.name, index.name);
        may_miss |= strays;
        break;
      }
      default: break;
    }
    shape.push_back(size);
    positions.push_back(position);
  }
  double elements = 1;
  for (const Index& index : scope_.ranges + axes) elements *= static_cast<double>(index.size.value);
  loaded_ += elements;
  ProgramTensor& tensor = add_tensor(Role::input, type, shape);
  pin_tensor(tensor.name, favours_products_ && bits_of(type) <= 16 && axes.size() > 1 ? 6 : 0);
  if (type == f8e8m0) tensor.lo = 1;
  std::string code = text("{}[{}]", tensor.name, join(positions));
  if (may_miss) code = text("({} ?? {}({}))", code, name_of(type), type == f8e8m0 ? 1 : below(2));
  if (may_miss && positions.size() == 1 && chance(40))
    code = text("fetch({}, {}, {})", name_of(type), tensor.name, positions[0]);
  if (type == f4e2m1) code = text("f4e2m1(2 * {})", code);  // it has halves
  return {code, type, bits_of(type) == 4 ? 15.0 : 4.0};
}

/// Reads what an earlier block wrote.
Term Generator::reload(const Indices& axes) {
  const Stored stored = one_of(readable_);
  Indices unused = shuffled(axes + those(scope_.ranges, std::not_fn(&Index::is_axis)));
  std::vector<std::string> positions;
  for (const Size& size : stored.tensor.shape) {
    const Indices alike = those(unused, [&](const Index& index) { return index.size.name == size.name; });
    const Indices& candidates = alike.empty() ? unused : alike;
    positions.push_back(candidates.empty() ? "0" : candidates[0].name);
    if (!candidates.empty()) unused = unused - Indices{candidates[0]};
  }
  const Scalar type = stored.tensor.type;
  return {text("({}[{}] ?? {}(1))", stored.tensor.name, join(positions), name_of(type)), type, stored.bound + 1};
}

Term Generator::arithmetic(Scalar type, const Indices& axes, int depth) {
  const Term a = term(type, axes, depth);
  const Term b = term(type, chance(70) ? axes : some_of(axes, 50), depth - below(2));
  const auto infix = [&](const char* op, const Term& left, const Term& right, double bound) {
    return Term{text("({} {} {})", left.code, op, right.code), type, bound};
  };
  const auto small = [&] { return Term{text("({} % 5 + 1)", b.code), type, 5}; };
  const double wrapped = is_signed(type) ? a.bound + b.bound : unbounded;
  switch (below(is_float(type) ? 7 : 11)) {
    case 0:
    case 1: return infix("+", a, b, a.bound + b.bound);
    case 2: return infix("-", a, b, wrapped);
    case 3:
    case 4: {
      const Term left = limited(a, 1024);
      const Term right = limited(b, 1024);
      return infix("*", left, right, left.bound * right.bound);
    }
    case 5:
    case 6: return {text("{}({}, {})", one_of({"min", "max"}), a.code, b.code), type, std::max(a.bound, b.bound)};
    case 7: return infix(one_of({"&", "|", "^"}), a, b, 2 * std::max(a.bound, b.bound) + 2);
    case 8: return infix(one_of({"/", "%"}), a, small(), a.bound + 5);
    case 9: return infix(">>", a, b, a.bound + 1);
    default: return infix("<<", a, small(), a.bound * 32);
  }
}

Term Generator::unary(Scalar type, const Indices& axes, int depth) {
  const Term a = term(type, axes, depth);
  if (chance(30)) return call(a, axes);
  if (chance(30)) return math(converted(chance(85) ? f32 : f64, a));
  if (!is_float(type)) {
    if (chance(40)) return {text("cdiv({}, {})", a.code, one_of({2, 3, 8})), type, a.bound};
    return {text("({}{})", one_of({"-", "~"}), a.code), type, is_signed(type) ? a.bound + 1 : unbounded};
  }
  // The fast forms are close enough for these to round alike.
  switch (below(7)) {
    case 3: return {text("floor(({} + 0.5) / {})", limited(a, 1024).code, one_of({3, -4, 7})), type, 1024};
    case 4: return {text("({} % {})", a.code, one_of({3, -4, 7})), type, 7};
    case 0: return {text("round(sqrt(abs({})))", limited(a, 1024).code), type, 32};
    case 1: return {text("round(exp2(abs({})))", limited(a, 8).code), type, 256};
    case 2: return {text("{}({} * 0.25)", one_of({"floor", "ceil", "round"}), a.code), type, a.bound};
    default: return {text("({}({}))", one_of({"-", "abs", "relu"}), a.code), type, a.bound};
  }
}

/// From -4 to 4, no whole number brings any of these near to a tie.
Term Generator::math(const Term& operand) {
  std::string code = one_of({"2 * exp(#)", "2 * expm1(#)", "4 * log(abs(#) + 1)", "4 * log2(abs(#) + 1)",
                             "4 * log1p(abs(#))", "8 * rsqrt(abs(#) + 1)", "8 * sin(#)", "8 * cos(#)", "8 * tanh(#)",
                             "8 * erf(#)", "2 * pow(abs(#) + 1, 1.5)", "8 * sigmoid(#)", "8 * silu(#)", "8 * gelu(#)",
                             "8 * gelu_tanh(#)", "6 * softplus(#)"});
  code.replace(code.find('#'), 1, limited(operand, 4).code);
  return {text("round({})", chance(25) ? text("precise({})", code) : code), operand.type, 128};
}

Term Generator::call(const Term& operand, const Indices& axes) {
  const auto& [code, type, bound] = operand;
  switch (below(9)) {
    case 0: return {text("fold({})", code), type, bound};
    case 1: return {text("steps({})", code), type, bound + 1};
    case 2: return {text("twice(abs, {})", code), type, bound};
    case 3: return {text("clamp({}, 1, 5)", code), type, 5};
    case 4: return {text("next({})", converted(f32, operand).code), f32, bound + 1};
    case 5: return {text("(bitcast(i32, abs({}) + 1) >> 20)", converted(f32, operand).code), i32, 2048};
    case 6: return {text("{}({})", parameter(one_of({"identity", "abs", "relu"}), "steps"), code), type, bound};
    case 7: return {text("rejoin(i32({}))", code), i32, bound};
    default: {
      const std::string odd =
          text("({} ? {} : {})", condition(axes, 0), one_of({"nan", "inf", "-inf"}), converted(f32, operand).code);
      if (chance(30)) return {text("isnan({} * 0)", odd), Scalar::boolean, 1};
      return {text("i32({}({}, 1))", one_of({"min", "max"}), odd), i32, unbounded};
    }
  }
}

std::string Generator::condition(const Indices& axes, int depth) {
  const char* comparison = one_of({"<", "<=", ">", ">=", "==", "!="});
  if (depth > 0 && chance(25)) {
    const std::string first = condition(axes, depth - 1);
    const std::string second = condition(axes, depth - 1);
    return text("({}{} {} {})", one_of({"", "!"}), first, one_of({"&&", "||"}), second);
  }
  if (chance(2)) return host_scalar(Scalar::boolean).code;
  if (!axes.empty() && chance(40)) {
    const Indices order = shuffled(axes);
    const std::string other = order.size() > 1 ? order[1].name : std::to_string(below(order[0].size.value + 1));
    return text("({} {} {})", order[0].name, comparison, other);
  }
  return text("({} {} 1)", term(wide_type(), axes, depth).code, comparison);
}

}  // namespace tilec::test
