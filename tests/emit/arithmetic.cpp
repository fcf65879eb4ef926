// Printed arithmetic against `apply`, in the emulator and on a GPU if there is one.
#include <doctest/doctest.h>

#include <cmath>
#include <limits>
#include <random>

#include "running.h"

namespace tilec::trees {
namespace {

constexpr int type_count = static_cast<int>(Scalar::f64) + 1;
constexpr int case_count = 32 * threads;
constexpr double infinity = std::numeric_limits<double>::infinity();

Scalar type_at(uint64_t position) { return static_cast<Scalar>(position % type_count); }

std::vector<Number> edges_of(Scalar type) {
  std::vector<Number> edges{highest(type), lowest(type), from_bits(type, type == Scalar::tf32 ? 1 << 13 : 1)};
  if (is_float(type)) {
    for (const double size : {0.0,           0.25,     0.5,    1.0,      1.5,         2.5,    7.0,
                              127.5,         256.0,    0x1p31, 0x1p32,   0x1p63,      0x1p64, 0x1p127,
                              0x1.f37c8ap95,  // very near a multiple of pi / 2
                              0x1.8p-127,    0x1p-126, 1e-20,  infinity, std::nan("")}) {
      for (const double value : {size, -size}) edges.push_back(convert(Scalar::f64, type, {.f = value}));
    }
  } else {
    for (const int64_t size :
         {0LL, 1LL, 2LL, 3LL, 7LL, 8LL, 31LL, 32LL, 33LL, 63LL, 64LL, 255LL, 1LL << 31, 1LL << 32}) {
      for (const int64_t value : {size, -size}) edges.push_back(convert(Scalar::i64, type, {.i = value}));
    }
  }
  return edges;
}

/// Any bits, an everyday value, or one at or beside a tie between two neighbours in some other type.
Number random_value(Scalar type, std::mt19937_64& random) {
  const auto of_bits = [](Scalar of, uint64_t bits) { return from_bits(of, of == Scalar::tf32 ? bits << 13 : bits); };
  const uint64_t bits = random();
  const Scalar other = type_at(random());
  if (random() % 4 == 0 || type == Scalar::tf32) return of_bits(type, bits);
  if (!is_float(other)) return convert(Scalar::f64, type, {.f = static_cast<double>(bits >> 11) * 0x1p-50 - 4});
  const double tie = of_bits(other, bits).f / 2 + of_bits(other, bits + 1).f / 2;
  return from_bits(type, to_bits(type, convert(Scalar::f64, type, {.f = tie})) + random() % 3 - 1);
}

/// Operands for each type: every pair of edges, then seeded ones.
struct Cases {
  std::vector<Expr> first, second;
  std::vector<Number> numbers;  // by type, operand and case

  Cases() {
    std::mt19937_64 random(1);
    for (int t = 0; t < type_count; ++t) {
      const Scalar type = type_at(t);
      const std::vector<Number> edges = edges_of(type);
      first.push_back(tilec::ref(make_symbol(text("a_{}", name_of(type)), type)));
      second.push_back(tilec::ref(make_symbol(text("b_{}", name_of(type)), type)));
      for (const size_t period : {size_t{1}, edges.size()}) {
        for (size_t i = 0; i < case_count; ++i) {
          numbers.push_back(i < edges.size() * edges.size() ? edges[i / period % edges.size()]
                                                            : random_value(type, random));
        }
      }
    }
  }

