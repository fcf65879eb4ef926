// Instructions that only compute. The approximate ones are exact here, but for flushing to zero.
#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>
#include <limits>

#include "emulator/ptx.h"

namespace tilec::emulator {
namespace {

using Word = std::uint64_t;

double flushed(double x) { return std::abs(x) < std::numeric_limits<float>::min() ? std::copysign(0.0, x) : x; }

// -0 is less than +0, and a NaN loses.
double least(double a, double b) { return a == b && std::signbit(a) ? a : a == b ? b : std::fmin(a, b); }

struct FloatOperation {
  std::string_view name;
  std::size_t inputs;
  double (*apply)(double, double, double);
};

constexpr auto float_operations = std::to_array<FloatOperation>({
    {"add", 2, [](double a, double b, double) { return a + b; }},
    {"sub", 2, [](double a, double b, double) { return a - b; }},
    {"mul", 2, [](double a, double b, double) { return a * b; }},
    {"div", 2, [](double a, double b, double) { return a / b; }},
    {"fma", 3, [](double a, double b, double c) { return std::fma(a, b, c); }},
    {"min", 2, [](double a, double b, double) { return least(a, b); }},
    {"max", 2, [](double a, double b, double) { return -least(-a, -b); }},
    {"neg", 1, [](double a, double, double) { return -a; }},
    {"abs", 1, [](double a, double, double) { return std::abs(a); }},
    {"rcp", 1, [](double a, double, double) { return 1 / a; }},
    {"sqrt", 1, [](double a, double, double) { return std::sqrt(a); }},
    {"rsqrt", 1, [](double a, double, double) { return 1 / std::sqrt(a); }},
    {"ex2", 1, [](double a, double, double) { return std::exp2(a); }},
    {"lg2", 1, [](double a, double, double) { return std::log2(a); }},
    {"sin", 1, [](double a, double, double) { return std::sin(a); }},
    {"cos", 1, [](double a, double, double) { return std::cos(a); }},
    {"tanh", 1, [](double a, double, double) { return std::tanh(a); }},
});

bool is_less(const Type& type, Word a, Word b) {
  return type.is_signed ? type.integer(a) < type.integer(b) : (a & type.mask()) < (b & type.mask());
}

struct IntegerOperation {
  std::string_view name;
  std::size_t inputs;
  Word (*apply)(const Type&, Word, Word, Word);
};

Word permute_bytes(const Type& /*type*/, Word a, Word b, Word selectors) {
  const Word bytes = b << 32 | (a & 0xFFFFFFFF);
  Word result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const Word byte = bytes >> (8 * (selectors & 7)) & 0xFF;
    result |= ((selectors & 8) != 0 ? (byte >> 7) * 0xFF : byte) << (8 * i);
  }
  return result;
}

constexpr auto integer_operations = std::to_array<IntegerOperation>({
    {"add", 2, [](const Type&, Word a, Word b, Word) { return a + b; }},
    {"sub", 2, [](const Type&, Word a, Word b, Word) { return a - b; }},
    {"and", 2, [](const Type&, Word a, Word b, Word) { return a & b; }},
    {"or", 2, [](const Type&, Word a, Word b, Word) { return a | b; }},
    {"xor", 2, [](const Type&, Word a, Word b, Word) { return a ^ b; }},
    {"not", 1, [](const Type&, Word a, Word, Word) { return ~a; }},
    {"min", 2, [](const Type& t, Word a, Word b, Word) { return is_less(t, a, b) ? a : b; }},
    {"max", 2, [](const Type& t, Word a, Word b, Word) { return is_less(t, a, b) ? b : a; }},
    {"shl", 2, [](const Type&, Word a, Word b, Word) { return b < 64 ? a << b : 0; }},
    {"shr", 2,
     [](const Type& t, Word a, Word b, Word) -> Word {
       if (t.is_signed) return t.integer(a) >> std::min<Word>(b, 63);
       return b < 64 ? (a & t.mask()) >> b : 0;
     }},
    {"prmt", 3, permute_bytes},
});

template <class Table>
const typename Table::value_type* find_operation(const Table& table, std::string_view name) {
  const auto* found = std::ranges::find(table, name, &Table::value_type::name);
  return found == table.end() ? nullptr : found;
}

Action decode_float(Instruction& instruction, Type type, const FloatOperation& operation) {
  instruction.require(instruction.operands.size() == operation.inputs + 1);
  instruction.ignore({"rn", "full"});
  const bool by_reciprocal = instruction.take("approx") && operation.name == "div";
  const bool flush = instruction.take("ftz");
  const bool keep_nan = instruction.take("NaN");
  return [=](Step& step) {
    Word result = 0;
    for (int shift = 0; shift < type.count * type.bits; shift += type.bits) {
      std::array<double, 3> x{};
      for (std::size_t i = 0; i < operation.inputs; ++i) {
        x.at(i) = type.decode(step.get(i + 1) >> shift);
        if (flush) x.at(i) = flushed(x.at(i));
      }
      double y = by_reciprocal ? x[0] * flushed(1 / x[1]) : operation.apply(x[0], x[1], x[2]);
      if (keep_nan && std::isunordered(x[0], x[1])) y = NAN;
      result |= type.encode(flush ? flushed(y) : y) << shift;
    }
    step.set(0, result);
  };
}

Action decode_integer(Instruction& instruction, Type type, const IntegerOperation& operation) {
  instruction.require(instruction.operands.size() == operation.inputs + 1 && type.count == 1);
  return [=](Step& step) {
    const auto input = [&](std::size_t i) { return i <= operation.inputs ? step.get(i) : 0; };
    step.set(0, operation.apply(type, input(1), input(2), input(3)) & type.mask());
  };
}

Word saturated_integer(const Type& type, double value) {
  const Word highest = type.mask() >> (type.is_signed ? 1 : 0);
  const double limit = std::ldexp(1.0, std::bit_width(highest));
  if (std::isnan(value)) return type.bits == 64 ? Word{1} << 63 : 0;
  if (value >= limit) return highest;
  if (!type.is_signed) return static_cast<Word>(std::max(value, 0.0));
  return static_cast<std::int64_t>(std::max(value, -limit));
}

Action decode_conversion(Instruction& instruction) {
  const int float_rounding = instruction.take_one_of({"rn", "rna", "rz", "rm", "rp"});
  const int integer_rounding = instruction.take_one_of({"rni", "", "rzi", "rmi", "rpi"});
  const bool saturate = instruction.take("satfinite");
  const bool flush = instruction.take("ftz");
  const Type to = instruction.take_type();
  const Type from = instruction.take_type();
  const std::size_t inputs = to.count / from.count;
  instruction.require(instruction.operands.size() == inputs + 1 &&
                      (from.is_float() || from.bits < 64 || !to.is_float()) &&
                      (to.is_float() || !from.is_float() || integer_rounding >= 0));
  if (!to.is_float() && !from.is_float())
    return [=](Step& step) { step.set(0, to.integer(from.integer(step.get(1)))); };
  return [=](Step& step) {
    Word result = 0;
    for (int i = 0; i < to.count; ++i) {  // of two inputs, the first makes the high half
      double x = from.decode(inputs == 2 ? step.get(2 - i) : step.get(1) >> (i * from.bits));
      if (flush) x = flushed(x);
      if (integer_rounding >= 0) x = round_to_integer(x, static_cast<Rounding>(integer_rounding));
      result |= (to.is_float() ? to.encode(x, static_cast<Rounding>(std::max(float_rounding, 0)), saturate)
                               : saturated_integer(to, x))
                << (i * to.bits);
    }
    step.set(0, result);
  };
}

Action decode_comparison(Instruction& instruction) {
  // Its bits say which of less, equal and greater make the comparison true.
  const int outcomes = instruction.take_one_of({"lt", "eq", "le", "gt", "ne", "ge"}) + 1;
  const Type type = instruction.take_type();
  instruction.require(outcomes > 0 && instruction.operands.size() == 3);
  return [=](Step& step) {
    const auto less = [&](Word a, Word b) {
      return type.is_float() ? type.decode(a) < type.decode(b) : is_less(type, a, b);
    };
    const Word a = step.get(1);
    const Word b = step.get(2);
    const bool ordered = !type.is_float() || !std::isunordered(type.decode(a), type.decode(b));
    const int outcome = less(a, b) ? 1 : less(b, a) ? 4 : 2;
    step.set(0, static_cast<Word>(ordered && (outcomes & outcome) != 0));
  };
}

// Also packs and unpacks: `mov.b32 x, {low, high}`.
Action decode_move(Instruction& instruction) {
  const Type type = instruction.take_type();
  instruction.require(instruction.operands.size() == 2);
  const Type from{type.bits / static_cast<int>(instruction.operands[1].size())};
  const Type to{type.bits / static_cast<int>(instruction.operands[0].size())};
  return [=](Step& step) {
    Word word = 0;
    for (std::size_t i = 0; i < step.elements(1); ++i) word |= (step.get(1, i) & from.mask()) << (i * from.bits);
    for (std::size_t i = 0; i < step.elements(0); ++i) step.set(0, i, word >> (i * to.bits) & to.mask());
  };
}

void look_up_bits(Step& step) {
  Word result = 0;
  for (int row = 0; row < 8; ++row) {
    const auto matching = [&](int input) { return (row >> (3 - input) & 1) != 0 ? step.get(input) : ~step.get(input); };
    if ((step.get(4) >> row & 1) != 0) result |= matching(1) & matching(2) & matching(3);
  }
  step.set(0, result & 0xFFFFFFFF);
}

}  // namespace

