// What the checker builds.
#include "programs.h"

using namespace tilec;
using namespace tilec::test;

namespace {

/// An expression as it stands alone.
Expr value_of(const std::string& expression, const std::string& items = "") {
  Expr value;
  each_stmt(checked(around("print(\"\", " + expression + ");", items)).body, [&](const Stmt& stmt) {
    if (const auto* print = stmt.as<Print>()) value = print->values[0];
  });
  return value;
}

std::string dump(const std::string& statements, const std::string& items = "") {
  return to_string(checked(around(statements, items)).body);
}

Instance::Given given(Scalar type, std::vector<int64_t> extents) { return {type, std::move(extents)}; }

}  // namespace

TEST_CASE("each operation works in the type that the rules give") {
  const std::pair<const char*, const char*> cases[] = {
      {"1", "index"},
      {"1.5", "f32"},
      {"0xFFFFFFFFFFFFFFFF", "u64"},
      {"h[m, n] + h[m, n]", "f32"},
      {"-h[m, n]", "f32"},
      {"b[m] + b[m]", "i32"},
      {"b[m] + u[m]", "u32"},
      {"u[m] * 0x9E3779B9 & ~0xFF", "u32"},
      {"i[m, n] + 1", "i32"},
      {"i[m, n] + n", "index"},
      {"i[m, n] * 0.5", "f32"},
      {"n * f64(x[m, n])", "f64"},
      {"sqrt(n)", "f32"},
      {"abs(i[m, n])", "i32"},
      {"n > 0 ? h[m, n] : h[m, 0]", "bf16"},
      {"n > 0 ? h[m, n] : -inf", "bf16"},
      {"n > 0 ? h[m, n] : 0.1", "f32"},
      {"n > 0 ? b[m] : 255", "u8"},
      {"n > 0 ? b[m] : -1", "i32"},
      {"u[m] + (n > 0 ? 1 : 0)", "u32"},
      {"h[m, n + 1] ?? 0", "bf16"},
      {"h[m, n + 1] ?? 257", "f32"},
      {"max(h[m, n], 0)", "bf16"},
      {"min(h[m, n], x[m, n])", "f32"},
      {"sum[n](h[m, n])", "f32"},
      {"sum[n](b[m])", "i32"},
      {"mean[n](i[m, n])", "f32"},
      {"dot[n](i8(i[m, n]), i8(i[m, n]))", "i32"},
      {"dot[n](f8e4m3(x[m, n]), f8e5m2(x[m, n]))", "f32"},
      {"argmax[n](h[m, n])", "index"},
      {"sort[n](h[m, n])", "bf16"},
      {"like(h, 1)", "bf16"},
      {"highest(i8)", "i8"},
      {"random(1, n)", "f32"},
  };
  for (const auto& [expression, type] : cases) {
    const std::string source = expression;
    CHECK_MESSAGE(std::string(name_of(value_of(source)->type)) == type, source);
  }
}

TEST_CASE("operators bind as documented, and constants fold") {
  const std::pair<const char*, int64_t> cases[] = {
      {"2 + 3 * 4", 14},
      {"1 << 2 + 1", 8},
      {"64 >> 2 >> 1", 8},
      {"6 & 3 == 2", 1},
      {"1 | 6 ^ 3 & 2", 5},
      {"-7 / 2", -4},
      {"-7 % 2", 1},
      {"cdiv(-7, 2)", -3},
      {"true || false && false", 1},
      {"10 - 3 - 2", 5},
      {"f32 == f32", 1},
      {"gelu != silu", 1},
      {"bias ? 1 : 2", 2},
      {"false ? 1 : true ? 2 : 3", 2},
      {"L[1][0]", 3},
      {"clamp(9, 0, 4)", 4},
      {"FACTORIAL", 120},
      {"max", 2},
      {"bias && bias[0] > 0", 0},
  };
  const std::string items =
      "const L = [[1, 2], [3]]; const FACTORIAL = factorial(5); const max = max(1, 2);"
      "fn factorial(n) { var r = 1; for i in 1..n + 1 { r *= i; } return r; }";
  for (const auto& [expression, value] : cases) {
    const std::string source = expression;
    CHECK_MESSAGE(integer_value(value_of(source, items)).value_or(-99) == value, source);
  }
  CHECK(value_of("f64(0) + 0.1")->number().f == 0.1);
}

