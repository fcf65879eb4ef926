// Loops of several products: what their rings hold, how the loops are cut, and the order of their runs.
#include <cmath>
#include <regex>

#include "jit/run.h"
#include "support/check.h"

namespace tilec::test {
namespace {

std::string source_of(const Function& function) {
  return jit::typical_source(function, {.sizes = {{"M", 4096}, {"N", 4096}}}, target_named("sm_90")).text;
}

bool has(const std::string& source, const std::string& words) { return source.find(words) != std::string::npos; }

TEST_CASE("a tile that a trip's first and last products both read is loaded once, and held into the next trip") {
  const Function echo = kernel(R"(
    kernel echo(x: f16[M, 64], a: f16[N, 64], at: i32[2]) -> (y: f32[M, 64]) {
      parallel m in tiles(M, 128) {
        axis k in 64;
        var acc: f32[m, k] = 0;
        for n in tiles(at[0]..at[1], 64) {
          let both = a[n, k];
          acc += dot[n](f16(relu(dot[k](x[m, k], both)) * 2), both);
        }
        y[m, k] = acc;
      }
    }
    schedule echo for sm_90 { n.stages = 3; })");
  CHECK(has(source_of(echo), "a_slot_due"));
  for_shapes<2>({{dense, {7, 7}}, {dense, {3, 40}}, {dense, {10, 460}}}, [&](Placement placement, int lo, int hi) {
    const Array x = whole(f16, {400, 64}, -2, 2, 1), values = whole(f16, {512, 64}, -2, 2, 2);
    const Array a = table(f16, {512, 64}, [&](int n, int k) { return n < lo || n >= hi ? NAN : values(n, k); });
    const Array hidden = table(f32, {400, hi - lo}, [&](int m, int i) {
      return 2 * std::max(sum(64, [&](int k) { return x(m, k) * a(lo + i, k); }), 0.0);
    });
    const Array y = table(
        f32, {400, 64}, [&](int m, int k) { return sum(hi - lo, [&](int i) { return hidden(m, i) * a(lo + i, k); }); });
    check(echo, {{"x", x}, {"a", a}, {"at", list(i32, {1.0L * lo, 1.0L * hi})}}, {{"y", y}},
          {.placement = placement, .exact = true});
  });
}

TEST_CASE("a box is no taller than its tensor, unless the rows past its end count") {
  const std::vector<std::string> tiles{"m.tile = 64", "n.tile = 64"};
  const auto is_clipped = [](const Function& function) {
    const jit::Recipe few_rows{.sizes = {{"M", 5}, {"N", 4096}, {"K", 256}}};
    return has(jit::typical_source(function, few_rows, target_named("sm_90")).text, "minimum(M, ");
  };
  const auto product = [&](const std::string& result, const std::string& body) {
    return kernel(text("kernel product(x: f16[M, K], w: f16[N, K]) -> (y: f32{}) {{ {} }}", result, body), {}, tiles);
  };
  const Function plain =
      product("[M, N]", "parallel m in tiles(M), n in tiles(N) { y[m, n] = dot[k in K](x[m, k], w[n, k]); }");
  const Function padded =
      product("[64, N]", "parallel m in tiles(64), n in tiles(N) { y[m, n] = dot[k in K](x[m, k] ?? 0, w[n, k]); }");
  const Function summed = product("[N] = 0", R"(parallel m in tiles(M), n in tiles(N) {
    atomic_add(y[n], sum[m](dot[k in K](x[m, k], w[n, k])));
  })");
  CHECK(is_clipped(plain));
  CHECK(!is_clipped(padded));
  CHECK(!is_clipped(summed));
  for_shapes<1>({{dense, {1}}, {pitched, {37}}, {dense, {64}}}, [&](Placement placement, int M) {
    const Array x = whole(f16, {M, 192}, -2, 2, 1), w = whole(f16, {100, 192}, -2, 2, 2);
    const auto at = [&](int m, int n) { return m < M ? sum(192, [&](int k) { return x(m, k) * w(n, k); }) : 0; };
    const auto expect = [&](const Function& function, const Array& y) {
      check(function, {{"x", x}, {"w", w}}, {{"y", y}}, {.placement = placement, .exact = true});
    };
    expect(plain, table(f32, {M, 100}, at));
    expect(padded, table(f32, {64, 100}, at));
    expect(summed, table(f32, {100}, [&](int n) { return sum(M, [&](int m) { return at(m, n); }); }));
  });
}

TEST_CASE("a vector and a tile that a loop of products loads come through its rings") {
  const Function biased = kernel(R"(
    kernel biased(x: f16[M, 64], w: f16[N, 64], gain: f32[N], bias: f16[M, N]) -> (y: f32[M]) {
      parallel m in tiles(M, 128) {
        axis k in 64;
        var total: f32[m] = 0;
        for n in tiles(N, 64) { total += sum[n](relu(dot[k](x[m, k], w[n, k]) * gain[n] + bias[m, n])); }
        y[m] = total;
      }
    })");
  CHECK(has(source_of(biased), "tma_load_1d(gain_tile"));
  CHECK(has(source_of(biased), "tma_load_2d(bias_tile"));
  for_shapes<1>({{dense, {40}}, {pitched, {403}}, {misaligned, {100}}}, [&](Placement placement, int N) {
    const Array x = whole(f16, {150, 64}, -2, 2, 1), w = whole(f16, {N, 64}, -2, 2, 2);
    const Array gain = whole(f32, {N}, -3, 3, 3), bias = whole(f16, {150, N}, -9, 9, 4);
    const Array y = table(f32, {150}, [&](int m) {
      return sum(N, [&](int n) {
        return std::max(sum(64, [&](int k) { return x(m, k) * w(n, k); }) * gain(n) + bias(m, n), 0.0);
      });
    });
    check(biased, {{"x", x}, {"w", w}, {"gain", gain}, {"bias", bias}}, {{"y", y}},
          {.placement = placement, .exact = true});
  });
}

// Only a card shows the fault that this guards against, which is in ptxas.
TEST_CASE("an operand that is made under a put-off product waits for that product's registers") {
  const Function twins = kernel(R"(
    kernel twins(x: f16[M, 64], a: f16[N, 64], b: f16[N, 64]) -> (y: f32[M, 64]) {
      require N % 64 == 0;
      parallel m in tiles(M, 128) {
        axis k in 64, j in 64;
        var acc: f32[m, j] = 0;
        for n in tiles(N, 64) {
          let hidden = f16(relu(dot[k](x[m, k], a[n, k])));
          acc += dot[n](hidden, b[n, j]);
        }
        y[m, j] = acc;
      }
    })");
  CHECK(has(source_of(twins), "copy_apart<16>(hidden_held"));
  const Array x = whole(f16, {128, 64}, -2, 2, 1);
  const Array a = whole(f16, {384, 64}, -2, 2, 2), b = whole(f16, {384, 64}, -2, 2, 3);
  const Array hidden = table(
      f32, {128, 384}, [&](int m, int n) { return std::max(sum(64, [&](int k) { return x(m, k) * a(n, k); }), 0.0); });
  const Array y =
      table(f32, {128, 64}, [&](int m, int j) { return sum(384, [&](int n) { return hidden(m, n) * b(n, j); }); });
  check(twins, {{"x", x}, {"a", a}, {"b", b}}, {{"y", y}}, {.exact = true});
}

Function wedge(const std::string& range) {
  return kernel(R"(
    kernel wedge(x: f16[M, 64], w: f16[N, 64]) -> (y: f32[M]) {
      parallel m in tiles(M, 64) {
        axis k in 64;
        var top: f32[m] = -999;
        for n in tiles()" +
                range + R"(, 32) {
          top = max(top, max[n](2 * n + 70 > m && 3 * n <= 5 * m + N ? dot[k](x[m, k], w[n, k]) : -777));
        }
        y[m] = top;
      }
    })");
}

