// A tiny program for each mistake of meaning.
#include "programs.h"

using namespace tilec;
using namespace tilec::test;

TEST_CASE("mistakes in names and kinds") {
  expect_errors({
      {around("y[m, n] = $bais[n];"), "did you mean 'bias'?"},
      {around("y[m, n] = $bias[n];"), "'bias' is optional, and was not given"},
      {around("y[m, n] = $x;"), "load from it"},
      {around("y[m, n] = $N(1);"), "'N' is not a function"},
      {around("y[m, n] = $sum[n];"), "is not called"},
      {around("let a = $0..4;"), "a range is not a value"},
      {around("let a = $tiles(4);"), "only after the 'in'"},
      {around("let a = x[$t in N, n];"), "expected an index or an axis"},
      {around("let (a, c) = $(1, 2, 3);"), "expected a tuple of 2, but this is a tuple of 3"},
      {around("let a = $print(\"a\");"), "a call that returns nothing"},
      {around("if true { let a = 1; } y[m, n] = $a;"), "'a' is not defined"},
      {around("let a = $m.index;"), "their size is not given"},
      {around("let a = $m.end;"), "start, stop, size and index"},
      {around("let a = L[$2];", "const L = [1, 2];"), "index 2 is outside a list of 2"},
      {around("let a = A;", "const A = B + 1; const B = $A;"), "A -> B -> A"},
  });
}

TEST_CASE("mistakes in types") {
  expect_errors({
      {around("j[m, n] = $x[m, n];"), "'j' has type i32, but this value has type f32"},
      {around("y[m, n] = $i[m, n];"), "cast it, as in f32(x)"},
      {around("j[m, n] = $0.5;"), "'j' has type i32"},
      {around("var a = 0; a = $0.5;"), "'a' has type index"},
      {around("let a = $u[m] + i[m, n];"), "u32 and i32 differ in sign"},
      {around("let a = $u[m] + n;"), "u32 and index differ in sign"},
      {around("let a = $i[m, n] < 3000000000;"), "3000000000 does not fit in i32"},
      {around("let a = $u[m] > -1;"), "-1 does not fit in u32"},
      {around("let a = $99999999999999999999;"), "does not fit in 64 bits"},
      {around("let a = $1e999;"), "outside the range of f64"},
      {around("let a = $true + 1;"), "a bool does not mix"},
      {around("let a = $-true;"), "a bool is not a number"},
      {around("let a = sum[n]($n > 1);"), "'sum' works on numbers"},
      {around("let a = $x[m, n] & 1;"), "for integers"},
      {around("if $n { }"), "expected a condition, but this is the axis n"},
      {around("let a = x[m, $1.5];"), "expected an integer"},
      {around("let a = $n / 0;"), "divides by zero"},
      {around("let a = $bitcast(u16, x[m, n]);"), "u16 has 16 bits, but f32 has 32"},
      {around("let a = $dot[n](x[m, n], h[m, n]);"), "have f32 and bf16"},
      {around("$atomic_or(y[m, n], 1);"), "does not work on f32"},
      {around("let a = $n > 0 ? (1, 2) : 3;"), "one side is a tuple of 2"},
  });
}

