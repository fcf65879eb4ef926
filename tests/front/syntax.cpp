// Reading files: syntax errors, encodings of text, imports and limits.
#include "programs.h"

using namespace tilec;
using namespace tilec::test;

TEST_CASE("a syntax error says what was expected, where") {
  expect_errors({
      {around("let a = 1$\n let b = 2;"), "expected ';' after '1'"},
      {around("y[m, n] = x[m, n]$"), "expected ';' after ']'"},
      {around("y[m, n] = x[m, n$;"), "expected ',' or ']', but found ';'"},
      {around("y[m, n] = (1 + 2$;"), "expected ')', but found ';'"},
      {around("y[m, n] = 1 + $;"), "expected an expression, but found ';'"},
      {around("y[m, n] = max(1, $, 2);"), "found ','"},
      {around("y[m, n] = n > 0 ? 1$;"), "expected ':'"},
      {around("let $while = 1;"), "'while' is a reserved word"},
      {around("let a$;"), "expected '=', but found ';'"},
      {around("if n $= 1 { }"), "'==' compares"},
      {around("if n > 1 $y[m, n] = 0;"), "expected '{'"},
      {around("for t $tiles(N) { }"), "expected 'in'"},
      {around("let a = 0 < n $< 4;"), "comparisons do not chain"},
      {around("let a = n $> > 4;"), "'>>' is written without a space"},
      {around("let a = $.5;"), "digits on both sides"},
      {around("let a = 1$.;"), "digits on both sides"},
      {around("let a = $1.0f;"), "numbers take no suffix"},
      {around("print($\"abc);"), "not closed on its line"},
      {around("print($\"a\\qb\");"), "unknown escape"},
      {around("$/* note"), "never closed"},
      {around("$# note"), "write '//'"},
      {around("let a = max$（1, 2);"), "full-width character"},
      {around("print($“a”);"), "a curly quote"},
      {around("let a =$\u00A01;"), "a special space"},
      {around("let $变量 = 1;"), "only in a comment or a string"},
      {"kernel k() ${ parallel { }", "this '{' is never closed"},
      {"kernel k() { } $}", "expected 'kernel', 'fn', 'const'"},
      {"$void k() { }", "expected 'kernel', 'fn', 'const'"},
      {"kernel k(x $f32[N]) { }", "expected ':'"},
      {"kernel k<T$>() { }", "expected '=' or 'in'"},
      {"kernel k<P in $[]>() { }", "at least one value"},
      {"kernel k(x: f32[N], $x: f32[N]) { }", "'x' is defined twice"},
      {"kernel k() { } kernel $k() { }", "'k' is defined twice"},
      {"fn f(a, $a) { } kernel k() { }", "'a' is defined twice"},
      {"const A = 1; fn $A() { } kernel k() { }", "'A' is defined twice"},
      {"@$metal(\"x\") fn f(x: f32) -> f32 { return x; } kernel k() { }", "@cuda and @hip"},
      {"import $other; kernel k() { }", "expected a string"},
      {"kernel k() { } schedule k { warps $4; }", "'4'"},
  });
}

TEST_CASE("one run reports several errors, and one for each mistake") {
  const std::string syntax = errors_of("const A = ;\n" + around("let a = (1;\n if a { let b = *; }\n let c = 1 1;"));
  CHECK_MESSAGE(count_of(syntax, "error: ") == 4, syntax);
  const std::string meaning = errors_of(around("let a = nothing;\n y[m, n] = a;\n z[m] = x[m];\n j[m, n] = 0.5;"));
  CHECK_MESSAGE(count_of(meaning, "error: ") == 3, meaning);
  CHECK(count_of(errors_of(around(repeated("y[m] = 0;\n", 100))), "error: ") == 20);
}

TEST_CASE("a diagnostic shows the line, a caret and a way out") {
  CHECK(errors_of("kernel k(x: f32[N]) -> (y: f32[N]) {\n  parallel n in tiles(N) { y[n] = sigmod(x[n]); }\n}") ==
        "a.tile:2:35: error: 'sigmod' is not defined\n"
        "    parallel n in tiles(N) { y[n] = sigmod(x[n]); }\n"
        "                                    ^~~~~~\n"
        "help: did you mean 'sigmoid'?\n");
}

TEST_CASE("dropping or doubling any one character gives a kernel or an error in plain words") {
  const std::string source =
      "encoding E<A = 2>(i) = [i / A, i % A];\nconst L = [1, 2];\n"
      "fn f[n](a: f32) -> f32 { if a < 0 { return 0.5; } return sum[n](a); }\n"
      "kernel k<P in [1, 2], F = E<4>>(x: f32[N] as F, N: index) -> (y: f32[N] = 0) {\n"
      "  require N > 0;\n  parallel m in tiles(N) { var v = x[m + 1] ?? L[P - 1]; v += f[t in 0..4](v); y[m] = v; "
      "}\n}\n"
      "schedule k for sm_90 when N > 1 { 1.m.tile = 64; P = 2; }\n";
  REQUIRE(errors_of(source).empty());
  for (size_t i = 0; i < source.size(); ++i) {
    for (const size_t copies : {0, 2}) {
      const std::string errors = errors_of(std::string(source).replace(i, 1, copies, source[i]));
      for (const char* jargon : {"mismatched", "viable", "extraneous", "<EOF>", "expected ,"}) {
        CHECK_MESSAGE(errors.find(jargon) == std::string::npos, errors);
      }
    }
  }
}