TEST_CASE("a loop's interior has no mask that is a comparison of sums of indices") {
  const std::string source = source_of(wedge("N"));
  const size_t interior = source.find("n0 = n0_interior;"), edge = source.find("n0 = n0_edge;");
  REQUIRE(interior < edge);
  CHECK(has(source.substr(edge), "-777.0f"));
  CHECK(!has(source.substr(interior, edge - interior), "-777.0f"));
  const Array x = whole(f16, {150, 64}, -2, 2, 1), w = whole(f16, {400, 64}, -2, 2, 2);
  const Array y = table(f32, {150}, [&](int m) {
    double top = -777;
    for (int n = std::max(m - 68, 0) / 2; n < 400 && 3 * n <= 5 * m + 400; ++n)
      top = std::max(top, sum(64, [&](int k) { return x(m, k) * w(n, k); }));
    return top;
  });
  check(wedge("N"), {{"x", x}, {"w", w}}, {{"y", y}}, {.exact = true});
}

TEST_CASE("the longest runs go first, whether loops grow or shrink from run to run") {
  const std::string growing = source_of(wedge("m.stop")), shrinking = source_of(wedge("max(m.start - 9, 0)..N"));
  CHECK(has(growing, "m_runs - work - 1"));
  CHECK(has(shrinking, "m0 = work * 64;"));
  CHECK(has(growing, "blocks - block - 1"));
  CHECK(has(shrinking, "blocks - block - 1"));
  CHECK(!has(source_of(wedge("N")), "blocks - block - 1"));
}

