// Work that the compiler moves or skips: products put off to the next trip, masked updates, and ragged stores.
#include <algorithm>
#include <cmath>

#include "jit/run.h"
#include "support/check.h"

namespace tilec::test {
namespace {

bool emits(const Function& function, const std::map<std::string, int64_t>& sizes, const std::string& words) {
  return jit::typical_source(function, {.sizes = sizes}, target_named("sm_90")).text.find(words) != std::string::npos;
}

TEST_CASE("a product is put off past the next trip's first one, through every part of a peeled loop") {
  const Function band = kernel(R"(
    kernel band(x: f16[M, 64], a: f16[N, 64], b: f16[N, 64], at: i32[2]) -> (y: f32[M, 64]) {
      parallel m in tiles(M, 128) {
        axis k in 64, j in 64;
        var acc: f32[m, j] = 0;
        for n in tiles(at[0]..at[1], 64) {
          let hidden = n >= m - 20 && n < m + 300 ? relu(dot[k](x[m, k], a[n, k])) : 0;
          acc = -acc + dot[n](f16(hidden), b[n, j]);
        }
        y[m, j] = acc;
      }
    })");
  CHECK(emits(band, {{"M", 4096}, {"N", 4096}}, "wgmma_wait<1>"));
  // No trips, one short trip, and more trips than stages.
  for_shapes<2>({{dense, {7, 7}}, {dense, {3, 40}}, {dense, {10, 460}}}, [&](Placement placement, int lo, int hi) {
    const Array x = whole(f16, {150, 64}, -2, 2, 1), values = whole(f16, {512, 64}, -2, 2, 2);
    const Array a = table(f16, {512, 64}, [&](int n, int k) { return n < lo || n >= hi ? NAN : values(n, k); });
    const Array b = table(f16, {512, 64}, [&](int n, int j) { return a(n, 63 - j); });
    const Array hidden = table(f32, {150, 512}, [&](int m, int n) {
      const bool is_seen = n >= std::max(lo, m - 20) && n < std::min(hi, m + 300);
      return is_seen ? std::max(sum(64, [&](int k) { return x(m, k) * a(n, k); }), 0.0) : 0;
    });
    const Array y = table(f32, {150, 64}, [&](int m, int j) {
      const auto sign = [&](int i) { return ((hi - lo - 1) / 64 - i / 64) % 2 == 0 ? 1 : -1; };
      return sum(hi - lo, [&](int i) { return sign(i) * hidden(m, lo + i) * b(lo + i, j); });
    });
    check(band, {{"x", x}, {"a", a}, {"b", b}, {"at", list(i32, {1.0L * lo, 1.0L * hi})}}, {{"y", y}},
          {.placement = placement, .exact = true});
  });
}

// ptxas would let that overwrite the operand in flight, which the emulator cannot see.
TEST_CASE("a lone product does not run under the making of its next operand") {
  const Function waves = kernel(R"(
    kernel waves(w: f16[K, 64]) -> (y: f32[128, 64]) {
      parallel m in tiles(128, 128) {
        axis n in 64;
        var acc: f32[m, n] = 0;
        var phase: i32[m] = i32(m);
        for k in tiles(K, 64) {
          acc += dot[k](f16(f32((phase + i32(k)) % 5) - 2), w[k, n]);
          phase += 1;
        }
        y[m, n] = acc;
      }
    })");
  CHECK(!emits(waves, {{"K", 4096}}, "is_due"));
  for_shapes<1>({{dense, {64}}, {pitched, {333}}}, [&](Placement placement, int K) {
    const Array w = whole(f16, {K, 64}, -3, 3, 1);
    const Array y = table(f32, {128, 64}, [&](int m, int n) {
      return sum(K, [&](int k) { return ((m + k / 64 + k) % 5 - 2) * w(k, n); });
    });
    check(waves, {{"w", w}}, {{"y", y}}, {.placement = placement, .exact = true});
  });
}

// Only a card shows the fault that this guards against, which is in ptxas.
TEST_CASE("an operand kept in registers outlasts another product of the same shape") {
  const Function chain = kernel(R"(
    kernel chain(x: f16[128, 64], a: f16[256, 64], b: f16[256, 64]) -> (y: f32[128, 64]) {
      parallel m in tiles(128, 128) {
        axis k in 64, j in 64;
        var acc: f32[m, j] = 0;
        for n in tiles(256, 64) { acc += dot[n](f16(dot[k](x[m, k], a[n, k])), b[n, j]); }
        y[m, j] = acc;
      }
    }
    schedule chain { n.stages = 1; warps = 8; })");
  CHECK(emits(chain, {}, "protect<16>("));
  const Array x = whole(f16, {128, 64}, -2, 2, 1);
  const Array a = whole(f16, {256, 64}, -2, 2, 2), b = whole(f16, {256, 64}, -2, 2, 3);
  const Array hidden =
      table(f32, {128, 256}, [&](int m, int n) { return sum(64, [&](int k) { return x(m, k) * a(n, k); }); });
  const Array y =
      table(f32, {128, 64}, [&](int m, int j) { return sum(256, [&](int n) { return hidden(m, n) * b(n, j); }); });
  check(chain, {{"x", x}, {"a", a}, {"b", b}}, {{"y", y}}, {.exact = true});
}

TEST_CASE("a mask with loaded bounds for each row is applied wherever one row needs it") {
  const Function spans = kernel(R"(
    kernel spans(x: f16[M, 64], w: f16[N, 64], lo: i64[M], hi: i32[M]) -> (y: f32[M]) {
      parallel m in tiles(M, 128) {
        axis k in 64;
        var total: f32[m] = 0;
        for n in tiles(N, 128) {
          let all = dot[k](x[m, k], w[n, k]);
          let seen = lo[m] <= n && n < hi[m] ? all : 0;
          total += sum[n](seen);
        }
        y[m] = total;
      }
    })");
  CHECK(emits(spans, {{"M", 4096}, {"N", 4096}}, "if (any_lane("));
  const Array x = whole(f16, {128, 64}, 0, 3, 1), w = whole(f16, {400, 64}, 0, 3, 2);
  const Array lo = table(i64, {128}, [](int m) { return m == 3 ? 1 : m == 40 ? 129 : m == 77 ? 0x1p62 : -0x1p62; });
  const Array hi = table(i32, {128}, [](int m) { return m == 20 ? 255 : m == 127 ? 256 : 1000; });
  const Array y = table(f32, {128}, [&](int m) {
    return sum(400 * 64, [&](int i) {
      const int n = i / 64;
      return lo(m) <= n && n < hi(m) ? x(m, i % 64) * w(n, i % 64) : 0;
    });
  });
  check(spans, {{"x", x}, {"w", w}, {"lo", lo}, {"hi", hi}}, {{"y", y}}, {.exact = true});
}

TEST_CASE("a warp skips a masked update only when none of its lanes needs it") {
  const Function mend = kernel(R"(
    kernel mend(x: f32[M, 64], flag: i32[M]) -> (y: f32[M, 64]) {
      parallel m in tiles(M, 64) {
        axis n in 64;
        var row = x[m, n];
        var other = row + 1;
        if flag[m] != 0 {
          let bump = exp2(row);
          row = row * bump + other;
          other = sqrt(bump) - row;
        }
        y[m, n] = row + 2 * other;
      }
    })");
  CHECK(emits(mend, {{"M", 4096}}, "if (any_lane("));
  const Array x = whole(f32, {150, 64}, -4, 4, 1);
  const Array flag = table(i32, {150}, [](int m) { return m == 5 || (m >= 64 && m < 128) || m == 149 ? 1 : 0; });
  const Array y = table(f32, {150, 64}, [&](int m, int n) {
    const double bump = std::exp2(x(m, n));
    return flag(m) == 0 ? 3 * x(m, n) + 2 : 2 * std::sqrt(bump) - (x(m, n) * bump + x(m, n) + 1);
  });
  check(mend, {{"x", x}, {"flag", flag}}, {{"y", y}}, {.everywhere = true});
}

TEST_CASE("a copy of a variable keeps the value that it was given") {
  const Function recurrence = kernel(R"(
    kernel recurrence(x: i32[N]) -> (y: i32[N]) {
      parallel n in tiles(N) {
        var a = x[n];
        var b = a + 1;
        for i in 6 {
          let old = a;
          let next = a + b;
          a = b;
          b = next + 2 * old;
        }
        y[n] = a;
      }
    })");
  check(recurrence, {{"x", list(i32, {0, 1, 10})}}, {{"y", list(i32, {40, 137, 1010})}});
}

TEST_CASE("whole tiles of a ragged range leave through TMA, and the last one stops at the range's end") {
  const Function rows = kernel(R"(
    kernel rows(x: f16[M, 64], w: f16[64, 64], at: i32[2]) -> (y: f16[M, 64] = -1) {
      parallel m in tiles(at[0]..at[1], 64), n in tiles(64, 64) {
        y[m, n] = dot[k in 64](x[m, k], w[k, n]);
      }
    })");
  CHECK(emits(rows, {{"M", 4096}}, "tma_store_2d("));
  const Array x = whole(f16, {200, 64}, -2, 2, 1), w = whole(f16, {64, 64}, -2, 2, 2);
  const Array y = table(f16, {200, 64}, [&](int m, int n) {
    return m < 5 || m >= 170 ? -1 : sum(64, [&](int k) { return x(m, k) * w(k, n); });
  });
  check(rows, {{"x", x}, {"w", w}, {"at", list(i32, {5, 170})}}, {{"y", y}}, {.exact = true});
}

TEST_CASE("a run's result leaves under the next run's products, however few trips those take") {
  const Function product = kernel(R"(
    kernel product(x: f16[B, M, K], w: f16[K, N]) -> (y: f32[B, M, N]) {
      parallel b in B, m in tiles(M, 64), n in tiles(N, 64) {
        var acc: f32[m, n] = 0;
        for k in tiles(K, 16) { acc += dot[k](x[b, m, k], w[k, n]); }
        y[b, m, n] = acc + f32(b);
      }
    })");
  CHECK(emits(product, {{"B", 8}, {"M", 4096}, {"N", 4096}, {"K", 4096}}, "y_held"));
  for_shapes<1>({{dense, {16}}, {dense, {32}}, {dense, {72}}}, [&](Placement placement, int K) {
    const Array x = whole(f16, {5, 100, K}, -2, 2, 1), w = whole(f16, {K, 136}, -2, 2, 2);
    const Array y = table(f32, {5, 100, 136},
                          [&](int b, int m, int n) { return b + sum(K, [&](int k) { return x(b, m, k) * w(k, n); }); });
    check(product, {{"x", x}, {"w", w}}, {{"y", y}}, {.placement = placement, .exact = true});
  });
}

TEST_CASE("a costly epilogue of two sums runs under the next run's products") {
  const Function gated = kernel(R"(
    kernel gated(x: f16[M, K], v: f16[N, K], w: f16[N, K]) -> (y: f32[M, N]) {
      parallel m in tiles(M, 64), n in tiles(N, 64) {
        axis k in K;
        let rows = x[m, k];
        y[m, n] = tanh(dot[k](rows, v[n, k]) / 16) * dot[k](rows, w[n, k]);
      }
    })");
  CHECK(emits(gated, {{"M", 4096}, {"N", 4096}, {"K", 4096}}, "fast_tanh(y_held"));
  constexpr int M = 330, N = 200, K = 136;
  const Array x = whole(f16, {M, K}, -2, 2, 1), v = whole(f16, {N, K}, -2, 2, 2), w = whole(f16, {N, K}, -2, 2, 3);
  const Array y = table(f32, {M, N}, [&](int m, int n) {
    return std::tanh(sum(K, [&](int k) { return x(m, k) * v(n, k); }) / 16) *
           sum(K, [&](int k) { return x(m, k) * w(n, k); });
  });
  check(gated, {{"x", x}, {"v", v}, {"w", w}}, {{"y", y}});
}

TEST_CASE("paired blocks share the tiles that both need, and fetch the others alone") {
  const Function product = kernel(R"(
    kernel product(x: f16[M, K], w: f16[N, K]) -> (y: f32[M, N]) {
      parallel m in tiles(M, 64), n in tiles(N, 64) {
        var acc: f32[m, n] = 0;
        for k in tiles(K, 32) { acc += dot[k](x[m, k], w[n, k]); }
        y[m, n] = acc;
      }
    }
    schedule product for sm_90 { m.cluster = 2; })");
  CHECK(emits(product, {{"M", 4096}, {"N", 4096}, {"K", 4096}}, "tma_load_for_pair_2d("));
  // With three runs along m, every third pair has no tile in common. Nine runs cannot be paired.
  for_shapes<3>({{dense, {150, 250, 168}}, {dense, {128, 64, 24}}, {dense, {150, 136, 40}}}, [&](Placement placement,
                                                                                                 int M, int N, int K) {
    const Array x = whole(f16, {M, K}, -2, 2, 1), w = whole(f16, {N, K}, -2, 2, 2);
    const Array y = table(f32, {M, N}, [&](int m, int n) { return sum(K, [&](int k) { return x(m, k) * w(n, k); }); });
    check(product, {{"x", x}, {"w", w}}, {{"y", y}}, {.placement = placement, .exact = true});
  });
}

TEST_CASE("the last run of a loaded range moves back to be whole, and stays inside the range") {
  const Function rows = kernel(R"(
    kernel rows(x: f16[M, K], w: f16[E, 64, K], at: i32[E + 1]) -> (y: f16[M, 64] = -1) {
      parallel e in E, m in tiles(at[e]..at[e + 1], 64), n in tiles(64, 64) {
        y[m, n] = dot[k in K](x[m, k], w[e, n, k]);
      }
    })");
  CHECK(emits(rows, {{"M", 4096}, {"K", 4096}, {"E", 8}}, "- 64, 0ll)"));
  const std::vector<long double> at{3, 68, 68, 88, 216, 343};
  const Array x = whole(f16, {350, 72}, -2, 2, 1), w = whole(f16, {5, 64, 72}, -2, 2, 2);
  const Array y = table(f16, {350, 64}, [&](int m, int n) {
    const int e = static_cast<int>(std::ranges::upper_bound(at, m) - at.begin()) - 1;
    return e < 0 || e == 5 ? -1 : sum(72, [&](int k) { return x(m, k) * w(e, n, k); });
  });
  check(rows, {{"x", x}, {"w", w}, {"at", list(i32, at)}}, {{"y", y}}, {.exact = true});
}

TEST_CASE("an operand that is read once is the first to leave the cache, whichever way it comes") {
  const std::string source = R"(
    kernel product(x: f16[M, K], w: f16[N, K]) -> (y: f32[M, N]) {
      parallel m in tiles(M, 64), n in tiles(N, 64) { y[m, n] = dot[k in K](x[m, k], w[n, k]); }
    })";
  const auto hints = [&](int64_t m, int64_t n, const std::string& words, const std::string& schedule = "") {
    return emits(kernel(source + schedule), {{"M", m}, {"N", n}, {"K", 4096}}, words);
  };
  CHECK(hints(64, 8192, "hinted_tma_load_2d(w_tile"));
  CHECK(!hints(64, 8192, "hinted_tma_load_2d(x_tile"));
  CHECK(hints(128, 4096, "hinted_tma_load_for_pair_2d(w_tile"));
  CHECK(!hints(128, 65536, "hinted"));
  CHECK(!hints(64, 128, "hinted"));
  CHECK(!hints(64, 8192, "hinted", "schedule product { w.evict = normal; }"));

  const Array x = whole(f16, {100, 136}, -2, 2, 1), w = whole(f16, {120, 136}, -2, 2, 2);
  const Array y =
      table(f32, {100, 120}, [&](int m, int n) { return sum(136, [&](int k) { return x(m, k) * w(n, k); }); });
  for (const char* way : {"m.cluster = 2", "w.via = async"}) {
    const std::string schedule = text("schedule product for sm_90 {{ x.evict = last; w.evict = first; {}; }}", way);
    CHECK(hints(100, 120, "hinted_tma", schedule));
    CHECK(!hints(100, 120, "cp.async.cg.shared.global.L2::cache_hint", schedule));
    check(kernel(source + schedule), {{"x", x}, {"w", w}}, {{"y", y}}, {.exact = true});
  }
}

}  // namespace
}  // namespace tilec::test
