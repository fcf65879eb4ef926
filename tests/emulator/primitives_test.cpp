// The printer's primitives and the emulator's instructions, against plain loops and the language's own conversions.
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "emit/library.h"
#include "harness.h"
#include "tree/scalar.h"

namespace tilec::emulator {
namespace {

Program with_primitives(const std::string& name, Family family) {
  const std::string code = read_text("tests/emulator/" + name);
  const Library& library = Library::of(platform_of(family == Family::cdna ? Vendor::amd : Vendor::nvidia));
  return {text("namespace device {{\n{}{}}}", library.needed_by(code), code), family};
}

const Program& nvidia_products() {
  static const Program program = with_primitives("products.cu", Family::nvidia);
  return program;
}

struct Matrix {
  Scalar type;
  int rows, columns;
  std::vector<std::uint8_t> bytes =
      std::vector<std::uint8_t>(static_cast<std::size_t>(rows) * columns * bytes_of(type));

  void set(std::size_t i, double value) {
    const std::uint64_t bits = to_bits(type, convert(Scalar::f64, type, {.f = value}));
    std::memcpy(&bytes[i * bytes_of(type)], &bits, bytes_of(type));
  }
  double at(std::size_t i) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[i * bytes_of(type)], bytes_of(type));
    return convert(type, Scalar::f64, from_bits(type, bits)).f;
  }
  Matrix transposed() const {
    Matrix result{type, columns, rows};
    for (int i = 0; i < rows * columns; ++i) result.set((i % columns * rows) + (i / columns), at(i));
    return result;
  }
};

/// Random operands, and room for the result, which should be 1 + A B'.
struct Problem {
  Matrix a, b, d;

  Problem(Scalar type, int m, int n, int row_bytes)
      : a{type, m, row_bytes / bytes_of(type)},
        b{type, m, a.columns},
        d{is_float(type) ? Scalar::f32 : Scalar::i32, m, n} {
    std::mt19937 random(m + n);
    for (Matrix* operand : {&a, &b}) {
      for (int i = 0; i < m * a.columns; ++i)
        operand->set(i, static_cast<double>(random() % 9) + (type == Scalar::u8 ? 200 : -4));
    }
  }

  std::vector<Buffer> buffers() const { return {buffer_of(a.bytes), buffer_of(b.bytes), buffer_of(d.bytes)}; }

  int wrong() const {
    int count = 0;
    for (int i = 0; i < d.rows * d.columns; ++i) {
      double sum = 1;
      for (int k = 0; k < a.columns; ++k)
        sum += a.at((i / d.columns * a.columns) + k) * b.at((i % d.columns * a.columns) + k);
      count += static_cast<int>(d.at(i) != sum);
    }
    return count;
  }
};

constexpr std::array operand_types = {Scalar::f16,    Scalar::bf16, Scalar::tf32, Scalar::f8e4m3,
                                      Scalar::f8e5m2, Scalar::i8,   Scalar::u8};

TEST_CASE("mma.sync multiplies what ldmatrix loads, in every type") {
  for (const Scalar type : operand_types) {
    CAPTURE(name_of(type));
    Problem p(type, 16, 8, 32);
    const Statistics counted = launch(nvidia_products(), text("mma_{}", name_of(type)), {1, 32, 1024}, p.buffers(),
                                      p.a.bytes.data(), p.b.bytes.data(), p.d.bytes.data());
    CHECK(p.wrong() == 0);
    CHECK(counted.matrix_instructions == 1);
  }
}

