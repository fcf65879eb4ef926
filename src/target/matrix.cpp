#include "target/matrix.h"

#include <algorithm>
#include <array>
#include <bit>

#include "layout/layout.h"

namespace tilec {
namespace {

constexpr Fragment::Step row(int stride) { return {Side::row, stride}; }
constexpr Fragment::Step col(int stride) { return {Side::column, stride}; }
constexpr Fragment::Step deep(int stride) { return {Side::depth, stride}; }

/// `pattern` with each `{}` replaced by 0, 1, ... plus `first`, so many to a line.
std::string numbered(const char* pattern, int first, int count, const char* separator, int per_line, const char* wrap) {
  std::string list;
  for (int i = 0; i < count; ++i) {
    const int number = first + i;
    if (i > 0) list += i % per_line == 0 ? wrap : separator;
    list += vtext(pattern, fmt::make_format_args(number));
  }
  return list;
}

MatrixInstruction mma(Scalar input) {
  const auto primitive = [input](const MatrixCall&) {
    const std::string name = text("mma_m16n8k16_{}", name_of(input));
    return Primitive{name, text(R"(DEVICE void {0}(float* d, const {1}* a, const {1}* b) {{
  asm("mma.sync.aligned.m16n8k16.row.col.f32.{1}.{1}.f32 {{%0,%1,%2,%3}}, {{%4,%5,%6,%7}}, {{%8,%9}}, {{%0,%1,%2,%3}};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(word(a)), "r"(word(a + 2)), "r"(word(a + 4)), "r"(word(a + 6)), "r"(word(b)), "r"(word(b + 2)));
}}
)",
                                name, name_of(input))};
  };
  return {input,
          Scalar::f32,
          16,
          8,
          16,
          8,
          {{deep(1), row(8), deep(8)}, {deep(2), deep(4), row(1), row(2), row(4)}},
          {{deep(1), deep(8)}, {deep(2), deep(4), col(1), col(2), col(4)}},
          {{col(1), row(8)}, {col(2), col(4), row(1), row(2), row(4)}},
          primitive};
}

Primitive wgmma_primitive(Scalar input, const MatrixCall& call) {
  const std::string name = text("wgmma_m64n{}k16_{}_{}{}", call.columns, name_of(input),
                                call.a_in_registers    ? 'r'
                                : call.a_is_transposed ? 't'
                                                       : 'n',
                                call.b_is_transposed ? 't' : 'n');
  const int sums = call.columns / 2;
  const int b = sums + (call.a_in_registers ? 4 : 1);
  const std::string a_operands = numbered("%{}", sums, b - sums, ",", 4, "");
  return {name, text(R"(DEVICE void {0}(float* d, {1} a, u64 b, bool accumulate) {{
  asm volatile(
      "{{ .reg .pred p; setp.ne.u32 p, %{2}, 0; wgmma.mma_async.sync.aligned.m64n{3}k16.f32.{4}.{4} {{"
      "{5}}}, {6}, %{7}, p, 1, 1, {8}{9}; }}"
      : {10}
      : {11}, "l"(b), "r"(u32(accumulate)));
}}
)",
                     name, call.a_in_registers ? text("const {}*", name_of(input)) : "u64", b + 1, call.columns,
                     name_of(input), numbered("%{}", 0, sums, ",", 22, ",\"\n      \""),
                     call.a_in_registers ? "{" + a_operands + "}" : a_operands, b,
                     call.a_in_registers    ? ""
                     : call.a_is_transposed ? "1, "
                                            : "0, ",
                     call.b_is_transposed ? 1 : 0, numbered("\"+f\"(d[{}])", 0, sums, ", ", 8, ",\n        "),
                     call.a_in_registers ? R"("r"(word(a)), "r"(word(a + 2)), "r"(word(a + 4)), "r"(word(a + 6)))"
                                         : R"("l"(a))")};
}

/// Four warps, each with the fragments of `mma.sync`.
MatrixInstruction wgmma(Scalar input) {
  MatrixInstruction instruction = mma(input);
  instruction.rows = 64;
  instruction.most_columns = 256;
  instruction.a.warps = instruction.result.warps = {row(16), row(32)};
  instruction.primitive = [input](const MatrixCall& call) { return wgmma_primitive(input, call); };
  return instruction;
}

