// Element types, their values, and the meaning of each operation on them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilec {

// clang-format off
enum class Scalar : uint8_t {
  boolean, i4, u4, i8, u8, i16, u16, i32, u32, i64, u64, index,
  f4e2m1, f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz, f8e8m0, f16, bf16, tf32, f32, f64,
};

/// Operands of an operation share one type, which is never narrow except for `cast`, `bitcast` and `select`.
/// Every operation is total: an integer `div`, `mod` or `cdiv` by zero gives 0, and a Check reports it.
enum class Op : uint8_t {
  constant, ref, axis_index,
  cast, bitcast,
  select,  // (condition, then, otherwise)
  neg, bit_not, add, sub, mul, div, mod, cdiv, min, max, shl, shr,
  bit_and, bit_or, bit_xor,  // with bit_not, also the logical operators of `boolean`
  eq, ne, lt, le,
  abs, floor, ceil, round, isnan, exp, exp2, expm1, log, log2, log1p, sqrt, rsqrt, sin, cos, tanh, erf, pow,
  random_bits,  // (u64 seed, u64 position) -> u32
  // The rest are not arithmetic; see expr.h.
  native, load, reindex, dot, argsort, element, address, primitive,
};
// clang-format on

/// A value of some Scalar, which says which member holds it. Integers and booleans are extended to 64 bits by their
/// signedness; a float is one that its type can represent.
union Number {
  int64_t i;
  double f;
};

std::string_view name_of(Scalar type);    // as the language spells it
std::string_view type_name(Scalar type);  // as device code does
std::string_view name_of(Op op);          // the enumerator's name
std::optional<Scalar> scalar_named(std::string_view name);

int bits_of(Scalar type);  // in memory: 8 for `boolean`, 32 for `tf32`
inline int bytes_of(Scalar type) { return (bits_of(type) + 7) / 8; }
inline bool is_float(Scalar type) { return type >= Scalar::f4e2m1; }
inline bool is_integer(Scalar type) { return type != Scalar::boolean && !is_float(type); }
bool is_signed(Scalar type);
Scalar widened(Scalar type);  // f32 or i32 for a narrow type, else the type itself
Number highest(Scalar type);  // finite
Number lowest(Scalar type);

uint64_t to_bits(Scalar type, Number value);
Number from_bits(Scalar type, uint64_t bits);
Number convert(Scalar from, Scalar to, Number value);

/// Applies an operation from `cast` to `random_bits`. `operand` is the type of the last operand.
Number apply(Op op, Scalar result, Scalar operand, const Number* operands);

}  // namespace tilec