TEST_CASE("wgmma multiplies what TMA loads, in every type, swizzle and major dimension") {
  for (int swizzle = 0; swizzle < 4; ++swizzle) {
    CAPTURE(swizzle);
    const auto wrong = [&](const std::string& kernel, Scalar type, bool transposed) {
      Problem p(type, 64, 24, 32);
      const Matrix a = transposed ? p.a.transposed() : p.a;
      const Matrix b = transposed ? p.b.transposed() : p.b;
      const auto map = [&](const Matrix& x) {
        const std::uint32_t rows = x.rows;
        const std::uint64_t halves = x.bytes.size() / rows / 2;
        return map_of(x.bytes.data(), {halves, rows}, halves, {8U << swizzle, rows}, swizzle);
      };
      launch(nvidia_products(), kernel, {1, 128, 32768, swizzle},
             {buffer_of(a.bytes), buffer_of(b.bytes), buffer_of(p.d.bytes)}, map(a), map(b), 16 << swizzle,
             p.d.bytes.data());
      return p.wrong();
    };
    for (const Scalar type : operand_types) CHECK(wrong(text("wgmma_{}", name_of(type)), type, false) == 0);
    CHECK(wrong("wgmma_transposed", Scalar::f16, true) == 0);
  }
}

TEST_CASE("ldmatrix and stmatrix transpose, and cp.async fills with zeros") {
  std::vector<std::uint16_t> in(256);
  std::vector<std::uint16_t> out(256);
  std::iota(in.begin(), in.end(), 1);
  launch(nvidia_products(), "transposes", {1, 32, 2048}, {buffer_of(in), buffer_of(out)}, in.data(), out.data());
  std::vector<std::uint16_t> expected(256);
  for (int i = 8; i < 256; ++i) expected[(i / 64 * 64) + (i % 8 * 8) + (i / 8 % 8)] = in[i];
  CHECK(out == expected);
}

TEST_CASE("TMA copies a box of any rank, and stores clip rows only to 16 bytes") {
  for (int rank = 1; rank <= 5; ++rank) {
    // Rows have 19 elements and lie 32 apart. The box overhangs the tensor in every dimension.
    std::vector<std::uint64_t> sizes(rank, 3);
    std::vector<std::uint32_t> box(rank, 3);
    sizes[0] = 19;
    box[0] = 32;
    const int elements = 32 * static_cast<int>(std::pow(3, rank - 1));
    std::vector<std::uint16_t> in(elements);
    std::vector<std::uint16_t> out(elements, 7);
    std::vector<std::uint16_t> expected = out;
    std::iota(in.begin(), in.end(), 100);
    for (int i = 0; i < elements; ++i) {
      bool inside = i % 32 >= 8 && i % 32 < 24;
      for (int d = 1, rest = i / 32; d < rank; ++d, rest /= 3) inside = inside && rest % 3 > 0;
      if (inside) expected[i] = i % 32 < 19 ? in[i] : 0;
    }
    launch(nvidia_products(), "copy_box", {1, 1, 8192, rank}, {buffer_of(in), buffer_of(out)},
           map_of(in.data(), sizes, 32, box, 2), map_of(out.data(), sizes, 32, box, 2), rank, 2 * elements);
    CHECK(out == expected);
  }
}

TEST_CASE("AMD's products are right, and its barrier needs a fence") {
  const Program program = with_primitives("products.hip", Family::cdna);
  for (const Scalar type : {Scalar::f16, Scalar::bf16, Scalar::i8}) {
    for (const int size : {16, 32}) {
      Problem p(type, size, size, 8 * 64 / size);
      launch(program, text("mfma_{}_{}", size, name_of(type)), {1, 64}, p.buffers(), p.a.bytes.data(), p.b.bytes.data(),
             p.d.bytes.data());
      CHECK(p.wrong() == 0);
    }
  }
  std::vector<int> out(128);
  launch(program, "exchange", {1, 128, 512}, {buffer_of(out)}, out.data(), 1);
  CHECK(out[5] == 122);
  CHECK_THROWS_WITH(launch(program, "exchange", {1, 128, 512}, {buffer_of(out)}, out.data(), 0), says("race"));
  CHECK_THROWS_WITH(launch(program, "mfma_16_f16", {1, 32}, {buffer_of(out)}, out.data(), out.data(), out.data()),
                    says("needs every lane"));
}

void check_threads(const Program& program, int lanes) {
  std::vector<std::array<int, 4>> out(256);
  launch(program, "threads", {2, 128}, {buffer_of(out)}, out.data());
  for (int t = 0; t < 128; ++t)
    CHECK(out[128 + t] == std::array{2, t / lanes, t ^ 5, static_cast<int>(t / lanes == 70 / lanes)});
  CHECK_THROWS_AS(launch(program, "fails", {}, {buffer_of(out)}, out.data()), Trap);
  CHECK(out[0][0] == 9);
}