Action decode_arithmetic(Instruction& instruction) {
  const std::string& name = instruction.name;
  if (name == "cvt") return decode_conversion(instruction);
  if (name == "setp") return decode_comparison(instruction);
  if (name == "mov") return decode_move(instruction);
  if (name == "lop3") {
    instruction.require(instruction.take("b32") && instruction.operands.size() == 5);
    return look_up_bits;
  }
  if (name == "selp") {
    instruction.take_type();
    instruction.require(instruction.operands.size() == 4);
    return [](Step& step) { step.set(0, step.get(step.get(3) != 0 ? 1 : 2)); };
  }
  const auto* on_floats = find_operation(float_operations, name);
  const auto* on_integers = find_operation(integer_operations, name);
  if (on_floats == nullptr && on_integers == nullptr) return {};
  const Type type = instruction.take_type();
  if (type.is_float() && on_floats != nullptr) return decode_float(instruction, type, *on_floats);
  if (!type.is_float() && on_integers != nullptr) return decode_integer(instruction, type, *on_integers);
  return {};
}

Combine combination(std::string_view name, Type type) {
  if (const auto* operation = find_operation(integer_operations, name); operation != nullptr && !type.is_float())
    return [=](Word a, Word b) { return operation->apply(type, a, b, 0); };
  const auto* operation = find_operation(float_operations, name);
  if (operation == nullptr || !type.is_float()) return {};
  return [=](Word a, Word b) {
    Word result = 0;
    for (int shift = 0; shift < type.count * type.bits; shift += type.bits)
      result |= type.encode(operation->apply(type.decode(a >> shift), type.decode(b >> shift), 0)) << shift;
    return result;
  };
}

}  // namespace tilec::emulator
