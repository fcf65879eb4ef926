// PTX's types, and the bits of their values.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tilec::emulator {

enum class Rounding : std::uint8_t { nearest_even, nearest_away, toward_zero, down, up };

double round_to_integer(double value, Rounding rounding);

struct Type {
  int bits = 32;  // of one element
  bool is_signed = false;
  int exponent_bits = 0, mantissa_bits = 0;  // of a float
  int count = 1;                             // 2 for the packed `x2` types

  static std::optional<Type> named(std::string_view name);

  bool is_float() const { return exponent_bits != 0; }
  bool is_f32() const { return mantissa_bits == 23; }
  int bytes() const { return bits * count / 8; }
  std::uint64_t mask() const { return ~std::uint64_t{0} >> (64 - bits); }

  /// The low element of `word`, extended by its signedness.
  std::int64_t integer(std::uint64_t word) const;
  /// The value of the low element of `word`.
  double decode(std::uint64_t word) const {
    return is_f32() ? std::bit_cast<float>(static_cast<std::uint32_t>(word)) : decode_any(word);
  }
  /// A float's bits. With `saturate`, what is too large becomes the largest finite value.
  std::uint64_t encode(double value, Rounding rounding = Rounding::nearest_even, bool saturate = false) const {
    if (!is_f32() || rounding != Rounding::nearest_even || std::isnan(value))
      return encode_any(value, rounding, saturate);
    return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  }

  double decode_any(std::uint64_t word) const;
  std::uint64_t encode_any(double value, Rounding rounding, bool saturate) const;
};

}  // namespace tilec::emulator