  const Expr& a(Scalar type) const { return first[static_cast<int>(type)]; }
  const Expr& b(Scalar type) const { return second[static_cast<int>(type)]; }
  const Expr& operand(int column) const { return (column % 2 == 0 ? first : second)[column / 2]; }
};

/// As it lies in a register: an i4 has its sign extended.
uint64_t register_bits(Scalar type, Number value) { return to_bits(type == Scalar::i4 ? Scalar::i8 : type, value); }

/// The error that docs/generated-code.md allows.
double allowance(const Expr& probe, double argument, double exact) {
  const bool is_single = probe->type == Scalar::f32;
  const double ulp = is_single ? std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23)
                               : std::ldexp(1.0, std::max(std::ilogb(exact), -1022) - 52);
  if (probe->precise || !is_single) return probe->op >= Op::exp && probe->op != Op::sqrt ? 4 * ulp : 0;
  const double flushed = exact <= 0x1p-126 ? 0x1p-126 : 0;
  switch (probe->op) {
    case Op::div:
    case Op::sqrt:
    case Op::rsqrt: return 2 * ulp;
    case Op::exp2: return 2 * ulp + flushed;
    case Op::exp: return (2 + 1.173 * std::fabs(argument)) * ulp + flushed;
    case Op::log:
    case Op::log2: return argument >= 0.5 && argument <= 2 ? std::exp2(-21.41) : 3 * ulp;
    case Op::tanh:
    case Op::erf: return 2e-6 * std::fabs(exact) + ulp;
    case Op::sin:
    case Op::cos: return 4 * ulp;
    default: return probe->op >= Op::exp ? 4 * ulp : 0;
  }
}

bool agrees(const Expr& probe, const Values& values, uint64_t bits) {
  const Number exact = evaluate(probe, values);
  const int spare = 64 - 8 * bytes_of(probe->type);
  if (bits << spare == register_bits(probe->type, exact) << spare) return true;
  if (!is_float(probe->type)) return false;
  const double got = from_bits(probe->type, bits).f;
  if (std::isnan(exact.f)) return std::isnan(got);
  if (probe->op < Op::div || !std::isfinite(exact.f)) return false;
  const double allowed = allowance(probe, evaluate(probe->args[0], values).f, exact.f);
  return allowed > 0 && std::fabs(got - exact.f) <= allowed;
}

/// Each thread reads one case's operands, and writes the value of every probe.
Kernel kernel_for(const Cases& cases, const std::vector<Expr>& probes) {
  const Tensor in = vector_of(Scalar::u64, "in", Role::input);
  const Tensor out = vector_of(Scalar::u64, "out");
  const Symbol i = make_symbol("i", Scalar::i32);
  const auto slot = [&](size_t column) { return ref(i) + static_cast<int64_t>(column) * case_count; };
  Block body{Let{i, primitive(Scalar::i32, "block_index") * threads + primitive(Scalar::i32, "thread_index")}};
  for (int column = 0; column < 2 * type_count; ++column) {
    const Expr& operand = cases.operand(column);
    body.emplace_back(Let{operand->symbol(), read(operand->type, address(in, slot(column)))});
  }
  for (size_t p = 0; p < probes.size(); ++p) body.push_back(call("write", {address(out, slot(p)), probes[p]}));
  return kernel_of(std::move(body), {pointer_to(in), pointer_to(out)});
}

void check_probes(const Cases& cases, const std::vector<Expr>& probes, const PrintOptions& options = {}) {
  std::vector<uint64_t> in;
  for (size_t i = 0; i < cases.numbers.size(); ++i) {
    in.push_back(register_bits(cases.operand(static_cast<int>(i / case_count))->type, cases.numbers[i]));
  }
  const Kernel kernel = kernel_for(cases, probes);
  check_compiles(kernel, {"sm_80", "gfx942"}, options);
  for (jit::Device* device : devices()) {
    std::vector<uint64_t> out(probes.size() * case_count);
    run(*device, kernel, case_count / threads, {&in, &out}, options);
    for (size_t p = 0; p < probes.size(); ++p) {
      std::vector<int> columns;
      for (int column = 0; column < 2 * type_count; ++column) {
        if (any_node(probes[p], [&](const Expr& part) { return part == cases.operand(column); }))
          columns.push_back(column);
      }
      Values values;
      std::string fault;
      for (int i = 0; i < case_count && fault.empty(); ++i) {
        for (const int column : columns)
          values[cases.operand(column)->symbol()] = cases.numbers[column * case_count + i];
        if (agrees(probes[p], values, out[p * case_count + i])) continue;
        fault = text("{}: {} has the bits {:#x}, not {:#x}, at", device->name(), to_string(probes[p]),
                     out[p * case_count + i], register_bits(probes[p]->type, evaluate(probes[p], values)));
        for (const int column : columns) fault += text(" {:#x}", in[column * case_count + i]);
      }
      CHECK(fault == "");
    }
  }
}

TEST_CASE("every cast and bitcast") {
  const Cases cases;
  std::vector<Expr> probes;
  for (const Expr& a : cases.first) {
    for (int t = 0; t < type_count; ++t) {
      probes.push_back(cast(type_at(t), a));
      if (bits_of(type_at(t)) == bits_of(a->type) && type_at(t) != Scalar::boolean)
        probes.push_back(bitcast(type_at(t), a));
    }
  }
  check_probes(cases, probes);
}

TEST_CASE("every operation on integers and booleans, and every constant at an edge") {
  const Cases cases;
  const Expr& p = cases.a(Scalar::boolean);
  const Expr& q = cases.b(Scalar::boolean);
  std::vector<Expr> probes{negation(p),  both(p, q),
                           either(p, q), make(Op::bit_xor, {p, q}),
                           equals(p, q), make(Op::random_bits, {cases.a(Scalar::u64), cases.b(Scalar::u64)})};
  for (const Scalar type : {Scalar::i32, Scalar::u32, Scalar::i64, Scalar::u64}) {
    const Expr& a = cases.a(type);
    for (const Op op : {Op::neg, Op::bit_not, Op::abs, Op::round}) probes.push_back(make(op, {a}));
    for (int op = static_cast<int>(Op::add); op <= static_cast<int>(Op::le); ++op) {
      probes.push_back(make(static_cast<Op>(op), {a, cases.b(type)}));
    }
    for (const Op op : {Op::add, Op::div, Op::mod, Op::cdiv, Op::shl, Op::shr, Op::lt}) {
      for (const int value : {-1, 3, 8, 64}) probes.push_back(make(op, {a, integer(value, type)}));
    }
    const Expr natural = both(a, constant(type, highest(type)));
    const Expr small = both(cases.b(type), integer(15, type)) + 1;
    for (const Op op : {Op::div, Op::mod, Op::cdiv, Op::shr}) probes.push_back(make(op, {natural, small}, true));
  }
  for (const Expr& a : cases.first) {
    const std::vector<Number> edges = edges_of(a->type);
    for (const Number edge : {edges[0], edges[1], edges[2], edges[4], edges[edges.size() - 3], edges.back()}) {
      probes.push_back(select(p, constant(a->type, edge), a));
    }
  }
  check_probes(cases, probes);
}

TEST_CASE("every operation on floats, fast and precise") {
  const Cases cases;
  std::vector<Expr> probes;
  for (const auto& [type, precise] : {std::pair(Scalar::f32, false), {Scalar::f32, true}, {Scalar::f64, false}}) {
    const Expr& a = cases.a(type);
    probes.push_back(make(Op::neg, {a}));
    for (const Op op : {Op::add, Op::sub, Op::mul, Op::div, Op::mod, Op::cdiv, Op::min, Op::max, Op::eq, Op::ne, Op::lt,
                        Op::le, Op::pow}) {
      probes.push_back(make(op, {a, cases.b(type)}, precise));
    }
    for (int op = static_cast<int>(Op::abs); op < static_cast<int>(Op::pow); ++op) {
      probes.push_back(make(static_cast<Op>(op), {a}, precise));
    }
  }
  for (const Scalar type : {Scalar::f32, Scalar::f64}) probes.push_back(cases.a(type) * cases.b(type) + cases.a(type));
  check_probes(cases, probes, {.fma = false});
}

}  // namespace
}  // namespace tilec::trees
