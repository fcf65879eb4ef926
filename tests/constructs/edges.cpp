// Arithmetic at its edges: every 16-bit input of a narrowing conversion, and operators whose operands are constants.
#include <cmath>

#include "jit/run.h"
#include "support/check.h"

namespace tilec::test {
namespace {

/// The interpreter's arithmetic is held to its definition in tests/interpret.
void check_like_interpreter(const Function& function, const jit::HostArguments& arguments,
                            const std::function<void(const jit::Results&)>& inspect = {}) {
  const jit::Results expected = jit::run(function, jit::interpreter(), arguments);
  if (inspect) inspect(expected);
  for (const std::string& name : devices(true)) {
    if (name == "cpu") continue;
    for (const auto& [output, got] : jit::run(function, jit::device_named(name), arguments))
      CHECK_MESSAGE(inequalities(got, expected.at(output)) == "", name, ": ", output);
  }
}

TEST_CASE("every 16-bit value converts to every type of 8 bits or fewer") {
  const jit::HostTensor patterns(u16, {1 << 16});
  for (int i = 0; i < 1 << 16; ++i) patterns.set(i, {.i = i});
  std::string outputs;
  std::string stores;
  for (const std::string to : {"f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz", "f8e8m0", "i8", "u8"}) {
    outputs += text("to_{0}: {0}[N], ", to);
    stores += text("to_{0}[n] = {0}(v); ", to);
  }
  for (const std::string to : {"f4e2m1", "i4", "u4", "bool"}) {
    outputs += text("to_{}: f32[N], ", to);
    stores += text("to_{0}[n] = f32({0}(v)); ", to);
  }
  for (const std::string from : {"f16", "bf16", "i16", "u16"}) {
    CAPTURE(from);
    check_like_interpreter(kernel(text("kernel narrow(x: u16[N]) -> ({}) {{ parallel n in tiles(N) {{ let v = "
                                       "bitcast({}, x[n]); {} }} }}",
                                       outputs, from, stores)),
                           {{"x", patterns}});
  }
}

/// Each operator takes each edge on either side, once as a constant and once loaded.
void check_folding(Scalar type, const std::vector<std::string>& edges, const std::vector<std::string>& formulas) {
  const std::string name(name_of(type));
  std::string fill;
  std::string body;
  int row = 0;
  for (size_t e = 0; e < edges.size(); ++e) {
    fill += text("x[{}] = {}({}); ", e, name, edges[e]);
    const std::string constant = text("{}({})", name, edges[e]), loaded = text("x[{}]", e);
    for (const std::string& formula : formulas) {
      for (const bool is_left : {false, true}) {
        if (!is_left && formula.find("{1}") == std::string::npos) continue;
        for (const auto& [output, edge] : {std::pair{"folded", constant}, {"computed", loaded}}) {
          const std::string left = is_left ? edge : "v", right = is_left ? "v" : edge;
          const std::string value = vtext(formula, fmt::make_format_args(left, right));
          body += text("{}[{}, n] = {}({});\n", output, row, name, value);
        }
        ++row;
      }
    }
  }
  const Function both = kernel(text(R"(
    kernel both() -> (folded: {0}[{1}, {2}], computed: {0}[{1}, {2}]) {{
      temp x: {0}[{2}];
      parallel {{ {3} }}
      parallel n in tiles({2}) {{ let v = x[n]; {4} }}
    }})",
                                    name, row, edges.size(), fill, body));
  check_like_interpreter(both, {}, [](const jit::Results& results) {
    CHECK(inequalities(results.at("folded"), results.at("computed")) == "");
  });
}

TEST_CASE("an operator gives the same with a constant as with a loaded value") {
  const std::string comparisons = "i32({0} < {1}) + 2 * i32({0} <= {1}) + 4 * i32({0} == {1}) + 8 * i32({0} != {1})";
  const std::vector<std::string> of_integers{"{0} / ({1} == 0 ? 1 : {1})",
                                             "{0} % ({1} == 0 ? 1 : {1})",
                                             "{0} << {1}",
                                             "{0} >> {1}",
                                             "{0} * {1} + ({0} - {1} < {0} ? 1 : 0)",
                                             "({0} & {1}) + 3 * ({0} | {1}) + 5 * ({0} ^ ~{1})",
                                             "max({0}, {1}) + 3 * min(-{0}, abs({1}))",
                                             "cdiv({0}, {1} == 0 ? 1 : {1})",
                                             comparisons};
  SUBCASE("i32") { check_folding(i32, {"0", "-1", "4", "-7", "32", "-2147483648", "2147483647"}, of_integers); }
  SUBCASE("u64") { check_folding(u64, {"0", "1", "8", "7", "64", "i64(-1)"}, of_integers); }
  SUBCASE("f32") {
    // Dividing by a result shows the sign of a zero.
    check_folding(f32, {"0.0", "-0.0", "1.0", "2.5", "inf", "-inf", "nan"},
                  {"precise(1 / ({0} + {1}))", "precise(1 / ({0} - {1}))", "precise(1 / ({0} * {1}))",
                   "precise({0} / {1})", "max({0}, {1})", "min({0}, {1})", comparisons});
  }
}

TEST_CASE("a cast gives the same of a constant as of a loaded value") {
  std::vector<std::string> casts;
  for (int to = 0; to <= static_cast<int>(Scalar::f64); ++to)
    casts.push_back(text("{}({{0}})", name_of(static_cast<Scalar>(to))));
  SUBCASE("i64") { check_folding(i64, {"-1", "129", "2049", "-2147483649", "highest(i64)"}, casts); }
  SUBCASE("f32") { check_folding(f32, {"-0.0", "2.5", "-129.5", "65520.0", "2147483648.0", "-inf", "nan"}, casts); }
}

}  // namespace
}  // namespace tilec::test
