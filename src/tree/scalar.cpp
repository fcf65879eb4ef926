// Element types: their names, their bits, and conversions between them.
#include "tree/scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <limits>

namespace tilec {
namespace {

/// Which bit patterns of a float format are not finite numbers.
enum class Specials : uint8_t {
  none,
  ieee,           // the highest exponent holds the infinities and NaNs
  all_ones_nan,   // the highest magnitude is NaN
  minus_zero_nan  // the pattern that would be -0 is NaN
};

struct Format {
  std::string_view name;
  int bits;
  bool is_signed;
  int mantissa_bits = 0;
  int bias = 0;
  Specials specials = Specials::none;
  double highest = 0;

  constexpr int magnitude_bits() const { return is_signed ? bits - 1 : bits; }
  /// The exponent of the smallest normal number. A format without a mantissa has no subnormals, and no zero.
  constexpr int lowest_exponent() const { return (mantissa_bits == 0 ? 0 : 1) - bias; }
};

constexpr Format formats[] = {
    {"bool", 8, false},
    {"i4", 4, true},
    {"u4", 4, false},
    {"i8", 8, true},
    {"u8", 8, false},
    {"i16", 16, true},
    {"u16", 16, false},
    {"i32", 32, true},
    {"u32", 32, false},
    {"i64", 64, true},
    {"u64", 64, false},
    {"index", 64, true},
    {"f4e2m1", 4, true, 1, 1, Specials::none, 6},
    {"f8e4m3", 8, true, 3, 7, Specials::all_ones_nan, 448},
    {"f8e5m2", 8, true, 2, 15, Specials::ieee, 57344},
    {"f8e4m3fnuz", 8, true, 3, 8, Specials::minus_zero_nan, 240},
    {"f8e5m2fnuz", 8, true, 2, 16, Specials::minus_zero_nan, 57344},
    {"f8e8m0", 8, false, 0, 127, Specials::all_ones_nan, 0x1p127},
    {"f16", 16, true, 10, 15, Specials::ieee, 65504},
    {"bf16", 16, true, 7, 127, Specials::ieee, 0x1.fep127},
    {"tf32", 32, true, 10, 127, Specials::ieee, 0x1.ffcp127},
    {"f32", 32, true, 23, 127, Specials::ieee, std::numeric_limits<float>::max()},
    {"f64", 64, true, 52, 1023, Specials::ieee, std::numeric_limits<double>::max()},
};
static_assert(std::size(formats) == static_cast<size_t>(Scalar::f64) + 1);

constexpr int double_mantissa_bits = 52;
constexpr int double_bias = 1023;
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double quiet_nan = std::numeric_limits<double>::quiet_NaN();

const Format& format_of(Scalar type) { return formats[static_cast<size_t>(type)]; }

/// A tf32 lies in memory as the f32 of the same value.
const Format& stored_format(Scalar type) { return format_of(type == Scalar::tf32 ? Scalar::f32 : type); }

constexpr uint64_t low_bits(int count) { return count == 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + double_bias) << double_mantissa_bits);
}

/// The exponent with which a format writes a finite magnitude.
int exponent_in(const Format& format, double magnitude) {
  const int exponent = static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> double_mantissa_bits) - double_bias;
  return std::max(exponent, format.lowest_exponent());
}

// A NaN's payload sits at the top of the double's mantissa, and only bit operations touch it, so it stays signalling.
double decode_magnitude(const Format& format, uint64_t magnitude) {
  const uint64_t all_ones = low_bits(format.magnitude_bits());
  const uint64_t mantissa = magnitude & low_bits(format.mantissa_bits);
  const uint64_t field = magnitude >> format.mantissa_bits;
  if (format.specials == Specials::all_ones_nan && magnitude == all_ones) return quiet_nan;
  if (format.specials == Specials::ieee && field == all_ones >> format.mantissa_bits) {
    const uint64_t payload = mantissa << (double_mantissa_bits - format.mantissa_bits);
    return std::bit_cast<double>(std::bit_cast<uint64_t>(infinity) | payload);
  }
  const int exponent = static_cast<int>(field) - format.bias;
  const uint64_t leading = exponent >= format.lowest_exponent() ? uint64_t{1} << format.mantissa_bits : 0;
  return static_cast<double>(static_cast<int64_t>(leading | mantissa)) *
         power_of_two(std::max(exponent, format.lowest_exponent()) - format.mantissa_bits);
}

double decode(const Format& format, uint64_t bits) {
  const uint64_t magnitude = bits & low_bits(format.magnitude_bits());
  const uint64_t sign = (bits & low_bits(format.bits)) >> format.magnitude_bits();
  if (format.specials == Specials::minus_zero_nan && sign != 0 && magnitude == 0) return quiet_nan;
  return std::bit_cast<double>(std::bit_cast<uint64_t>(decode_magnitude(format, magnitude)) | sign << 63);
}

uint64_t encode_magnitude(const Format& format, double magnitude) {
  const uint64_t all_ones = low_bits(format.magnitude_bits());
  if (!std::isfinite(magnitude)) {
    if (format.specials != Specials::ieee) return all_ones;
    const uint64_t mantissa_mask = low_bits(format.mantissa_bits);
    const uint64_t payload = std::bit_cast<uint64_t>(magnitude) >> (double_mantissa_bits - format.mantissa_bits);
    return (all_ones & ~mantissa_mask) | (payload & mantissa_mask);
  }
  if (magnitude == 0) return 0;
  const int exponent = exponent_in(format, magnitude);
  // The significand's leading bit, which a subnormal lacks, carries into the exponent field.
  const auto significand = static_cast<int64_t>(magnitude * power_of_two(format.mantissa_bits - exponent));
  return static_cast<uint64_t>(significand + (exponent + format.bias - 1) * (int64_t{1} << format.mantissa_bits));
}