TEST_CASE("mistakes in axes and indices") {
  expect_errors({
      {around("z[m] = $x[m, n];"), "has the axis n, which the index of 'z' lacks"},
      {around("var a: f32[m] = 0; a = $x[m, n];"), "has the axis n, which 'a' lacks"},
      {around("var a: f32[m] = $x[m, n];"), "has the axis n, which 'a' lacks"},
      {around("var a: f32[$N] = 0;"), "expected an axis"},
      {around("let a = $x[m];"), "'x' has 2 dimensions, but is given 1 index"},
      {around("let v = x[m, n]; let a = $v[m, n];"), "only a tensor takes plain indices"},
      {around("let v = x[m, n]; let a = v[n = 0, $n = 1];"), "two indices"},
      {around("let a = x[m, n] + $1 ?? 0;"), "must follow a load"},
      {around("let a = sum[$N](x[m, n]);"), "expected an axis"},
      {around("let a = sum[n, $n](x[m, n]);"), "named twice"},
      {around("let a = $sum(x[m, n]);"), "'sum' is called as sum[n](v)"},
      {around("let a = $cumsum[m, n](x[m, n]);"), "takes one axis"},
      {around("let a = $softmax[t in N](x[m, t]);"), "exists only inside this call"},
      {around("if n > 0 { $z[m] = 1; }"), "the condition around this has the axis n"},
      {around("var a = 0; if n > 0 { $a = 1; }"), "which 'a' lacks"},
      {around("for t in 4 { if n > t { $break; } }"), "its condition has the axis n"},
      {around("while $n > 0 { }"), "the condition of a 'while' is a scalar"},
      {around("for t in $m + 1 { }"), "a range's bound is a scalar"},
      {around("for t in tiles(N, $M) { }"), "must be known at compile time"},
      {around("for t in tiles(N, $0) { }"), "must be from 1"},
  });
}

TEST_CASE("mistakes in statements") {
  expect_errors({
      {around("$x[m, n] = 0;"), "declare it as 'inout x'"},
      {around("let a = 1; $a = 2;"), "declare it with 'var'"},
      {around("$y = 0;"), "store to its elements"},
      {around("var a = x[m, n]; $a[n] = 0;"), "assigned whole"},
      {around("$x[m, n] == 0;"), "not used"},
      {around("$break;"), "only in a 'for' or a 'while'"},
      {around("for t in 4 { f(); }", "fn f() { $break; }"), "only in a 'for' or a 'while'"},
      {around("$return;"), "only in a function"},
      {around("$require N > 0;"), "write assert"},
      {around("$parallel { }"), "outside other blocks"},
      {around("temp t: f32[$N];"), "must be known at compile time"},
      {around("temp $t: f32[4096, 4096];"), "cannot be on chip"},
      {around("temp $t: f32;"), "needs a type and a shape"},
      {around("temp t: f32[4] = $x[m, n];"), "a fill is a scalar"},
      {"kernel k() -> (y: f32[]) { $y[] = 1; }", "inside a 'parallel' block"},
      {"kernel k(x: f32[]) { let a = $x[]; }", "cannot load from a tensor"},
      {"kernel k(N: index) { axis n in N; let a = $n + 1; }", "is a scalar"},
      {"kernel k(N: index) { parallel $n in reverse(N) { } }", "no order to reverse"},
      {"kernel k(N: index) { parallel n in N, $n in N { } }", "defined twice"},
      {"kernel k(x: i32[N]) { parallel n in sum[$t in N](x[t]) { } }", "can only load scalars"},
      {"kernel k<D = 3>() { require $D % 2 == 0; }", "'require D % 2 == 0' does not hold"},
  });
}

TEST_CASE("mistakes in functions") {
  expect_errors({
      {around("let a = f(1);", "fn f(v) { return w(v); } fn w(v) { return $f(v); }"), "f -> w -> f"},
      {around("let a = $f(1, 2);", "fn f(v) { return v; }"), "takes 0 axes and 1 argument, but is given 0 and 2"},
      {around("let a = f(n);", "fn $f(v) { if v > 0 { return 1; } }"), "without returning a value"},
      {around("let a = f(1);", "fn f(v) { return $N; }"), "in this call of 'f'"},
      {around("let a = f($n);", "fn f(v: f32) { return v; }"), "'v' has type f32"},
      {around("let a = f($h);", "fn f(t: f32[M, N]) { return 1; }"), "'h' is one of bf16"},
      {around("let a = $sigmoid(true);"), "inside the standard library's 'sigmoid'"},
      {around("let a = f(n);", "fn f(v) { for t in 4 { if v > t { $return t; } } return 0; }"), "inside a loop"},
      {around("let a = f(1);", "@cuda(\"v\") fn $f(v) { return v; }"), "needs an element type"},
      {around("fn f(p, q) { return p + q + $x[0, 0]; } let a = reduce[n](f, x[m, n], 0);"), "a combiner cannot load"},
      {around("fn f(p, q) { $y[0, 0] = p; return q; } let a = scan[n](f, x[m, n]);"), "a combiner cannot write"},
      {around("fn f(p, q) { $for t in N { } return q; } let a = scan[n](f, x[m, n]);"), "length is not constant"},
      {around("fn f(p, q) { return $p / q; } let a = scan[n](f, i[m, n]);"), "a combiner cannot fail"},
      {around("fn f(p, q) { return p + q + n; } let a = scan[n]($f, x[m, n]);"), "works on scalars"},
      {around("fn f(p, q) { return (p, q); } let a = scan[n]($f, x[m, n]);"), "combines 1 value"},
      {around("let a = reduce[n](max, x[m, n], $(0, 0));"), "expected 1 identity"},
  });
}