TEST_CASE("conversions are explicit, and only where they are needed") {
  CHECK_HAS(dump("g[m, n] = h[m, n];"), "g[m, n] = h\n");
  CHECK_HAS(dump("g[m, n] = h[m, n] * 2;"), "g[m, n] = bf16(f32(h) * 2.)");
  CHECK_HAS(dump("g[m, n] = relu(h[m, n]);"), "g[m, n] = bf16(max(f32(h), 0.))");
  CHECK_HAS(dump("z[m] = dot[n](h[m, n], h[m, n]);"), "dot[n](h, h)");
  CHECK_HAS(dump("z[m] = dot[n](h[m, n], h[m, 0]);"), "reduce[n](f32(h) * f32(h))");
  CHECK(value_of("precise(exp(x[m, n]))")->precise);
  CHECK(value_of("precise(sigmoid(x[m, n]))")->precise);
  CHECK_FALSE(value_of("precise(x[m, n]) / 3")->precise);
}

TEST_CASE("conditions guard checks, and mask loads and stores") {
  const std::string selected = dump("y[m, n] = n < 3 ? x[m, n + 1] + x[m, 0] : 0;");
  CHECK_HAS(selected,
            "check[m, n] !(n < 3) || 0 <= n + 1 && n + 1 < N else \"index out of range in dimension 1 of 'x'\"");
  CHECK_HAS(selected, "x[m, n + 1 where n < 3]");
  CHECK_HAS(selected, "= x[m, 0]\n");
  CHECK_HAS(dump("if n < 3 { y[m, n] = 1; } else { j[m, n] = 2; }"), "j[m, n] = 2 where !(n < 3)");
  CHECK_HAS(dump("var a: f32[n] = 0; if n < 3 { a = 1; }"), "a = n < 3 ? 1. : a");
  CHECK(count_of(dump("let a = x[m, n + 1] ?? 0; let c = n / 4;"), "check") == 0);
}

TEST_CASE("a native function keeps its texts beside its body") {
  const Expr call =
      value_of("fast(h[m, n])", R"tile(@cuda("__expf(v)") fn fast(v: f32) -> f32 { let e = exp(v); return e; })tile");
  REQUIRE(call->op == Op::native);
  CHECK(call->native().cuda == "__expf(v)");
  CHECK(call->native().hip.empty());
  CHECK(call->native().parameters == std::vector<std::string>{"v"});
  CHECK(same(call->args[0], make(Op::exp, {call->args[1]})));
}

TEST_CASE("a dot warns where arithmetic made its operands f32") {
  const auto warnings = [](const std::string& operand) {
    return checked(around("let v = " + operand + "; z[m] = dot[n](v, v);")).warnings;
  };
  REQUIRE(warnings("h[m, n] * 2").size() == 1);
  CHECK_HAS(warnings("silu(h[m, n])").at(0), "warning: this 'dot' runs in f32");
  for (const char* quiet : {"x[m, n] * 2", "f32(h[m, n]) * 2", "bf16(h[m, n] * 2)"}) CHECK(warnings(quiet).empty());
}

TEST_CASE("the library's code lies at its call") {
  each_stmt(checked(around("y[m, n] = softmax[n](x[m, n]);")).body, [](const Stmt& stmt) {
    CHECK(stmt.where.file->path == "a.tile");
    if (stmt.as<Fold>() != nullptr) CHECK(stmt.where.line == 6);
  });
}

TEST_CASE("the signature binds sizes and checks shapes") {
  const Kernel kernel = checked(
      "encoding E(i, j) = [j / 4, i, j % 4];"
      "kernel k<P = 2>(at: i32[G + P], w: u4[R, K], e: f32[S, K] as E, K: i32, eps: f32 = 1) -> (y: f32[G, S] = 7) {"
      "  require G > /* at least */ R; }");
  const std::string signature = to_string(kernel.signature);
  for (const char* part :
       {"let G: index = at.size0 - 2", "let R: index = w.size0", "let S: index = e.size1", "2 <= at.size0",
        "w.size1 == cdiv(index(K), 2)", "e.size2 == 4", "0 <= index(K)", "y.size1 == S"}) {
    CHECK_HAS(signature, part);
  }
  CHECK(kernel.arguments[4].default_value->number().f == 1);
  CHECK(kernel.arguments[5].tensor->fill->number().f == 7);
  CHECK(kernel.body[0].as<Check>()->message == "'require G > R' does not hold: R = {}, G = {}");
}