uint64_t encode(const Format& format, double value) {
  const uint64_t sign_bit = format.is_signed ? uint64_t{1} << format.magnitude_bits() : 0;
  if (format.specials == Specials::minus_zero_nan && std::isnan(value)) return sign_bit;
  return (std::signbit(value) ? sign_bit : 0) | encode_magnitude(format, std::fabs(value));
}

double round_nan(const Format& format, double value) {
  if (format.specials == Specials::none) return format.highest;  // as CUDA's conversions do
  const uint64_t quieted = std::bit_cast<uint64_t>(value) | std::bit_cast<uint64_t>(quiet_nan);
  return decode(format, encode(format, std::bit_cast<double>(quieted)));
}

double round_to(Scalar type, double value) {
  if (type == Scalar::f64) return value;
  if (type == Scalar::f32) return static_cast<float>(value);
  const Format& format = format_of(type);
  if (std::isnan(value)) return round_nan(format, value);
  if (!format.is_signed) value = std::max(value, power_of_two(format.lowest_exponent()));
  double magnitude = std::min(std::fabs(value), 2 * format.highest);
  // In a sum with this, the last bit that a double keeps is the format's last.
  const double shifter = power_of_two(exponent_in(format, magnitude) - format.mantissa_bits + double_mantissa_bits);
  magnitude = (magnitude + shifter) - shifter;
  if (magnitude > format.highest) magnitude = format.bits <= 8 ? format.highest : infinity;
  if (magnitude == 0 && format.specials == Specials::minus_zero_nan) return 0;
  return std::copysign(magnitude, value);
}

double integer_to_float(Scalar from, Scalar to, int64_t value) {
  const bool negative = is_signed(from) && value < 0;
  uint64_t magnitude = negative ? -static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
  // Bits that a double cannot hold become one sticky bit, so that the value is rounded only once.
  constexpr uint64_t excess = low_bits(63 - double_mantissa_bits);
  if (to != Scalar::f64 && magnitude > low_bits(double_mantissa_bits + 1) && (magnitude & excess) != 0) {
    magnitude = (magnitude & ~excess) | (excess + 1);
  }
  return round_to(to, negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude));
}

Number float_to_integer(Scalar to, double value) {
  if (std::isnan(value)) return {.i = 0};
  if (value >= power_of_two(format_of(to).magnitude_bits())) return highest(to);
  if (value <= static_cast<double>(lowest(to).i)) return lowest(to);
  return {.i = is_signed(to) ? static_cast<int64_t>(value) : static_cast<int64_t>(static_cast<uint64_t>(value))};
}

}  // namespace

std::string_view name_of(Scalar type) { return format_of(type).name; }
std::string_view type_name(Scalar type) { return name_of(type == Scalar::index ? Scalar::i64 : type); }

std::optional<Scalar> scalar_named(std::string_view name) {
  const Format* found = std::ranges::find(formats, name, &Format::name);
  if (found == std::end(formats)) return std::nullopt;
  return static_cast<Scalar>(found - std::begin(formats));
}

int bits_of(Scalar type) { return format_of(type).bits; }
bool is_signed(Scalar type) { return format_of(type).is_signed; }

Scalar widened(Scalar type) {
  if (is_float(type)) return type == Scalar::f64 ? type : Scalar::f32;
  return is_integer(type) && bits_of(type) < 32 ? Scalar::i32 : type;
}

Number highest(Scalar type) {
  if (is_float(type)) return {.f = format_of(type).highest};
  if (type == Scalar::boolean) return {.i = 1};
  return {.i = static_cast<int64_t>(low_bits(format_of(type).magnitude_bits()))};
}

Number lowest(Scalar type) {
  if (!is_signed(type)) return from_bits(type, 0);
  return is_float(type) ? Number{.f = -highest(type).f} : Number{.i = ~highest(type).i};
}

uint64_t to_bits(Scalar type, Number value) {
  if (type == Scalar::f64) return std::bit_cast<uint64_t>(value);
  if (is_float(type)) return encode(stored_format(type), value.f);
  return static_cast<uint64_t>(value.i) & low_bits(bits_of(type));
}

Number from_bits(Scalar type, uint64_t bits) {
  if (type == Scalar::f64) return {.f = std::bit_cast<double>(bits)};
  if (is_float(type)) return {.f = decode(stored_format(type), bits)};
  const int spare = 64 - bits_of(type);
  const uint64_t raised = bits << spare;
  if (type == Scalar::boolean) return {.i = raised != 0 ? 1 : 0};
  return {.i = is_signed(type) ? static_cast<int64_t>(raised) >> spare : static_cast<int64_t>(raised >> spare)};
}

Number convert(Scalar from, Scalar to, Number value) {
  if (from == to) return value;
  if (to == Scalar::boolean) return {.i = (is_float(from) ? value.f != 0 : value.i != 0) ? 1 : 0};
  if (is_float(to)) return {.f = is_float(from) ? round_to(to, value.f) : integer_to_float(from, to, value.i)};
  return is_float(from) ? float_to_integer(to, value.f) : from_bits(to, static_cast<uint64_t>(value.i));
}

}  // namespace tilec
