// NVIDIA's matrix instructions. Their fragments are alike for all types, when counted in registers.
#include <algorithm>

#include "target/matrix.h"

namespace tilec {
namespace {

using enum Scalar;
using fragment::col, fragment::deep, fragment::row;

/// `pattern` with each `{}` replaced by `first`, `first + step`, ..., so many to a line.
std::string numbered(const std::string& pattern, int first, int step, int count, const char* separator = ", ",
                     int per_line = 8, const char* wrap = ",\n        ") {
  std::string list;
  for (int i = 0; i < count; ++i) {
    const int number = first + i * step;
    if (i > 0) list += i % per_line == 0 ? wrap : separator;
    list += vtext(pattern, fmt::make_format_args(number));
  }
  return list;
}

std::string_view ptx_type(Scalar type) {
  switch (type) {
    case i8: return "s8";
    case i32: return "s32";
    case f8e4m3: return "e4m3";
    case f8e5m2: return "e5m2";
    default: return name_of(type);
  }
}

int per_register(Scalar type) { return std::max(32 / bits_of(type), 1); }

std::string sum_operands(Scalar sum, int count) {
  return numbered(text("\"+{}\"(d[{{}}])", sum == f32 ? 'f' : sum == f64 ? 'd' : 'r'), 0, 1, count);
}

std::string register_operands(char array, Scalar type, int count) {
  return numbered(type == f64 ? text("\"d\"({}[{{}}])", array) : text("\"r\"(word({} + {{}}))", array), 0,
                  per_register(type), count);
}

Primitive mma_primitive(const MatrixCall& call) {
  const Scalar sum = widened(call.a);
  const int depth = 8 * per_register(call.a);
  const std::string name = text("mma_m16n8k{}_{}", depth, call.types());
  return {name, text(R"(DEVICE void {0}({1}* d, const {2}* a, const {3}* b) {{
  asm("mma.sync.aligned.m16n8k{4}.row.col.{5}.{6}.{7}.{5} {{%0,%1,%2,%3}}, {{%4,%5,%6,%7}}, {{%8,%9}}, {{%0,%1,%2,%3}};"
      : {8}
      : {9}, {10});
}}
)",
                     name, name_of(sum), name_of(call.a), name_of(call.b), depth, ptx_type(sum), ptx_type(call.a),
                     ptx_type(call.b), sum_operands(sum, 4), register_operands('a', call.a, 4),
                     register_operands('b', call.b, 2))};
}

MatrixInstruction mma(const std::vector<Scalar>& inputs) {
  const int run = per_register(inputs[0]);
  MatrixInstruction instruction{
      .inputs = inputs,
      .rows = 16,
      .columns = 8,
      .depth = 8 * run,
      .most_columns = 8,
      .a = {fragment::depth_run(run), {deep(run), deep(2 * run), row(1), row(2), row(4)}},
      .b = {fragment::depth_run(run), {deep(run), deep(2 * run), col(1), col(2), col(4)}},
      .result = {{col(1), row(8)}, {col(2), col(4), row(1), row(2), row(4)}},
      .primitive = mma_primitive,
      .wants_depth_innermost = bits_of(inputs[0]) == 8,  // or each byte takes a load of its own
      .truncates_sums = inputs[0] == f8e4m3};
  instruction.a.registers.insert(instruction.a.registers.end(), {row(8), deep(4 * run)});
  instruction.b.registers.push_back(deep(4 * run));
  return instruction;
}

/// Before sm_90 there is only a shape of half the rows and half the depth.
MatrixInstruction mma_in_quarters() {
  MatrixInstruction instruction = mma({f64});
  instruction.primitive = [](const MatrixCall&) {
    return Primitive{"mma_m16n8k8_f64", R"(DEVICE void mma_m16n8k8_f64(f64* d, const f64* a, const f64* b) {
#pragma unroll
  for (int i = 0; i < 4; ++i)
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+d"(d[i % 2 * 2]), "+d"(d[i % 2 * 2 + 1]) : "d"(a[i]), "d"(b[i / 2]));
}
)"};
  };
  return instruction;
}

Primitive wgmma_primitive(const MatrixCall& call) {
  const Scalar sum = widened(call.a);
  const std::string shape = text("m64n{}k{}", call.columns, 8 * per_register(call.a));
  const std::string name = text("wgmma_{}_{}_{}{}", shape, call.types(),
                                call.a_in_registers    ? 'r'
                                : call.a_is_transposed ? 't'
                                                       : 'n',
                                call.b_is_transposed ? 't' : 'n');
  const int sums = call.columns / 2;
  const int b = sums + (call.a_in_registers ? 4 : 1);
  const std::string a_operands = numbered("%{}", sums, 1, b - sums, ",");
  // Only floats have signs to choose, and only 16-bit ones may be transposed.
  std::string immediates = is_float(sum) ? ", 1, 1" : "";
  if (bits_of(call.a) == 16 && !call.a_in_registers) immediates += call.a_is_transposed ? ", 1" : ", 0";
  if (bits_of(call.a) == 16) immediates += call.b_is_transposed ? ", 1" : ", 0";
  return {name,
          text(R"(DEVICE void {0}({1}* d, {2} a, u64 b, bool accumulate) {{
  asm volatile(
      "{{ .reg .pred p; setp.ne.u32 p, %{3}, 0; wgmma.mma_async.sync.aligned.{4}.{5}.{6}.{7} {{"
      "{8}}}, {9}, %{10}, p{11}; }}"
      : {12}
      : {13}, "l"(b), "r"(u32(accumulate)));
}}
)",
               name, name_of(sum), call.a_in_registers ? text("const {}*", name_of(call.a)) : "u64", b + 1, shape,
               ptx_type(sum), ptx_type(call.a), ptx_type(call.b), numbered("%{}", 0, 1, sums, ",", 22, ",\"\n      \""),
               call.a_in_registers ? "{" + a_operands + "}" : a_operands, b, immediates, sum_operands(sum, sums),
               call.a_in_registers ? register_operands('a', call.a, 4) : R"("l"(a))")};
}

/// Four warps, each with the fragments of `mma.sync`.
MatrixInstruction wgmma(const std::vector<Scalar>& inputs) {
  MatrixInstruction instruction = mma(inputs);
  instruction.rows = 64;
  instruction.most_columns = 256;
  instruction.a.warps = instruction.result.warps = {row(16), row(32)};
  instruction.primitive = wgmma_primitive;
  instruction.wants_depth_innermost = bits_of(inputs[0]) != 16;
  return instruction;
}

}  // namespace

const std::vector<Offer>& nvidia_instructions() {
  constexpr int kLatest = 9999;
  static const std::vector<Offer> table{
      {90, 90, wgmma({f16})},       {90, 90, wgmma({bf16})},
      {90, 90, wgmma({tf32})},      {90, 90, wgmma({f8e4m3, f8e5m2})},
      {90, 90, wgmma({i8, u8})},    {80, kLatest, mma({f16})},
      {80, kLatest, mma({bf16})},   {80, kLatest, mma({tf32})},
      {80, kLatest, mma({i8, u8})}, {89, kLatest, mma({f8e4m3, f8e5m2})},
      {80, 89, mma_in_quarters()},  {90, kLatest, mma({f64})},
  };
  return table;
}

}  // namespace tilec
