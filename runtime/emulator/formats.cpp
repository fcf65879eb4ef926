#include "emulator/formats.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace tilec::emulator {
namespace {

double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52); }

int exponent_of(double x) { return static_cast<int>(std::bit_cast<std::uint64_t>(x) >> 52 & 0x7FF) - 1023; }

int bias_of(const Type& type) { return (1 << (type.exponent_bits - 1)) - 1; }

// tf32 leaves its low bits unused.
int unused_bits(const Type& type) { return type.bits - 1 - type.exponent_bits - type.mantissa_bits; }

// e4m3 has no infinity, and only its last code is a NaN.
bool has_infinity(const Type& type) { return type.exponent_bits != 4; }

std::uint64_t largest_code(const Type& type) {
  const std::uint64_t codes = std::uint64_t{1} << (type.exponent_bits + type.mantissa_bits);
  return codes - 1 - (has_infinity(type) ? std::uint64_t{1} << type.mantissa_bits : 1);
}

}  // namespace

double round_to_integer(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::nearest_even: return std::rint(value);
    case Rounding::nearest_away: return std::round(value);
    case Rounding::toward_zero: return std::trunc(value);
    case Rounding::down: return std::floor(value);
    default: return std::ceil(value);
  }
}

std::optional<Type> Type::named(std::string_view name) {
  constexpr auto types = std::to_array<std::pair<std::string_view, Type>>({{"pred", {1}},
                                                                           {"b8", {8}},
                                                                           {"b16", {16}},
                                                                           {"b32", {32}},
                                                                           {"b64", {64}},
                                                                           {"u8", {8}},
                                                                           {"u16", {16}},
                                                                           {"u32", {32}},
                                                                           {"u64", {64}},
                                                                           {"s8", {8, true}},
                                                                           {"s16", {16, true}},
                                                                           {"s32", {32, true}},
                                                                           {"s64", {64, true}},
                                                                           {"e4m3", {8, true, 4, 3}},
                                                                           {"e5m2", {8, true, 5, 2}},
                                                                           {"f16", {16, true, 5, 10}},
                                                                           {"bf16", {16, true, 8, 7}},
                                                                           {"tf32", {32, true, 8, 10}},
                                                                           {"f32", {32, true, 8, 23}},
                                                                           {"f64", {64, true, 11, 52}}});
  const bool packed = name.ends_with("x2");
  if (packed) name.remove_suffix(2);
  for (auto [spelling, type] : types) {
    type.count = packed ? 2 : 1;
    if (spelling == name) return type;
  }
  return std::nullopt;
}

std::int64_t Type::integer(std::uint64_t word) const {
  return is_signed ? static_cast<std::int64_t>(word << (64 - bits)) >> (64 - bits)
                   : static_cast<std::int64_t>(word & mask());
}

double Type::decode_any(std::uint64_t word) const {
  if (!is_float()) return static_cast<double>(integer(word));
  if (bits == 64) return std::bit_cast<double>(word);
  const int unused = unused_bits(*this);
  if (exponent_bits == 8)
    return std::bit_cast<float>(static_cast<std::uint32_t>(word >> unused << (23 - mantissa_bits)));
  const std::uint64_t code = word & (mask() >> 1);
  const int exponent = std::max(static_cast<int>(code >> mantissa_bits), 1);
  const std::uint64_t significand = code - (static_cast<std::uint64_t>(exponent - 1) << mantissa_bits);
  double size = static_cast<int>(significand) * power_of_two(exponent - bias_of(*this) - mantissa_bits);
  if (code > largest_code(*this)) size = code == largest_code(*this) + 1 && has_infinity(*this) ? INFINITY : NAN;
  return (word >> (bits - 1) & 1) != 0 ? -size : size;
}

std::uint64_t Type::encode_any(double value, Rounding rounding, bool saturate) const {
  if (bits == 64) return std::bit_cast<std::uint64_t>(value);
  if (std::isnan(value)) return mask() >> 1 >> unused_bits(*this) << unused_bits(*this);
  const bool negative = std::signbit(value);
  const std::uint64_t largest = largest_code(*this);
  std::uint64_t code = largest + 1;
  if (std::isfinite(value)) {
    const int exponent = std::max(exponent_of(value), 1 - bias_of(*this));
    const double significand = std::abs(round_to_integer(value * power_of_two(mantissa_bits - exponent), rounding));
    code = (static_cast<std::uint64_t>(exponent + bias_of(*this) - 1) << mantissa_bits) +
           static_cast<std::uint64_t>(significand);
    saturate |= rounding == Rounding::toward_zero || rounding == (negative ? Rounding::up : Rounding::down);
  }
  return std::min(code, saturate ? largest : largest + 1) << unused_bits(*this) | (negative ? 1U << (bits - 1) : 0);
}

}  // namespace tilec::emulator
