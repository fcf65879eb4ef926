// What the printer writes for small trees.
#include <doctest/doctest.h>

#include "host.h"
#include "trees.h"

namespace tilec::trees {
namespace {

using Scalar::bf16, Scalar::f16, Scalar::f32, Scalar::i32, Scalar::i4, Scalar::i64, Scalar::u32, Scalar::u64;

std::string source_of(const Kernel& kernel, const std::string& target = "sm_90", const PrintOptions& options = {}) {
  return print_device(kernel, target_named(target), options).text;
}

/// The lines between the function's braces.
std::string body_of(Block body, std::vector<Parameter> parameters = {}, const PrintOptions& options = {}) {
  const std::string source = source_of(kernel_of(std::move(body), std::move(parameters)), "sm_90", options);
  const size_t start = source.find("{\n", source.find("probe_kernel(")) + 1;
  return source.substr(start, source.rfind("\n}\n") + 1 - start);
}

bool has(const std::string& source, const std::string& part) { return source.find(part) != std::string::npos; }

/// Three parameters of one type, and how expressions over them are spelled.
struct Operands {
  Expr a, b, c;

  explicit Operands(Scalar type)
      : a(tilec::ref(make_symbol("a", type))),
        b(tilec::ref(make_symbol("b", type))),
        c(tilec::ref(make_symbol("c", type))) {}

