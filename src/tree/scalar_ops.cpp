// What each operation is called, and what the arithmetic ones mean.
#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "tree/error.h"
#include "tree/scalar_series.h"

namespace tilec {
namespace {

// clang-format off
constexpr std::string_view op_names[] = {
    "constant", "ref", "axis_index", "cast", "bitcast", "select",
    "neg", "bit_not", "add", "sub", "mul", "div", "mod", "cdiv", "min", "max", "shl", "shr",
    "bit_and", "bit_or", "bit_xor", "eq", "ne", "lt", "le",
    "abs", "floor", "ceil", "round", "isnan", "exp", "exp2", "expm1", "log", "log2", "log1p", "sqrt", "rsqrt",
    "sin", "cos", "tanh", "erf", "pow", "random_bits",
    "native", "load", "reindex", "dot", "argsort", "element", "address", "primitive",
};
// clang-format on
static_assert(std::size(op_names) == static_cast<size_t>(Op::primitive) + 1);

int arity(Op op) {
  if (op == Op::select) return 3;
  return (op >= Op::add && op <= Op::le) || op == Op::pow || op == Op::random_bits ? 2 : 1;
}

/// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
uint32_t random_word(uint64_t seed, uint64_t position) {
  const auto low = [](uint64_t value) { return static_cast<uint32_t>(value); };
  const auto high = [](uint64_t value) { return static_cast<uint32_t>(value >> 32); };
  std::array<uint32_t, 4> words = {low(position / 4), high(position / 4), 0, 0};
  std::array<uint32_t, 2> key = {low(seed), high(seed)};
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words = {high(second) ^ words[1] ^ key[0], low(second), high(first) ^ words[3] ^ key[1], low(first)};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  return words[position % 4];
}

/// A quotient rounded toward minus infinity, with its remainder.
template <class T>
struct Division {
  T quotient = 0, remainder = 0;

