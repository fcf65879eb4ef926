// AMD's matrix instructions, built on the 16 x 16 ones. The fragments follow the tables of AMD's Matrix Instruction
// Calculator.
//
// The operands are swapped and the result is read transposed, so that a lane has neighbours within a row. Where such a
// result lies as `a` does, one product feeds the next with no move.
#include <algorithm>

#include "target/matrix.h"

namespace tilec {
namespace {

using enum Scalar;
using fragment::col, fragment::deep;
using Steps = std::vector<Fragment::Step>;

struct Builtin {
  /// After `__builtin_amdgcn_`. {0} and {1} are the operands; {2} and {3} their kinds of fp8; {4} and {5} their signs.
  const char* call;
  const char* element;  // of the vectors that it takes
  int element_bytes;
  int run;             // of the depth, in each lane
  int repeats = 1;     // several in a row let a lane load a longer run at once
  int sets = 1;        // of 16 columns
  int generation = 0;  // if only one has it: a file may hold another's of the same shape
};

/// All lines but the first.
std::string indented(std::string lines) {
  for (size_t at = lines.find('\n'); at != std::string::npos; at = lines.find('\n', at + 1)) lines.insert(at + 1, "  ");
  return lines;
}

Primitive primitive_of(const Builtin& builtin, int depth, const MatrixCall& call, int sums) {
  const auto kind = [](Scalar type) { return type == f8e4m3 || type == f8e4m3fnuz ? "fp8" : "bf8"; };
  const auto operand = [&](char array) {
    return builtin.repeats == 1 ? text("read<Operand>({})", array)
                                : text("read<Operand>({} + i * {})", array, builtin.run);
  };
  const std::string first = operand('b');
  const std::string second = operand('a');
  const char* first_kind = kind(call.b);
  const char* second_kind = kind(call.a);
  const bool first_is_signed = is_signed(call.b);
  const bool second_is_signed = is_signed(call.a);
  const int bytes = builtin.run * bytes_of(call.a);
  const Scalar sum = widened(call.a);
  const std::string name = text("{:.4}_16x{}x{}_{}", builtin.call, 16 * builtin.sets, depth, call.types()) +
                           (builtin.generation == 0 ? "" : text("_{}", builtin.generation));
  const std::string invocation = vtext(
      builtin.call, fmt::make_format_args(first, second, first_kind, second_kind, first_is_signed, second_is_signed));
  std::string steps =
      text("Sum sum = read<Sum>(d);\n{}sum = __builtin_amdgcn_{};\nwrite(d, {});",
           builtin.repeats == 1 ? "" : text("for (int i = 0; i < {}; ++i) ", builtin.repeats), invocation,
           // LLVM would load every step's operands first, and RDNA has no room for them.
           name.starts_with("wmma") ? "in_order(sum)" : "sum");
  if (builtin.sets > 1) {
    steps = text("for (int set = 0; set < {}; ++set, d += {}, b += {}) {{\n  {}\n}}", builtin.sets, sums,
                 builtin.run * builtin.repeats, indented(steps));
  }
  return {name, text(R"(DEVICE void {0}({1}* d, const {2}* a, const {3}* b) {{
  typedef {4} Operand{5};
  typedef {1} Sum __attribute__((vector_size({6})));
  {7}
}}
)",
                     name, name_of(sum), name_of(call.a), name_of(call.b), builtin.element,
                     bytes == builtin.element_bytes ? "" : text(" __attribute__((vector_size({})))", bytes),
                     sums * bytes_of(sum), indented(steps))};
}

/// The low four bits of the lane's number always pick a row, or `b`'s column. Any order of the depth serves that both
/// operands share, so the `upper_lanes` simply take the next runs.
MatrixInstruction instruction(const std::vector<Scalar>& inputs, const Builtin& builtin, const Steps& upper_lanes,
                              const Steps& result_registers, const Steps& result_lanes) {
  const auto after_sixteen = [](Side side, const Steps& rest) {
    Steps steps{{side, 1}, {side, 2}, {side, 4}, {side, 8}};
    steps.insert(steps.end(), rest.begin(), rest.end());
    return steps;
  };
  const int run = builtin.run * builtin.repeats;
  const int depth = std::max(run, 2 * upper_lanes.back().stride);
  const int sums = 1 << result_registers.size();
  return {.inputs = inputs,
          .rows = 16,
          .columns = 16,
          .depth = depth,
          .most_columns = 16,
          .a = {fragment::depth_run(run), after_sixteen(Side::row, upper_lanes)},
          .b = {fragment::depth_run(run), after_sixteen(Side::column, upper_lanes)},
          .result = {result_registers, after_sixteen(Side::row, result_lanes)},
          .primitive = [=](const MatrixCall& call) { return primitive_of(builtin, depth, call, sums); },
          .wants_depth_innermost = true};  // no load transposes
}