TEST_CASE("runs that differ in length are each dealt once, in pairs and then sorted") {
  for (const char* setting : {"persistent=true", "persistent=false"}) {
    const Function stairs = kernel(R"(
      kernel stairs(B: index, M: index, C: index) -> (y: i32[B, M, C] = 0) {
        parallel b in B, m in tiles(M, 2), c in C {
          for n in m.stop { atomic_add(y[b, m, c], 1); }
        }
      })",
                                   {}, {setting});
    for (const auto& [B, M, C] : {std::array{1, 3, 1}, {7, 5, 1}, {3, 22, 2}, {29, 13, 1}, {97, 31, 3}, {0, 4, 1}}) {
      const Array y = table(i32, {B, M, C}, [&, rows = M](int, int m, int) { return std::min(m / 2 * 2 + 2, rows); });
      check(stairs, {{"B", int64_t{B}}, {"M", int64_t{M}}, {"C", int64_t{C}}}, {{"y", y}});
    }
  }
}

Function loaded_wedge() {
  return kernel(R"(
    kernel wedge(x: f16[128, 64], w: f16[N, 64], at: i32[2]) -> (y: f32[128]) {
      parallel m in tiles(128, 128) {
        axis k in 64;
        var total: f32[m] = 0;
        for n in tiles(at[0]..at[1], 64) { total += sum[n](n <= m ? dot[k](x[m, k], w[n, k]) : 0); }
        y[m] = total;
      }
    })");
}

TEST_CASE("indices past a tensor's end pass where a mask needs none of them") {
  const std::string source = jit::typical_source(loaded_wedge(), {.sizes = {{"N", 4096}}}, target_named("sm_90")).text;
  CHECK(std::regex_search(source, std::regex(R"(unroll 1\s+for \(i32 r = 0;)")));
  const Array x = whole(f16, {128, 64}, -2, 2, 1), w = whole(f16, {128, 64}, -2, 2, 2);
  const Array y = table(f32, {128}, [&](int m) {
    return sum(std::max(m - 4, 0) * 64, [&](int i) { return x(m, i % 64) * w(5 + i / 64, i % 64); });
  });
  check(loaded_wedge(), {{"x", x}, {"w", w}, {"at", list(i32, {5, 190})}}, {{"y", y}}, {.exact = true});
}

TEST_CASE("one index past a tensor's end fails the launch where a mask needs it") {
  const Array x = whole(f16, {128, 64}, -2, 2, 1), w = whole(f16, {127, 64}, -2, 2, 2);
  check_fails(loaded_wedge(), {{"x", x}, {"w", w}, {"at", list(i32, {5, 190})}}, {"out of range", "'w'"});
}

}  // namespace
}  // namespace tilec::test