void check_atomics(const Program& program) {
  using enum Scalar;
  for (const Scalar type : {u8, i16, i32, u64, i64, f16, bf16, f32, f64}) {
    CAPTURE(name_of(type));
    Matrix cells{type, 1, 5};
    cells.bytes.reserve(cells.bytes.size() + 3);  // the rest of the last one's word
    for (int i = 0; i < 5; ++i) cells.set(i, 5);
    launch(program, text("atomics_{}", name_of(type)), {1, 20}, {buffer_of(cells.bytes)}, cells.bytes.data());
    CHECK(std::array{cells.at(0), cells.at(1), cells.at(2), cells.at(3), cells.at(4)} ==
          std::array<double, 5>{215, 1, 20, 9, 7});
  }
}

/// Every sign and exponent, with mantissas on and beside the ties of every narrow type.
std::vector<float> awkward_floats() {
  std::vector<float> values;
  for (std::uint32_t high = 0; high < 512; ++high) {
    for (std::uint32_t bit = 1U << 11; bit <= 1U << 23; bit *= 2) {
      for (const std::uint32_t low : {bit - 1, bit, bit + 1, 3 * bit, -bit})
        values.push_back(std::bit_cast<float>(high << 23 | (low & 0x7FFFFF)));
    }
  }
  return values;
}

void check_rounding(const Program& program, Scalar type) {
  CAPTURE(name_of(type));
  const std::vector<float> values = awkward_floats();
  std::vector<float> out = values;
  launch(program, text("round_{}", name_of(type)), {1, 1}, {buffer_of(out)}, out.data(), static_cast<int>(out.size()));
  int wrong = 0;
  for (std::size_t i = 0; i < out.size(); ++i) {
    const double expected = convert(Scalar::f32, type, {.f = values[i]}).f;
    wrong +=
        static_cast<int>(std::isnan(expected) ? !std::isnan(out[i])
                                              : out[i] != expected || std::signbit(out[i]) != std::signbit(expected));
  }
  CHECK(wrong == 0);
}

TEST_CASE("the portable primitives agree on both vendors") {
  for (const Family family : {Family::nvidia, Family::cdna}) {
    CAPTURE(family);
    const Program program = with_primitives("portable.cu", family);
    check_threads(program, family == Family::cdna ? 64 : 32);
    check_atomics(program);
    for (const Scalar type : {Scalar::f16, Scalar::bf16, Scalar::tf32}) check_rounding(program, type);
    std::vector<float> out(13, 2);
    launch(program, "arithmetic", {1, 1}, {buffer_of(out)}, out.data(), std::nanf(""));
    CHECK(out == std::vector<float>{8, 5, 3, 0.25, 0.75, -1, 2, 1, 6, -0x1p31, 0, 1, 2});
  }
}

TEST_CASE("arithmetic in PTX, as a function's @cuda form may use") {
  const Program program = load("instructions.cu");
  for (const Scalar type : {Scalar::f8e4m3, Scalar::f8e5m2}) check_rounding(program, type);
  std::vector<std::uint32_t> out(5);
  launch(program, "bits", {}, {buffer_of(out)}, out.data());
  CHECK(out == std::vector<std::uint32_t>{0xFF005511, 0x0F0F33F0, 0x3F802000, 0x44004200, 0x7BFF});
}

TEST_CASE("the blocks of a cluster read each other's shared memory") {
  const Program program = load("instructions.cu");
  std::vector<std::uint32_t> out(4);
  CHECK_THROWS_WITH(launch(program, "neighbours", {3}, {}), says("3 blocks do not make clusters of 2"));
  for (int seed = 0; seed < seeds; ++seed) {
    launch(program, "neighbours", {4, 1, 4, seed}, {buffer_of(out)}, out.data());
    CHECK(out == std::vector<std::uint32_t>{1, 0, 3, 2});
  }
}

}  // namespace
}  // namespace tilec::emulator
