// Loops, branches, variables and functions.
#include "support/check.h"

namespace tilec::test {
namespace {

TEST_CASE("while and break") {
  const Function collatz = kernel(R"(
    kernel collatz(start: i32[N]) -> (steps: i32[N]) {
      parallel i in N {
        var x = start[i];
        var count: i32 = 0;
        while x != 1 {
          if count == 50 { break; }
          if x % 2 == 0 { x = x / 2; } else { x = 3 * x + 1; }
          count += 1;
        }
        steps[i] = count;
      }
    })");
  check(collatz, {{"start", list(i32, {1, 2, 3, 7, 27})}}, {{"steps", list(i32, {0, 1, 7, 16, 50})}});
}

TEST_CASE("while on a reduction") {
  const Function halve = kernel(R"(
    kernel halve(x: i32[M, N]) -> (y: i32[M, N]) {
      require N <= 512;
      parallel m in M {
        axis n in N;
        var row = x[m, n];
        while max[n](row) > 9 { row = row / 2; }
        y[m, n] = row;
      }
    })");
  const Array x = table(i32, {4, 300}, [](int m, int n) { return n == 290 ? 9 << (3 * m) : n % 7 << m; });
  check(halve, {{"x", x}},
        {{"y", table(i32, {4, 300}, [&](int m, int n) { return static_cast<int>(x(m, n)) >> (3 * m); })}});
}

TEST_CASE("break leaves only the inner loop of tiles") {
  const Function leading = kernel(R"(
    kernel leading(x: i32[M, K]) -> (y: i32[M]) {
      parallel {
        for m in M {
          var total: i32 = 0;
          for k in tiles(K, 32) {
            if any[k](x[m, k] < 0) { break; }
            total += sum[k](x[m, k]);
          }
          y[m] = total;
        }
      }
    })");
  const Array x = table(i32, {4, 150}, [](int m, int k) { return k == 70 * m ? -1 : 1; });
  check(leading, {{"x", x}}, {{"y", list(i32, {0, 64, 128, 150})}});
}

TEST_CASE("for in order and in reverse and nested") {
  const Function digits = kernel(R"(
    kernel digits(x: i32[N]) -> (forwards: i32[], backwards: i32[], nested: i32[]) {
      parallel {
        var a: i32 = 0;
        var b: i32 = 0;
        var c: i32 = 0;
        for i in N { a = a * 10 + x[i]; }
        for i in reverse(1..N) { b = b * 10 + x[i]; }
        for i in N..2 { b = -1; }
        for i in 3, j in i..3 { c = c * 10 + x[i] + x[j]; }
        forwards[] = a;
        backwards[] = b;
        nested[] = c;
      }
    })");
  check(digits, {{"x", list(i32, {1, 2, 4, 8})}},
        {{"forwards", single(i32, 1248)}, {"backwards", single(i32, 842)}, {"nested", single(i32, 235468)}});
}

TEST_CASE("reversed tiles carry a value") {
  const Function suffix = kernel(R"(
    kernel suffix(x: i32[M, K]) -> (y: i32[M, K]) {
      parallel m in tiles(M) {
        var later: i32[m] = 0;
        for k in reverse(tiles(K)) {
          later += sum[k](x[m, k]);
          y[m, k] = later - cumsum[k](x[m, k]);
        }
      }
    })");
  const Array x = whole(i32, {9, 333}, -50, 50, 1);
  const Array y =
      table(i32, {9, 333}, [&](int m, int k) { return sum(332 - k, [&](int i) { return x(m, 332 - i); }); });
  check(suffix, {{"x", x}}, {{"y", y}});
}

TEST_CASE("tiles of a given size and their bounds") {
  const Function runs = kernel(R"(
    kernel runs(x: i32[N]) -> (y: i32[cdiv(N - 3, 24), 3]) {
      require N >= 3;
      parallel n in tiles(3..N, 24) {
        y[n.index, 0] = n.start;
        y[n.index, 1] = n.stop;
        y[n.index, 2] = sum[n](x[n]);
      }
    })");
  check(runs, {{"x", table(i32, {60}, [](int n) { return n; })}},
        {{"y", Array(i32, {3, 3}, {3, 27, 348, 27, 51, 924, 51, 60, 495})}});
}

TEST_CASE("ranges loaded from tensors") {
  const Function segments = kernel(R"(
    kernel segments(x: i32[N], lo: i32[G], hi: i32[G]) -> (whole: i32[G], looped: i32[G]) {
      parallel g in G {
        whole[g] = sum[n in lo[g]..hi[g]](x[n]);
        var total: i32 = 0;
        for n in tiles(lo[g]..hi[g]) { total += sum[n](x[n]); }
        looped[g] = total;
      }
    })");
  const Array totals = list(i32, {499500, 0, 0, 18, 999});
  check(segments,
        {{"x", table(i32, {1000}, [](int n) { return n; })},
         {"lo", list(i32, {0, 7, 900, 5, 999})},
         {"hi", list(i32, {1000, 7, 3, 8, 1000})}},
        {{"whole", totals}, {"looped", totals}});
}

TEST_CASE("a parallel range that depends on another") {
  const Function triangle = kernel(R"(
    kernel triangle(N: index) -> (y: i32[N, N] = -1) {
      parallel i in N, j in tiles(i + 1) { y[i, j] = i * j; }
    })");
  check(triangle, {{"N", 41}}, {{"y", table(i32, {41, 41}, [](int i, int j) { return j <= i ? i * j : -1; })}});
}

TEST_CASE("if on a loaded scalar") {
  const Function branches = kernel(R"(
    kernel branches(x: i32[M, N], mode: i32[M]) -> (y: i32[M, N]) {
      parallel m in M {
        axis n in N;
        if mode[m] == 0 { y[m, n] = max[n](x[m, n]); }
        else if mode[m] == 1 { y[m, n] = -x[m, n]; }
        else { y[m, n] = 7; }
      }
    })");
  const Array x = table(i32, {4, 200}, [](int m, int n) { return m - n; }), mode = list(i32, {1, 0, 2, 0});
  const Array y = table(i32, {4, 200}, [&](int m, int n) { return mode(m) == 0 ? m : mode(m) == 1 ? n - m : 7; });
  check(branches, {{"x", x}, {"mode", mode}}, {{"y", y}});
}

TEST_CASE("if with axes masks stores and assignments but not reductions") {
  const Function masked = kernel(R"(
    kernel masked(x: i32[M, N]) -> (y: i32[M, N] = 100, z: i32[M, N]) {
      parallel m in tiles(M) {
        axis n in N;
        var v = x[m, n];
        if x[m, n] > 0 {
          y[m, n] = sum[n](x[m, n]);
          if n % 2 == 0 { v = 1000; }
        } else {
          v = -v;
        }
        z[m, n] = v;
      }
    })");
  const Array x = whole(i32, {11, 45}, -9, 9, 1);
  const Array y =
      table(i32, {11, 45}, [&](int m, int n) { return x(m, n) > 0 ? sum(45, [&](int i) { return x(m, i); }) : 100; });
  const Array z = table(i32, {11, 45}, [&](int m, int n) { return x(m, n) <= 0 ? -x(m, n) : n % 2 ? x(m, n) : 1000; });
  check(masked, {{"x", x}}, {{"y", y}, {"z", z}});
}

TEST_CASE("if on a size chooses among parallel blocks") {
  const Function either = kernel(R"(
    kernel either(x: i32[N], limit: index) -> (y: i32[N]) {
      let spare = limit - N;
      if spare >= 0 { parallel n in tiles(N) { y[n] = x[n] + spare; } }
      else { parallel n in N { y[n] = -x[n]; } }
    })");
  const Array x = list(i32, {1, 2, 3});
  check(either, {{"x", x}, {"limit", 13}}, {{"y", list(i32, {11, 12, 13})}});
  check(either, {{"x", x}, {"limit", 2}}, {{"y", list(i32, {-1, -2, -3})}});
}

TEST_CASE("tuples are assigned at once") {
  const Function fibonacci = kernel(R"(
    fn step(a, b) { return (b, a + b); }
    kernel fibonacci(x: i64[N], steps: index) -> (y: i64[N]) {
      parallel n in tiles(N) {
        var a: i64[n] = 0;
        var b = x[n];
        for i in steps { (a, b) = step(a, b); }
        y[n] = a;
      }
    })");
  check(fibonacci, {{"x", list(i64, {1, -2})}, {"steps", 60}}, {{"y", list(i64, {1548008755920, -3096017511840})}});
}

TEST_CASE("a variable of a narrow type rounds each time") {
  const Function stuck = kernel(R"(
    kernel stuck(x: bf16[N]) -> (narrow: f32[N], wide: f32[N]) {
      parallel n in tiles(N) {
        var a: bf16[n] = x[n];
        var b = x[n];
        for i in 10 { a += 1; b += 1; }
        narrow[n] = a;
        wide[n] = b;
      }
    })");
  check(stuck, {{"x", list(bf16, {0, 250})}}, {{"narrow", list(f32, {10, 256})}, {"wide", list(f32, {10, 260})}},
        {.exact = true});
}

TEST_CASE("functions take axes and tensors and functions") {
  const Function calls = kernel(R"(
    const WEIGHTS = [1, 10, 100];
    fn relu(x) { return x + 1; }  // shadows the library's
    fn twice(f, x) { return f(f(x)); }
    fn window(t, at) {
      var total = t[at] * 0;
      for i in 3 { total += WEIGHTS[i] * (t[at + i] ?? 0); }
      return total;
    }
    fn spread[n](v) { return max[n](v) - min[n](v); }
    kernel calls(x: i32[N], offset: i32) -> (y: i32[N], z: i32[N]) {
      fn shifted(v: i32) { return v + offset; }
      parallel {
        axis n in N;
        y[n] = window(x, n);
        z[n] = twice(relu, shifted(x[n])) * spread[n](x[n]);
      }
    })");
  check(calls, {{"x", list(i32, {1, 2, 3, 4})}, {"offset", 5}},
        {{"y", list(i32, {321, 432, 43, 4})}, {"z", list(i32, {24, 27, 30, 33})}});
}

TEST_CASE("imports") {
  const std::string source = R"(
    import "packed.tile";
    import "attention.tile";
    kernel imported(x: f32[M, N]) -> (y: f32[M, N] as Blocked<2, 2>) {
      parallel m in tiles(M), n in tiles(N) { y[m, n] = round(x[m, n] * LOG2E); }
    })";
  check(jit::Module::from_source(source, {"samples"}).kernel(), {{"x", Array(f32, {2, 2}, {10, 20, 30, 100})}},
        {{"y", Array(f32, {1, 1, 2, 2}, {14, 43, 29, 144})}}, {.exact = true});
}

TEST_CASE("a function with a native body") {
  const Function bits = kernel(R"tile(
    @cuda("__popc(x)") @hip("__builtin_popcount(x)")
    fn ones(x: u32) -> i32 {
      var count: i32 = 0;
      for i in 32 { count += i32(x >> u32(i) & 1); }
      return count;
    }
    kernel bits(x: u32[N]) -> (y: i32[N]) { parallel n in tiles(N) { y[n] = ones(x[n]); } })tile");
  check(bits, {{"x", list(u32, {0, 7, 0x80000001, 0xffffffff})}}, {{"y", list(i32, {0, 3, 2, 32})}},
        {.everywhere = true});
}

TEST_CASE("names that C++ or CUDA reserves") {
  const Function names = kernel(R"(
    kernel main(int: i32[class], threadIdx: i32) -> (float: i32[class]) {
      parallel blockIdx in tiles(class) {
        let (tiles, sum, __syncthreads) = (int[blockIdx], threadIdx, 2);
        float[blockIdx] = (tiles + sum) * __syncthreads;
      }
    })");
  check(names, {{"int", list(i32, {1, 2})}, {"threadIdx", 10}}, {{"float", list(i32, {22, 24})}});
}

}  // namespace
}  // namespace tilec::test