  std::string spell(const Expr& value, const PrintOptions& options = {}) const {
    const std::string line = body_of({Let{make_symbol("result", value->type), value}},
                                     {scalar(a->symbol()), scalar(b->symbol()), scalar(c->symbol())}, options);
    const size_t start = line.find(" = ") + 3;
    return line.substr(start, line.rfind(';') - start);
  }
};

Span line_of(const std::string& path, const std::string& contents, int line = 1) {
  return {std::make_shared<SourceFile>(path, contents), line, 1};
}

TEST_CASE("parentheses stand where precedence or a compiler's warning needs them") {
  const Operands x(u32);
  const auto& [a, b, c] = x;
  CHECK(x.spell(a + b * c) == "a + b * c");
  CHECK(x.spell((a + b) * c) == "(a + b) * c");
  CHECK(x.spell(a - b - c) == "a - b - c");
  CHECK(x.spell(a - (b - c)) == "a - (b - c)");
  CHECK(x.spell(a / 4 % 8) == "a / 4 % 8");
  CHECK(x.spell(a * (b / 4)) == "a * (b / 4)");
  CHECK(x.spell(make(Op::shl, {a + b, integer(2, u32)})) == "(a + b) << 2");
  CHECK(x.spell(make(Op::shl, {integer(1, u32), a}, true)) == "1u << a");
  CHECK(x.spell(make(Op::bit_xor, {a, both(b, c)})) == "a ^ (b & c)");
  CHECK(x.spell(equals(both(a, b), c)) == "(a & b) == c");
  CHECK(x.spell(either(less(a, b), both(less(b, c), less(integer(3, u32), c)))) == "a < b || (b < c && c > 3)");
  CHECK(x.spell(equals(negation(less(a, b)), less(b, c))) == "(!(a < b)) == (b < c)");
  CHECK(x.spell(make(Op::neg, {make(Op::neg, {a})})) == "-(-a)");
  CHECK(x.spell(select(less(a, b), a, select(less(b, c), b, zero(u32)))) == "a < b ? a : b < c ? b : 0");
  CHECK(x.spell(select(less(a, b), integer(1, u32), zero(u32)) + c) == "(a < b ? 1u : 0u) + c");
}

TEST_CASE("signed arithmetic is plain only where that means the same") {
  const Operands x(i32);
  CHECK(x.spell(x.a + x.b) == "wrap_add(a, b)");
  CHECK(x.spell(make(Op::add, {x.a, x.b}, true)) == "a + b");
  CHECK(x.spell(x.a / x.b) == "floor_div(a, b)");
  CHECK(x.spell(x.a / x.b, {.precise = true}) == "floor_div(a, b)");
  CHECK(x.spell(make(Op::div, {x.a, x.b}, true)) == "a / b");
  CHECK(x.spell(x.a / 8) == "a >> 3");
  CHECK(x.spell(x.a % 8) == "a & 7");
  const Operands sizes(Scalar::index);
  CHECK(sizes.spell(sizes.a * 128 + -1) == "a * 128 - 1");
  CHECK(sizes.spell(minimum(sizes.a, integer(5))) == "minimum(a, 5ll)");
  CHECK(sizes.spell(constant(i64, lowest(i64))) == "-9223372036854775807ll - 1");
}

TEST_CASE("floats take the fast forms unless asked otherwise") {
  const Operands x(f32);
  const Expr quotient = make(Op::exp, {x.a}) / x.b;
  CHECK(x.spell(quotient) == "fast_div(fast_exp(a), b)");
  CHECK(x.spell(quotient, {.precise = true}) == "expf(a) / b");
  CHECK(x.spell(make(Op::tanh, {x.a}, true)) == "tanhf(a)");
  CHECK(x.spell(x.a / real(128)) == "a / 128.0f");
  CHECK(x.spell(x.a * x.b + real(0.1)) == "a * b + 0.1f");
  CHECK(x.spell(x.a * x.b + x.c, {.fma = false}) == "unfused_mul(a, b) + c");
  CHECK(x.spell(cast(f16, cast(bf16, x.a))) == "f16(f32(bf16(a)))");
}

TEST_CASE("statements read as a person would write them") {
  const Tensor y = vector_of(f32, "y");
  const Symbol acc = make_symbol("acc", f32, {}, true);
  const Symbol count = make_symbol("count", u32, {}, true);
  const auto over_registers = [&](const auto& body) {
    const Symbol r = make_symbol("r", i32);
    return Loop{r, zero(i32), integer(8, i32), integer(1, i32), {body(ref(r))}, -1};
  };
  const Block body{
      Array{acc, 8},
      over_registers([&](const Expr& r) { return Assign{acc, element(acc, r) + real(1), r}; }),
      over_registers([&](const Expr& r) { return call("copy_bytes<4>", {address(y, r), address(acc, r)}); }),
      Let{count, zero(u32)},
      While{{If{less(ref(count), integer(2, u32)),
                {Assign{count, ref(count) + 1}},
                {If{less(ref(count), integer(4, u32)), {call("sync_block")}, {Break{}}}}}}},
  };
  CHECK(body_of(body, {pointer_to(y)}) == R"(
  alignas(16) f32 acc[8];
#pragma unroll
  for (i32 r = 0; r < 8; ++r) acc[r] += 1.0f;
#pragma unroll
  for (i32 r = 0; r < 8; ++r) copy_bytes<4>(y + r, acc + r);
  u32 count = 0;
  while (true) {
    if (count < 2) {
      count += 1;
    } else if (count < 4) {
      sync_block();
    } else {
      break;
    }
  }
)");
}

TEST_CASE("a long statement breaks between arguments, never inside a string") {
  const Symbol wide = make_symbol(std::string(30, 'w'), i64);
  const Expr sum = make(Op::add, {ref(wide), ref(wide)}, true);
  const std::string words = text("{0}\", {0}", std::string(60, 's'));
  CHECK(body_of({Call{primitive(i32, "printf", {sum, sum}, words)}}, {scalar(wide)}) ==
        text("\n  printf(\"{0}\\\", {0}\",\n      {1} + {1},\n      {1} + {1});\n", std::string(60, 's'), wide->name));
}

TEST_CASE("names stay the author's unless they are taken or unsafe") {
  Block body;
  for (const char* name : {"x", "x", "x_2", "class", "class", "a.stride0", "word", "NULL", "M", "__x__y", "\xCE\xB1"}) {
    body.emplace_back(Let{make_symbol(name, i32), zero(i32)});
  }
  std::string expected = "\n";
  for (const char* name :
       {"x", "x_2", "x_2_2", "class_", "class_2", "a_stride0", "word_", "NULL_", "M", "x_y", "xcexb1"}) {
    expected += text("  const i32 {} = 0;\n", name);
  }
  CHECK(body_of(body) == expected);
}

TEST_CASE("a symbol that is out of scope is the compiler's fault") {
  const Symbol inner = make_symbol("inner", Scalar::boolean);
  const Block body{While{{Let{inner, boolean(true)}}}, If{ref(inner), {call("sync_block")}, {}}};
  CHECK_THROWS_AS(body_of(body), InternalError);
}

TEST_CASE("each source line is cited once, and users' text stays text") {
  const Span first = line_of("some/folder/a\nb.tile", "  f(); /* \xE2\x80\xAE */\f // \\ \r\n\tg();\n");
  Span second = first;
  second.line = 2;
  const auto barrier_at = [](const Span& where) { return Stmt(Call{primitive(i32, "sync_block")}, where); };
  const Stmt print = Call{primitive(i32, "printf", {integer(1)}, "\"\\?\?/ \xCE\xB1%lld\n")};
  CHECK(body_of({barrier_at(first), barrier_at(first), barrier_at(second), print}) == R"(
  // a b.tile:1: f(); /*   */  // \ //
  sync_block();
  sync_block();
  // a b.tile:2: g();
  sync_block();
  printf("\"\\?\?/ \316\261%lld\n", 1ll);
)");
}

TEST_CASE("only what is used is pasted, once, after what it needs") {
  const std::string definition = "DEVICE void twice(const void* r) { mbar_arrive(word(r)); }";
  const Symbol r = make_symbol("twice", u32, {}, true);
  const Stmt use = Call{primitive(i32, "twice", {address(r, integer(0))}, definition)};
  const std::string source = source_of(kernel_of({Array{r, 1}, use, use}));
  CHECK(test::count_of(source, definition) == 1);
  CHECK(source.find("T read(") < source.find("u32 word("));
  CHECK(source.find("u32 word(") < source.find(definition));
  CHECK(source.find("void mbar_arrive(") < source.find(definition));
  CHECK(has(source, "twice(twice_2);"));
  for (const char* absent : {"#include", "bf16", "mbar_wait", "f32"}) CHECK_FALSE(has(source, absent));
  CHECK_THROWS_AS(source_of(kernel_of({call("elect_one")}), "gfx942"), InternalError);
}

TEST_CASE("a function's own text replaces its body on that vendor alone") {
  const Symbol x = make_symbol("v", f32);
  const Expr value = native({"squash", "__tanhf(x)", "", {"x"}}, make(Op::tanh, {ref(x)}), {ref(x)});
  const Kernel kernel = kernel_of({Let{make_symbol("y", f32), value}}, {scalar(x)});
  CHECK(has(source_of(kernel), "DEVICE f32 squash_native(f32 x) { return f32(__tanhf(x)); }"));
  CHECK(has(source_of(kernel), "y = squash_native(v);"));
  CHECK(has(source_of(kernel, "gfx942"), "y = fast_tanh(v);"));
}

TEST_CASE("parameters of each kind") {
  Kernel kernel = kernel_of({}, {pointer_to(vector_of(i4, "w", Role::input)),
                                 pointer_to(vector_of(bf16, "y")),
                                 {.kind = Parameter::Kind::map, .symbol = make_symbol("map", u64)},
                                 {.kind = Parameter::Kind::failure, .symbol = make_symbol("record", u64)}});
  kernel.body.push_back(kernel.body[0]);
  const DeviceSource source = print_device(kernel, target_named("sm_90"), {});
  CHECK(source.entries == std::vector<std::string>{"probe_kernel", "probe_kernel_2"});
  CHECK(has(source.text,
            "extern \"C\" __global__ void __launch_bounds__(128, 1)\n"
            "probe_kernel(const u8* w, bf16* y, const __grid_constant__ TensorMap map, u32* record) {\n"));
}

}  // namespace
}  // namespace tilec::trees