/// The instruction's operands are swapped and its result read transposed, so that a result is laid out as `a` is and
/// one product feeds the next.
MatrixInstruction mfma(Scalar input, const char* builtin, const char* element) {
  const auto primitive = [=](const MatrixCall&) {
    const std::string name = text("mfma_16x16x16_{}", name_of(input));
    return Primitive{name, text(R"(DEVICE void {0}(float* d, const {1}* a, const {1}* b) {{
  typedef {2} Operand __attribute__((vector_size(8)));
  typedef float Sum __attribute__((vector_size(16)));
  Operand x, y;
  Sum sum;
  copy_bytes<8>(&x, a);
  copy_bytes<8>(&y, b);
  copy_bytes<16>(&sum, d);
  sum = __builtin_amdgcn_mfma_f32_16x16x16{3}(y, x, sum, 0, 0, 0);
  copy_bytes<16>(d, &sum);
}}
)",
                                name, name_of(input), element, builtin)};
  };
  return {input,
          Scalar::f32,
          16,
          16,
          16,
          16,
          {{deep(1), deep(2)}, {row(1), row(2), row(4), row(8), deep(4), deep(8)}},
          {{deep(1), deep(2)}, {col(1), col(2), col(4), col(8), deep(4), deep(8)}},
          {{col(1), col(2)}, {row(1), row(2), row(4), row(8), col(4), col(8)}},
          primitive};
}

/// The digits of the warp number above the instruction's own.
std::vector<Digit> spread_warps(const Product& product, int count, bool rows_first) {
  const MatrixInstruction& instruction = *product.instruction;
  std::vector<Digit> digits;
  int rows = instruction.rows;
  int columns = instruction.columns;
  // An asynchronous instruction needs its columns in one piece, so warps take the top digits.
  int own_columns = product.columns->size;
  for (int warps = instruction.warps(); warps < count; warps *= 2) {
    const bool has_rows = product.rows->size / rows % 2 == 0;
    const bool has_columns = instruction.is_asynchronous()
                                 ? std::has_single_bit(static_cast<unsigned>(own_columns)) && own_columns > 16
                                 : product.columns->size / columns % 2 == 0;
    const bool rows_are_longer =
        product.rows->size / (rows / instruction.rows) >= product.columns->size / (columns / instruction.columns);
    if (has_rows && (rows_first || instruction.is_asynchronous() || rows_are_longer || !has_columns)) {
      digits.push_back({product.rows, rows});
      rows *= 2;
    } else if (has_columns) {
      digits.push_back({product.columns, instruction.is_asynchronous() ? own_columns /= 2 : columns});
      columns *= 2;
    } else {
      digits.emplace_back();
    }
  }
  return digits;
}

/// Repeats a fragment in registers over what it and the warps leave of two axes, the first fastest.
Layout repeated(const Product& product, const Fragment& fragment, const std::vector<Digit>& outer_warps,
                const Axis& fast, const Axis& slow) {
  const auto placed = [&](const std::vector<Fragment::Step>& steps) {
    const std::array axes{product.rows, product.columns, product.depth};
    std::vector<Digit> digits;
    digits.reserve(steps.size());
    for (const Fragment::Step& step : steps) digits.push_back({axes.at(static_cast<size_t>(step.side)), step.stride});
    return digits;
  };
  Layout layout{placed(fragment.registers), placed(fragment.lanes), placed(fragment.warps)};
  layout.warps.insert(layout.warps.end(), outer_warps.begin(), outer_warps.end());
  for (const Axis& axis : {fast, slow}) {
    for (const Digit& digit : digits_of(axis, 1, axis->size)) {
      const auto has = [&](const std::vector<Digit>& digits) {
        return std::count(digits.begin(), digits.end(), digit) != 0;
      };
      if (!has(layout.registers) && !has(layout.lanes) && !has(layout.warps)) layout.registers.push_back(digit);
    }
  }
  return project(layout, {fast, slow});
}

}  // namespace

std::vector<const MatrixInstruction*> mma_instructions() {
  static const std::array table{mma(Scalar::f16), mma(Scalar::bf16)};
  return {&table[0], &table[1]};
}

std::vector<const MatrixInstruction*> wgmma_instructions() {
  static const std::array table{wgmma(Scalar::f16), wgmma(Scalar::bf16)};
  return {&table[0], &table[1]};
}

std::vector<const MatrixInstruction*> mfma_instructions() {
  static const std::array table{mfma(Scalar::f16, "f16", "_Float16"), mfma(Scalar::bf16, "bf16_1k", "short")};
  return {&table[0], &table[1]};
}

std::optional<Scalar> matrix_input(const Target& target, Scalar type) {
  const bool fits_f16 = is_float(type) && bits_of(type) <= 8 && type != Scalar::f8e8m0;
  for (const Scalar input : {type, fits_f16 ? Scalar::f16 : type}) {
    for (const MatrixInstruction* instruction : target.instructions) {
      if (instruction->input == input) return input;
    }
  }
  return std::nullopt;
}

Layout sum_layout(const Product& product, int warps, bool rows_first) {
  return repeated(product, product.instruction->result, spread_warps(product, warps, rows_first), product.columns,
                  product.rows);
}

Layout operand_layout(const Product& product, Side side, const Layout& sum) {
  const MatrixInstruction& instruction = *product.instruction;
  const std::vector outer_warps(sum.warps.begin() + std::ssize(instruction.result.warps), sum.warps.end());
  return side == Side::row ? repeated(product, instruction.a, outer_warps, product.depth, product.rows)
                           : repeated(product, instruction.b, outer_warps, product.depth, product.columns);
}

}  // namespace tilec
