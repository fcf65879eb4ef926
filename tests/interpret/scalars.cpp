// Element types: bits, conversions and arithmetic.
#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "tree/scalar.h"

namespace tilec {
namespace {

using enum Scalar;

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr int64_t least = std::numeric_limits<int64_t>::min();
constexpr int64_t greatest = std::numeric_limits<int64_t>::max();
constexpr Scalar small_floats[] = {f4e2m1, f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz, f8e8m0, f16, bf16};

double decoded(Scalar type, uint64_t bits) { return from_bits(type, bits).f; }
double rounded(Scalar type, double value) { return convert(f64, type, {.f = value}).f; }
int64_t truncated(Scalar type, double value) { return convert(f64, type, {.f = value}).i; }

int64_t on_integers(Op op, Scalar type, int64_t a, int64_t b = 0) {
  const Number operands[] = {{.i = a}, {.i = b}};
  return apply(op, type, type, operands).i;
}

double on_floats(Op op, double a, double b = 0) {
  const Number operands[] = {{.f = a}, {.f = b}};
  return apply(op, f32, f32, operands).f;
}

TEST_CASE("names") {
  for (int i = 0; i <= static_cast<int>(f64); ++i) {
    CHECK(scalar_named(name_of(static_cast<Scalar>(i))) == static_cast<Scalar>(i));
  }
  CHECK(!scalar_named("float"));
  CHECK(name_of(Op::bit_xor) == "bit_xor");
  CHECK(name_of(Op::random_bits) == "random_bits");
}

TEST_CASE("every bit pattern survives a round trip") {
  std::mt19937_64 random(1);
  for (int i = static_cast<int>(i4); i <= static_cast<int>(f64); ++i) {
    const auto type = static_cast<Scalar>(i);
    const int spare = 64 - bits_of(type);
    int64_t lost = 0;
    for (uint64_t top = 0; top < uint64_t{1} << std::min(bits_of(type), 16); ++top) {
      const uint64_t bits = spare >= 48 ? top : (top << 48 | random() >> 16) >> spare;
      lost += to_bits(type, from_bits(type, bits)) != bits;
    }
    CHECK_MESSAGE(lost == 0, i);
  }
  CHECK(to_bits(f32, from_bits(f32, 0x7f800001)) == 0x7f800001);  // a signalling NaN
}

TEST_CASE("the formats' landmarks") {
  struct Landmarks {
    Scalar type;
    uint64_t one, highest_bits;
    double highest, first_step;
    int nans;
  };
  for (const Landmarks& known : {Landmarks{f4e2m1, 0x2, 0x7, 6, 0.5, 0},
                                 {f8e4m3, 0x38, 0x7e, 448, 0x1p-9, 2},
                                 {f8e5m2, 0x3c, 0x7b, 57344, 0x1p-16, 6},
                                 {f8e4m3fnuz, 0x40, 0x7f, 240, 0x1p-10, 1},
                                 {f8e5m2fnuz, 0x40, 0x7f, 57344, 0x1p-17, 1},
                                 {f8e8m0, 0x7f, 0xfe, 0x1p127, 0x1p-126, 1},
                                 {f16, 0x3c00, 0x7bff, 65504, 0x1p-24, 2046},
                                 {bf16, 0x3f80, 0x7f7f, 0x1.fep127, 0x1p-133, 254}}) {
    CAPTURE(known.type);
    CHECK(decoded(known.type, known.one) == 1);
    CHECK(decoded(known.type, 1) == known.first_step);
    CHECK(decoded(known.type, known.highest_bits) == known.highest);
    CHECK(highest(known.type).f == known.highest);
    int nans = 0;
    for (uint64_t bits = 0; bits >> bits_of(known.type) == 0; ++bits) nans += std::isnan(decoded(known.type, bits));
    CHECK(nans == known.nans);
  }
}

TEST_CASE("f32 is the machine's float") {
  std::mt19937 random(2);
  int64_t wrong = 0;
  for (int i = 0; i < 100'000; ++i) {
    const auto bits = static_cast<uint32_t>(random());
    const auto value = std::bit_cast<float>(bits);
    wrong += std::isnan(value) ? !std::isnan(decoded(f32, bits)) : decoded(f32, bits) != value;
  }
  CHECK(wrong == 0);
}

TEST_CASE("between any two neighbours a float goes to the nearer, and from the middle to the even") {
  for (const Scalar type : small_floats) {
    CAPTURE(type);
    int64_t wrong = 0;
    for (uint64_t bits = 0; bits < to_bits(type, highest(type)); ++bits) {
      const double low = decoded(type, bits), high = decoded(type, bits + 1), middle = (low + high) / 2;
      // With no mantissa, the significands on either side are 1 and 2.
      const double even = bits % 2 == 0 && type != f8e8m0 ? low : high;
      for (const double sign : {1.0, is_signed(type) ? -1.0 : 1.0}) {
        wrong += rounded(type, sign * low) != sign * low;
        wrong += rounded(type, sign * std::nextafter(middle, low)) != sign * low;
        wrong += rounded(type, sign * middle) != sign * even;
        wrong += rounded(type, sign * std::nextafter(middle, high)) != sign * high;
      }
    }
    CHECK(wrong == 0);
  }
  CHECK(rounded(tf32, 1 + 0x1p-11) == 1);
  CHECK(rounded(tf32, 1 + 0x3p-11) == 1 + 0x1p-9);
}

TEST_CASE("floats of 8 bits or fewer saturate, and wider ones overflow") {
  for (const Scalar type : small_floats) {
    CAPTURE(type);
    const bool saturates = bits_of(type) <= 8;
    for (const double huge : {1e300, inf}) {
      CHECK(rounded(type, huge) == (saturates ? highest(type).f : inf));
      CHECK(rounded(type, -huge) == (saturates ? lowest(type).f : -inf));
    }
    CHECK(std::isnan(rounded(type, not_a_number)) == (type != f4e2m1));
  }
  CHECK(rounded(f16, 65519.99) == 65504);
  CHECK(rounded(f16, 65520) == inf);
  CHECK(rounded(f8e8m0, 0) == 0x1p-127);
  CHECK(std::isnan(convert(f32, bf16, from_bits(f32, 0x7f800001)).f));  // whose payload bf16 has no room for
  CHECK(to_bits(f8e4m3, convert(f64, f8e4m3, {.f = -1e-9})) == 0x80);
  CHECK(to_bits(f8e4m3fnuz, convert(f64, f8e4m3fnuz, {.f = -1e-9})) == 0);
}

TEST_CASE("an integer is rounded to a float just once") {
  const int64_t above_a_tie = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  CHECK(convert(i64, f32, {.i = above_a_tie}).f == 0x1.000002p60);
  CHECK(convert(i64, f32, {.i = -above_a_tie + 1}).f == -0x1p60);
  CHECK(convert(i64, f32, {.i = least}).f == -0x1p63);
  CHECK(convert(u64, bf16, {.i = -1}).f == 0x1p64);
}

TEST_CASE("casts to integers") {
  CHECK(truncated(i32, -2.9) == -2);
  CHECK(truncated(i32, not_a_number) == 0);
  CHECK(truncated(i8, 127.9) == 127);
  CHECK(truncated(i4, -inf) == -8);
  CHECK(truncated(u32, -5) == 0);
  CHECK(truncated(i64, 0x1p63) == greatest);
  CHECK(truncated(u64, 0x1p63) == least);
  CHECK(truncated(u64, 0x1p64) == -1);
  CHECK(truncated(Scalar::boolean, 0.25) == 1);
  CHECK(convert(i32, i4, {.i = 9}).i == -7);
  CHECK(convert(i32, u32, {.i = -1}).i == 0xffffffff);
  CHECK(convert(i32, Scalar::boolean, {.i = 256}).i == 1);
}

TEST_CASE("integer division rounds toward minus infinity, and cdiv toward plus infinity") {
  for (int a = -9; a <= 9; ++a) {
    for (const int b : {-4, -3, -1, 1, 2, 5}) {
      const double quotient = static_cast<double>(a) / b;
      CHECK(on_integers(Op::div, i32, a, b) == std::floor(quotient));
      CHECK(on_integers(Op::cdiv, i32, a, b) == std::ceil(quotient));
      CHECK(on_integers(Op::mod, i32, a, b) == a - b * std::floor(quotient));
    }
  }
  for (const Op op : {Op::div, Op::mod, Op::cdiv}) CHECK(on_integers(op, i64, 7, 0) == 0);
  CHECK(on_integers(Op::div, i64, least, -1) == least);
  CHECK(on_integers(Op::div, u64, -1, 2) == greatest);
}

TEST_CASE("integers wrap, and an oversized shift gives 0 or the sign") {
  CHECK(on_integers(Op::add, i32, 0x7fffffff, 1) == -0x80000000LL);
  CHECK(on_integers(Op::sub, u32, 0, 1) == 0xffffffff);
  CHECK(on_integers(Op::abs, i64, least) == least);
  CHECK(on_integers(Op::bit_not, Scalar::boolean, 1) == 0);
  CHECK(on_integers(Op::max, u64, -1, 1) == -1);
  CHECK(on_integers(Op::shl, i32, 1, 31) == -0x80000000LL);
  for (const int count : {32, 64, 1000, -1}) {
    CHECK(on_integers(Op::shl, i32, 5, count) == 0);
    CHECK(on_integers(Op::shr, i32, 5, count) == 0);
    CHECK(on_integers(Op::shr, i32, -5, count) == -1);
  }
  CHECK(on_integers(Op::shr, u64, -1, 64) == 0);
}

TEST_CASE("float arithmetic") {
  CHECK(on_floats(Op::add, 0x1p24, 1) == 0x1p24);
  CHECK(on_floats(Op::div, 1, 3) == 1.0F / 3.0F);
  CHECK(on_floats(Op::mod, -5.5, 2) == 0.5);
  CHECK(on_floats(Op::round, 2.5) == 2);
  CHECK(on_floats(Op::round, -3.5) == -4);
  CHECK(std::signbit(on_floats(Op::min, 0.0, -0.0)));
  CHECK(!std::signbit(on_floats(Op::max, -0.0, 0.0)));
  for (const Op op : {Op::min, Op::max}) {
    CHECK(std::isnan(on_floats(op, not_a_number, 1)));
    CHECK(std::isnan(on_floats(op, 1, not_a_number)));
  }
}

TEST_CASE("Philox gives its authors' known answer") {
  // The one of theirs whose counter ends in two zero words, as all of ours do.
  std::vector<int64_t> words;
  for (int64_t position = 0; position < 4; ++position) {
    const Number operands[] = {{.i = 0}, {.i = position}};
    words.push_back(apply(Op::random_bits, u32, u64, operands).i);
  }
  CHECK(words == std::vector<int64_t>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
}

TEST_CASE("Philox gives the answer that the C++ standard requires of std::philox4x32") {
  const Number operands[] = {{.i = 20111115}, {.i = 9999}};
  CHECK(apply(Op::random_bits, u32, u64, operands).i == 1955073260);
}

}  // namespace
}  // namespace tilec