TEST_CASE("a file gives the same kernel however it was saved") {
  const auto saved = [](const std::string& newline) {
    return "/// Doubles. 加倍" + newline + "/// Twice." + newline + "kernel k(x: f32[N]) -> (y: f32[N]) {" + newline +
           "\tparallel n in tiles(N) { // 注释" + newline + "y[n] = /* two **/ 2 * x[n]; }" + newline + "}";
  };
  const std::string expected = to_string(checked(saved("\n")));
  for (const std::string& source : {saved("\r\n"), saved("\r"), "\xEF\xBB\xBF" + saved("\r\n") + "// end"}) {
    CHECK(to_string(checked(source)) == expected);
    CHECK(checked(source).documentation == "Doubles. 加倍\nTwice.");
  }
  CHECK_HAS(errors_of("// a\r\n// caf\xE9\r\n"), "a.tile:2:7: error: the byte 0xE9 is not valid UTF-8");
  CHECK_HAS(errors_of("// \xED\xA0\x80"), "not valid UTF-8");
  CHECK_HAS(errors_of(std::string("\xFF\xFEk\0", 4)), "UTF-16");
}

TEST_CASE("only ten words are reserved, and lists may end in a comma") {
  CHECK(errors_of("kernel kernel<const = 1,>(inout inout: f32[in,], as: f32,) { parallel axis in tiles(in), {"
                  "  let (fn, temp,) = (as, const,); let index = 1; var i: index = index; let max = max(fn, temp,); "
                  "inout[axis,] = max(max, 1); } }") == "");
}

TEST_CASE("imports") {
  const std::map<std::string, std::string> files{
      {"b.tile", "import \"d.tile\"; const SCALE = 2; fn twice(v) { return v * SCALE; }"},
      {"c.tile", "import \"d.tile\"; const SCALE = 3;"},
      {"d.tile", "const ONE = 1; kernel other() { }"},
      {"loop.tile", "import \"a.tile\";"}};
  const std::string imports = R"(import "b.tile"; import "c.tile";)";
  // A function keeps the names of its own file, and a file that is reached twice is one file.
  CHECK_HAS(to_string(checked(around("j[m, n] = twice(ONE) + SCALE;", imports + "const SCALE = 10;"), {}, files)),
            "j[m, n] = 12");
  CHECK_HAS(errors_of(around("j[m, n] = SCALE;", imports), {}, files), "two imported files define 'SCALE'");
  CHECK_HAS(errors_of(around("", "import \"loop.tile\";"), {}, files), "a.tile -> loop.tile -> a.tile");
  CHECK_HAS(errors_of(around("", "import \"none.tile\";"), {}, files), "cannot find \"none.tile\"");

  const ParsedModule module({"a.tile", around("", imports)}, [&](const std::string& name, const std::string& /*from*/) {
    return std::optional(SourceFile{name, files.at(name)});
  });
  CHECK(module.kernels().size() == 1);
  CHECK(module.files().size() == 4);
  CHECK_THROWS_WITH_AS(module.check("other", {}), has("its kernels are: k"), Error);
}

TEST_CASE("past a limit the refusal names it") {
  CHECK(errors_of(around("let a = " + repeated("(", 90) + "1" + repeated(")", 90) + repeated(" + n", 400) + ";")) ==
        "");
  CHECK_HAS(errors_of(around("let a = " + repeated("(", 100'000))), "nested more than 100 deep");
  CHECK_HAS(errors_of(around(repeated("if true { ", 1000))), "nested more than 100 deep");
  CHECK_HAS(errors_of(around("let a = " + repeated("-", 100'000) + "1;")), "more than 500 operators deep");
  CHECK_HAS(errors_of(around("let a = 1" + repeated("+1", 10'000) + ";")), "more than 500 operators deep");
  CHECK_HAS(errors_of(repeated(" ", 2 << 20)), "the limit is 1048576");
  CHECK_HAS(errors_of(repeated(";", 200'001)), "the limit is 200000");

  const auto chain = [](int length, const char* body) {
    std::string functions = "fn g0(v) { return v; }\n";
    for (int i = 1; i <= length; ++i) functions += text("fn g{}(v) {{ let f = g{}; return {}; }}\n", i, i - 1, body);
    return around(text("let a = g{}(n);", length), functions);
  };
  CHECK_HAS(errors_of(chain(40, "f(v) + f(v)")), "more than 500000 operations");
  CHECK_HAS(errors_of(chain(40, "f((v, v))")), "more than 500000 operations");
  CHECK_HAS(errors_of(chain(2000, "f(v)")), "nested more than 1000 deep");
  CHECK_HAS(errors_of("fn f() { while true { } return 1; } kernel k<A = f()>() { }"), "more than 500000 operations");

  std::map<std::string, std::string> files;
  for (int i = 0; i < 100; ++i) files[std::to_string(i)] = text("import \"{}\";", i + 1);
  CHECK_HAS(errors_of("import \"0\";", {}, files), "imports are nested more than 32 deep");
  files = {{"small", ""}, {"large", repeated(" ", 1'000'000)}};
  CHECK(errors_of(around("", repeated("import \"small\";", 1000)), {}, files) == "");
  CHECK_HAS(errors_of(repeated("import \"small\";", 1001), {}, files), "the limit is 1000 imports");
  CHECK_HAS(errors_of(repeated("import \"large\";", 9), {}, files), "of 8388608 bytes in all");
}