TEST_CASE("mistakes in signatures") {
  expect_errors({
      {"kernel k() -> (y: f32[$N]) { }", "by a parameter 'N: index'"},
      {"kernel k(x: f32[2 * $N]) { }", "a size is bound by"},
      {"kernel k(x: u4[M, $N]) { }", "'N' is not defined"},
      {"kernel k(x: $float[N]) { }", "'float' is not defined"},
      {"kernel k(x: f32[$-1]) { }", "cannot be negative"},
      {"kernel k() -> ($y: f32) { }", "a tensor of one element is written f32[]"},
      {"kernel k(x: f32[N] = $0) { }", "only an output can be filled"},
      {"kernel k() -> (inout $y: f32[]) { }", "among the inputs"},
      {"kernel k() -> (y: f32[$cores()]) { }", "only in a kernel's body"},
      {"kernel k(N: index, e: index = $N) { }", "must be known at compile time"},
      {"kernel k<L = $[1, 2]>() { }", "a type, a number, a function or an encoding"},
      {"kernel k<P in [1, $f32]>() { }", "expected an integer"},
  });
}

TEST_CASE("an encoding must be one to one") {
  const auto with = [](const std::string& encoding) {
    return "encoding " + encoding + "; kernel k(M: index, N: index, x: f32[M, N] as E) { }";
  };
  expect_errors({
      {with("$E(i, j) = [i, j / 8]"), "it loses j % 8"},
      {with("$E(i, j) = [i % 8, j]"), "it loses i / 8"},
      {with("$E(i, j) = [i / 16, i % 4, j]"), "it loses i / 4 % 4"},
      {with("$E(i, j) = [i]"), "it loses j"},
      {with("$E(i, j) = [i / 4, i % 6, j]"), "at 4 and at 6"},
      {with("E(i, j) = [i, j, $i % 2]"), "repeats"},
      {with("$E(i, j) = [i / 4, j / 4, i % 4 ^ j % 4, j % 4 ^ i % 4]"), "not one to one"},
      {with("E(i, j) = [i, j / 3, $j % 3 ^ i % 3]"), "a power of two"},
      {with("E(i, j) = [i, j / 4, $j % 4 ^ i]"), "a power of two"},
      {with("E(i, j) = [i, $j + 1]"), "not a digit"},
      {with("E(i, j) = [i, j / $0]"), "must be from 1"},
      {"encoding E(i) = [i]; kernel k(x: f32[M, N] as $E) { }", "takes 1 index"},
      {"encoding E(i) = [i]; kernel k(x: f32[N] as E pad $1) { }", "only an output's padding"},
      {"encoding E(i) = [i / 2, i % 2]; kernel k(x: f32[$N] as E) { }", "'N' is not defined"},
  });
  for (const char* entries :
       {"[j, i]", "[i / 3, j, i % 3]", "[i, j / 8, j % 8 ^ i % 8]", "[i, j / 8, j % 8 ^ j / 2 % 4]",
        "[i / 1, j, i % 1]", "[i, j / 8, j % 8 ^ i / 4 % 2 ^ j / 8 % 8]"}) {
    CHECK(errors_of(with(std::string("E(i, j) = ") + entries)) == "");
  }
  const Kernel swizzled = checked(with("E(i, j) = [i, j / 8, i % 8 ^ j % 8]"));
  CHECK(swizzled.arguments[2].tensor->encoding[2][0].index == 1);
}