TEST_CASE("parameters are defined, inferred or left at their defaults") {
  const std::string source =
      "encoding B<A = 2>(i) = [i / A, i % A];"
      "kernel k<T = bf16, Q = u4, D = 8, HALF = D / 2, S = 0.5, F = relu, E = B<4>>(x: T[N, D], q: Q[D], bias: T[N]?)"
      "  -> (y: T[HALF] as E pad F(-S), extra: T[bias ? 1 : 2]?) { }";
  const auto last = [&](const Instance& instance) { return checked(source, instance).arguments.back().tensor; };
  CHECK(last({})->type == Scalar::bf16);
  CHECK(last({})->encoding[1][0].modulus == 4);
  Instance instance{.tensors = {{"x", given(Scalar::f16, {3, 64})}, {"q", given(Scalar::u8, {32})}}};
  CHECK(last(instance)->type == Scalar::f16);
  CHECK(integer_value(last(instance)->shape[0]) == 32);
  CHECK(checked(source, instance).arguments[1].tensor->type == Scalar::u4);
  instance.defines = {{"T", "f32"}, {"S", "3"}, {"F", "abs"}, {"E", "B<16>"}};
  CHECK(last(instance)->type == Scalar::f32);
  CHECK(last(instance)->pad->number().f == 3);
  CHECK(last(instance)->encoding[1][0].modulus == 16);
  CHECK(integer_value(last({.tensors = {{"extra", {}}}})->shape[0]) == 2);
  CHECK(integer_value(last({.tensors = {{"extra", {}}, {"bias", {}}}})->shape[0]) == 1);
  CHECK_HAS(errors_of(source, {.defines = {{"D", "f32"}}}), "-D D:1:1: error: expected an integer");
  CHECK_HAS(errors_of(source, {.defines = {{"D", "1 +"}}}), "expected an expression");
  CHECK_HAS(errors_of(source, {.defines = {{"half", "1"}}}), "did you mean 'HALF'?");
}

TEST_CASE("schedules") {
  const std::string source =
      "kernel k<P in [4, 1, 8], T = f32>(x: T[N]) -> (y: f32[P]) { parallel { } parallel n in tiles(P) { y[n] = 0; } }"
      "schedule k when T == bf16 { gone.tile = 1; }"
      "schedule k for sm_90 when N > 64 { P = 8; 2.n.tile = 2 * P; 2.order = [n]; x.via = tma; persistent = true; }"
      "schedule k for sm_90 { P = 1; }";
  const auto parts = [&](const Instance& instance) {
    return *integer_value(checked(source, instance).arguments[1].tensor->shape[0]);
  };
  CHECK(parts({.target = "sm_80"}) == 4);
  CHECK(parts({.tensors = {{"x", given(Scalar::f32, {100})}}, .target = "sm_90"}) == 8);
  CHECK(parts({.tensors = {{"x", given(Scalar::f32, {10})}}, .target = "sm_90"}) == 1);
  CHECK(parts({.settings = {"warps=4", "P=4"}, .target = "sm_90"}) == 4);
  CHECK_HAS(errors_of(source, {.settings = {"wraps=4"}}), "'wraps' is neither a knob");

  const std::vector<WrittenSchedule> schedules = checked(source, {.target = "sm_90"}).schedules;
  REQUIRE(schedules.size() == 1);
  CHECK(to_string(schedules[0].when) == "64 < N");
  REQUIRE(schedules[0].knobs.size() == 4);
  CHECK(schedules[0].knobs[0].block == 2);
  CHECK(schedules[0].knobs[0].number == 16);
  CHECK(schedules[0].knobs[2].words == std::vector<std::string>{"tma"});

  const ParsedModule module({"a.tile", source}, {}, {{"tuned.tile", "schedule k { warps = 2; }"}});
  CHECK(module.check("k", {}).schedules.at(0).where.file->path == "tuned.tile");

  const std::vector<Knob> knobs = parse_knobs({"2.m.tile=128", "P=4", "order=[n, m]", "specialize = false;"});
  REQUIRE(knobs.size() == 3);
  CHECK(knobs[0].subject == "m");
  CHECK(knobs[0].number == 128);
  CHECK(knobs[1].words == std::vector<std::string>{"n", "m"});
  CHECK_THROWS_WITH_AS(parse_knobs({"m.tile=big"}), has("takes a positive integer"), Error);
}