  Division(T a, T b) {
    if (b == 0) return;
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) {  // the one divisor that can overflow
      quotient = static_cast<T>(-static_cast<uint64_t>(a));
      return;
    }
    quotient = a / b;
    remainder = a % b;
    if constexpr (std::is_signed_v<T>) {
      if (remainder != 0 && (remainder < 0) != (b < 0)) {
        --quotient;
        remainder += b;
      }
    }
  }
};

double floored_remainder(double a, double b) {
  const double remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(0.0, b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/// NaN wins, and -0 is less than +0.
double extreme(double a, double b, bool greatest) {
  if (std::isnan(a) || std::isnan(b)) return a + b;
  const bool a_is_less = a == b ? std::signbit(a) : a < b;
  return a_is_less == greatest ? b : a;
}

/// One call of `apply_each`. The choice of operation is made once, outside its loop.
class Elementwise {
 public:
  Elementwise(Op op, Scalar result, Scalar operand, const Series* operands, Number* results, int64_t count)
      : op_(op), result_(result), operand_(operand), operands_(operands), results_(results), count_(count) {}

  void run() const {
    if (op_ == Op::select) {
      for (int64_t i = 0; i < count_; ++i) results_[i] = operands_[operands_[0][i].i != 0 ? 1 : 2][i];
    } else if (op_ == Op::cast) {
      each([&](Number a, Number) { return convert(operand_, result_, a); });
    } else if (op_ == Op::bitcast) {
      each([&](Number a, Number) { return from_bits(result_, to_bits(operand_, a)); });
    } else if (is_float(operand_)) {
      on_floats();
    } else if (is_signed(operand_)) {
      on_integers<int64_t>();
    } else {
      on_integers<uint64_t>();
    }
  }

 private:
  /// A unary operation sees its operand twice.
  template <class Function>
  void each(Function function) const {
    const Series a = operands_[0];
    const Series b = operands_[arity(op_) - 1];
    Number* const results = results_;
    for (int64_t i = 0, count = count_; i < count; ++i) results[i] = function(a[i], b[i]);
  }

  /// Works in f64 and then rounds. For `+ - * /` and `sqrt` that equals rounding once.
  template <class Function>
  void floats(Function function) const {
    const bool is_single = result_ == Scalar::f32;
    each([=](Number a, Number b) {
      const double value = function(a.f, b.f);
      return Number{.f = is_single ? static_cast<float>(value) : value};
    });
  }

  /// Works in 64 bits and then wraps.
  template <class T, class Function>
  void integers(Function function) const {
    const int spare = result_ == Scalar::boolean ? 63 : 64 - bits_of(result_);
    each([=](Number a, Number b) {
      const auto value = static_cast<uint64_t>(function(static_cast<T>(a.i), static_cast<T>(b.i)));
      return Number{.i = static_cast<int64_t>(static_cast<T>(value << spare) >> spare)};
    });
  }

  template <class T, class Function>
  void tests(Function function) const {
    each([=](Number a, Number b) {
      if constexpr (std::is_floating_point_v<T>) {
        return Number{.i = function(a.f, b.f)};
      } else {
        return Number{.i = function(static_cast<T>(a.i), static_cast<T>(b.i))};
      }
    });
  }

  template <class T>
  void compare() const {
    switch (op_) {
      case Op::eq: return tests<T>([](T a, T b) { return a == b; });
      case Op::ne: return tests<T>([](T a, T b) { return a != b; });
      case Op::lt: return tests<T>([](T a, T b) { return a < b; });
      case Op::le: return tests<T>([](T a, T b) { return a <= b; });
      case Op::isnan: return tests<T>([](T a, T) { return std::isnan(a); });
      default: throw InternalError("'{}' is not arithmetic on {}", name_of(op_), name_of(operand_));
    }
  }

  template <class T>
  void on_integers() const {
    using U = uint64_t;  // overflows without undefined behaviour
    const auto width = static_cast<U>(bits_of(operand_));
    switch (op_) {
      case Op::neg: return integers<T>([](U a, U) { return -a; });
      case Op::bit_not: return integers<T>([](U a, U) { return ~a; });
      case Op::add: return integers<T>([](U a, U b) { return a + b; });
      case Op::sub: return integers<T>([](U a, U b) { return a - b; });
      case Op::mul: return integers<T>([](U a, U b) { return a * b; });
      case Op::div: return integers<T>([](T a, T b) { return Division(a, b).quotient; });
      case Op::mod: return integers<T>([](T a, T b) { return Division(a, b).remainder; });
      case Op::cdiv:
        return integers<T>([](T a, T b) {
          const Division division(a, b);
          return division.quotient + (division.remainder != 0 ? 1 : 0);
        });
      case Op::min: return integers<T>([](T a, T b) { return std::min(a, b); });
      case Op::max: return integers<T>([](T a, T b) { return std::max(a, b); });
      case Op::shl: return integers<T>([=](U a, U b) { return b < width ? a << b : 0; });
      case Op::shr: return integers<T>([=](T a, U b) { return b < width ? a >> b : a >> 63 >> 1; });
      case Op::bit_and: return integers<T>([](U a, U b) { return a & b; });
      case Op::bit_or: return integers<T>([](U a, U b) { return a | b; });
      case Op::bit_xor: return integers<T>([](U a, U b) { return a ^ b; });
      case Op::abs: return integers<T>([](T a, U) { return a > 0 || std::is_unsigned_v<T> ? U(a) : -U(a); });
      case Op::floor:
      case Op::ceil:
      case Op::round: return integers<T>([](U a, U) { return a; });
      case Op::random_bits: return integers<U>(random_word);
      default: return compare<T>();
    }
  }

  void on_floats() const {
    switch (op_) {
      // These give one of their operands' magnitudes, so they need no rounding.
      case Op::neg: return each([](Number a, Number) { return Number{.f = -a.f}; });
      case Op::abs: return each([](Number a, Number) { return Number{.f = std::fabs(a.f)}; });
      case Op::min: return each([](Number a, Number b) { return Number{.f = extreme(a.f, b.f, false)}; });
      case Op::max: return each([](Number a, Number b) { return Number{.f = extreme(a.f, b.f, true)}; });

      case Op::add: return floats([](double a, double b) { return a + b; });
      case Op::sub: return floats([](double a, double b) { return a - b; });
      case Op::mul: return floats([](double a, double b) { return a * b; });
      case Op::div: return floats([](double a, double b) { return a / b; });
      case Op::mod: return floats(floored_remainder);
      case Op::cdiv:
        return floats([&](double a, double b) { return std::ceil(convert(Scalar::f64, result_, {.f = a / b}).f); });
      case Op::floor: return floats([](double a, double) { return std::floor(a); });
      case Op::ceil: return floats([](double a, double) { return std::ceil(a); });
      case Op::round: return floats([](double a, double) { return std::nearbyint(a); });
      case Op::exp: return floats([](double a, double) { return std::exp(a); });
      case Op::exp2: return floats([](double a, double) { return std::exp2(a); });
      case Op::expm1: return floats([](double a, double) { return std::expm1(a); });
      case Op::log: return floats([](double a, double) { return std::log(a); });
      case Op::log2: return floats([](double a, double) { return std::log2(a); });
      case Op::log1p: return floats([](double a, double) { return std::log1p(a); });
      case Op::sqrt: return floats([](double a, double) { return std::sqrt(a); });
      case Op::rsqrt: return floats([](double a, double) { return 1 / std::sqrt(a); });
      case Op::sin: return floats([](double a, double) { return std::sin(a); });
      case Op::cos: return floats([](double a, double) { return std::cos(a); });
      case Op::tanh: return floats([](double a, double) { return std::tanh(a); });
      case Op::erf: return floats([](double a, double) { return std::erf(a); });
      case Op::pow: return floats([](double a, double b) { return std::pow(a, b); });
      default: return compare<double>();
    }
  }

  Op op_;
  Scalar result_, operand_;
  const Series* operands_;
  Number* results_;
  int64_t count_;
};

}  // namespace

std::string_view name_of(Op op) { return op_names[static_cast<size_t>(op)]; }

void apply_each(Op op, Scalar result, Scalar operand, const Series* operands, Number* results, int64_t count) {
  Elementwise(op, result, operand, operands, results, count).run();
}

Number apply(Op op, Scalar result, Scalar operand, const Number* operands) {
  std::array<Series, 3> series;
  for (int i = 0; i < arity(op); ++i) series[i].first = operands + i;
  Number value{};
  apply_each(op, result, operand, series.data(), &value, 1);
  return value;
}

}  // namespace tilec