MatrixInstruction mfma(const std::vector<Scalar>& inputs, const Builtin& builtin) {
  const int run = builtin.run * builtin.repeats;
  const Steps low{col(1), col(2)};
  const Steps high{col(4), col(8)};
  const bool is_f64 = inputs[0] == f64;
  MatrixInstruction one =
      instruction(inputs, builtin, {deep(run), deep(2 * run)}, is_f64 ? high : low, is_f64 ? low : high);
  if (builtin.sets == 1) return one;
  // Two sets take every other four columns, so that a lane's results are a run of eight, as its operands are.
  one.columns = one.most_columns = 32;
  one.b.registers.push_back(col(4));
  one.result.registers.push_back(col(4));
  one.b.lanes[2] = one.result.lanes[4] = col(8);
  one.b.lanes[3] = one.result.lanes[5] = col(16);
  return one;
}

/// Both halves of the wave hold the same operands, and get alternate results. Those are made runs of eight columns by
/// giving the columns to `b`'s lanes in another order.
MatrixInstruction wmma_11(const std::vector<Scalar>& inputs, const Builtin& builtin) {
  MatrixInstruction one = instruction(inputs, builtin, {deep(0)}, {col(1), col(2), col(4)}, {col(8)});
  one.b.lanes = {col(8), col(1), col(2), col(4), deep(0)};
  return one;
}

MatrixInstruction wmma_12(const std::vector<Scalar>& inputs, const Builtin& builtin) {
  return instruction(inputs, builtin, {deep(builtin.run * builtin.repeats)}, {col(1), col(2), col(4)}, {col(8)});
}

struct Row {
  int first, last;
  MatrixInstruction (*make)(const std::vector<Scalar>&, const Builtin&);
  std::vector<Scalar> inputs;
  Builtin builtin;
};

/// Where a lane's run is 8 bytes, a form of twice the depth comes first: only 16-byte loads are free of conflicts.
std::vector<Offer> offers_of(const std::vector<Row>& rows) {
  std::vector<Offer> offers;
  for (auto [first, last, make, inputs, builtin] : rows) {
    builtin.generation = first == last ? first : 0;
    if (builtin.run * builtin.repeats * bytes_of(inputs[0]) == 8) {
      Builtin doubled = builtin;
      doubled.repeats *= 2;
      for (doubled.sets = bits_of(inputs[0]) == 16 ? 2 : 1; doubled.sets > 0; --doubled.sets)
        offers.push_back({first, last, make(inputs, doubled)});
    }
    offers.push_back({first, last, make(inputs, builtin)});
  }
  return offers;
}

}  // namespace

const std::vector<Offer>& amd_instructions() {
  static const std::vector<Offer> table = offers_of({
      {910, 942, mfma, {f16}, {"mfma_f32_16x16x16f16({0}, {1}, sum, 0, 0, 0)", "_Float16", 2, 4}},
      {910, 942, mfma, {bf16}, {"mfma_f32_16x16x16bf16_1k({0}, {1}, sum, 0, 0, 0)", "short", 2, 4}},
      {942, 942, mfma, {tf32}, {"mfma_f32_16x16x8_xf32({0}, {1}, sum, 0, 0, 0)", "float", 4, 2, 2}},
      {910, 942, mfma, {f32}, {"mfma_f32_16x16x4f32({0}, {1}, sum, 0, 0, 0)", "float", 4, 1, 4}},
      {910, 942, mfma, {f64}, {"mfma_f64_16x16x4f64({0}, {1}, sum, 0, 0, 0)", "double", 8, 1, 2}},
      {910, 910, mfma, {i8}, {"mfma_i32_16x16x16i8({0}, {1}, sum, 0, 0, 0)", "int", 4, 4, 2}},
      {942, 942, mfma, {i8}, {"mfma_i32_16x16x32_i8({0}, {1}, sum, 0, 0, 0)", "long", 8, 8}},
      {942, 942, mfma, {f8e4m3fnuz, f8e5m2fnuz}, {"mfma_f32_16x16x32_{2}_{3}({0}, {1}, sum, 0, 0, 0)", "long", 8, 8}},
      {1100, 1100, wmma_11, {f16}, {"wmma_f32_16x16x16_f16_w32({0}, {1}, sum)", "_Float16", 2, 16}},
      {1100, 1100, wmma_11, {bf16}, {"wmma_f32_16x16x16_bf16_w32({0}, {1}, sum)", "short", 2, 16}},
      {1100, 1100, wmma_11, {i8, u8}, {"wmma_i32_16x16x16_iu8_w32({4}, {0}, {5}, {1}, sum, false)", "int", 4, 16}},
      {1201, 1201, wmma_12, {f16}, {"wmma_f32_16x16x16_f16_w32_gfx12({0}, {1}, sum)", "_Float16", 2, 8}},
      {1201, 1201, wmma_12, {bf16}, {"wmma_f32_16x16x16_bf16_w32_gfx12({0}, {1}, sum)", "short", 2, 8}},
      {1201, 1201, wmma_12, {i8, u8}, {"wmma_i32_16x16x16_iu8_w32_gfx12({4}, {0}, {5}, {1}, sum, false)", "int", 4, 8}},
      {1201, 1201, wmma_12, {f8e4m3, f8e5m2}, {"wmma_f32_16x16x16_{2}_{3}_w32_gfx12({0}, {1}, sum)", "int", 4, 8}},
  });
  return table;
}

}  // namespace tilec