TEST_CASE("stores that race or depend on the schedule") {
  const auto block = [](const std::string& head, const std::string& body) {
    return "kernel k(x: f32[M, N], at: i32[M + 1]) -> (y: f32[M], c: i32[]) { parallel " + head + " { " + body + " } }";
  };
  expect_errors({
      {block("m in M, n in N", "$y[m] = x[m, n];"), "every run of 'n' stores to the same elements of 'y'"},
      {block("m in tiles(M)", "$c[] = 1;"), "every run of 'm'"},
      {block("m in M", "for t in M { let s = t + 1; $y[s] = 0; }"), "every run of 'm'"},
      {block("m in M, n in tiles(N)", "$y[m] = sum[n](x[m, n]);"), "a result over one run of 'n'"},
      {block("m in tiles(M)", "$y[m] = cumsum[m](x[m, 0]);"), "a result over one run of 'm'"},
      {block("m in tiles(M)", "$y[m] = sort[m](x[m, 0]);"), "a result over one run of 'm'"},
      {block("m in tiles(M)", "var v = 0.0; for t in 2 { $y[m] = v; v = dot[m](x[m, t], x[m, t]); }"),
       "one run of 'm'"},
      {block("m in tiles(M)", "temp t: f32[1]; t[0] = max[m](x[m, 0]); $y[m] = t[0];"), "one run of 'm'"},
  });
  for (const std::string& source : {
           block("e in M, m in tiles(at[e]..at[e + 1])", "y[m] = 1;"),
           block("m in M, n in N", "if n == 0 { y[m] = 1; }"),
           block("m in M", "for t in at[m]..at[m + 1] { y[t] = 1; }"),
           block("m in M", "var t = 0; if m > 0 { t = 1; } y[t] = 1;"),
           block("m in M", "y[atomic_add(c[], 1)] = 1;"),
           block("m in M, n in tiles(N)", "atomic_add(y[m], sum[n](x[m, n]));"),
           block("m in tiles(M, 32)", "y[m.index] = sum[m](x[m, 0]);"),
           block("m in tiles(M)", "y[atomic_add(c[], i32(m.size)) + cumsum[m](1) - 1] = x[m, 0];"),
           block("", "c[] = 1;"),
       }) {
    CHECK_MESSAGE(errors_of(source) == "", source);
  }
}

TEST_CASE("mistakes in schedules") {
  const auto with = [](const std::string& lines) { return around("let v = x[m, n];", "schedule k { " + lines + " }"); };
  expect_errors({
      {with("$wrps = 4;"), "did you mean 'warps'?"},
      {with("$m.tiles = 4;"), "did you mean 'tile'?"},
      {with("$tile = 4;"), "write NAME.tile"},
      {with("$m.warps = 4;"), "a knob of one block"},
      {with("$q.tile = 4;"), "has no axis or loop 'q'"},
      {with("$m.via = tma;"), "has no tensor 'm'"},
      {with("$w.place = shared;"), "has no named value 'w'"},
      {with("$order = [m, q];"), "has no axis or loop 'q'"},
      {with("order = $[m, m];"), "different axes"},
      {with("m.tile = $0;"), "a positive integer"},
      {with("m.tile = $N;"), "known at compile time"},
      {with("persistent = $1;"), "true or false"},
      {with("x.via = $dma;"), "direct or async or tma"},
      {with("$2.warps = 4;"), "there is no block 2"},
      {with("warps = 4; $1.warps = 8;"), "set twice"},
      {around("", "schedule k when $M { }"), "expected a condition"},
      {around("", "schedule $kk { }"), "no kernel 'kk'"},
      {"kernel k<P in [1, 2]>() { } schedule k { P = $3; }", "not one of the values of 'P'"},
  });
  CHECK(checked(with("x.swizzle = 64;")).schedules.at(0).knobs.at(0).subject == "x");
}
