// Loads, stores, atomics, temporaries and encodings.
#include <algorithm>

#include "support/check.h"

namespace tilec::test {
namespace {

TEST_CASE("a load with a fallback") {
  const Function stencil = kernel(R"(
    kernel stencil(x: i32[M, N], at: i32[N]) -> (y: i32[M, N], z: i32[M, N]) {
      parallel m in tiles(M), n in tiles(N) {
        y[m, n] = x[m - 1, n + 1] ?? 1000 + x[m + 2, n - 3] ?? x[m, n];
        z[m, n] = x[m, at[n]] ?? -1;
      }
    })");
  for_shapes<2>({{dense, {64, 128}}, {misaligned, {37, 51}}}, [&](Placement placement, int M, int N) {
    const Array x = whole(i32, {M, N}, 0, 100, 1), at = whole(i32, {N}, -20, N + 20, 2);
    const auto load = [&](int m, double n, double fallback) {
      return m >= 0 && m < M && n >= 0 && n < N ? x(m, n) : fallback;
    };
    const Array y =
        table(i32, {M, N}, [&](int m, int n) { return load(m - 1, n + 1, 1000) + load(m + 2, n - 3, x(m, n)); });
    const Array z = table(i32, {M, N}, [&](int m, int n) { return load(m, at(n), -1); });
    check(stencil, {{"x", x}, {"at", at}}, {{"y", y}, {"z", z}}, {placement});
  });
}

TEST_CASE("a load is checked only where its condition holds") {
  const Function guarded = kernel(R"(
    kernel guarded(x: i32[N], at: i32[M]) -> (chosen: i32[M], both: bool[M], either: bool[M], masked: i32[M] = 0) {
      parallel m in tiles(M) {
        let inside = at[m] >= 0 && at[m] < N;
        chosen[m] = inside ? x[at[m]] : -1;
        both[m] = inside && x[at[m]] > 15;
        either[m] = !inside || x[at[m]] > 15;
        if inside { masked[m] = x[at[m]]; }
      }
    })");
  check(guarded, {{"x", list(i32, {10, 20})}, {"at", list(i32, {1, -1, 0, 1 << 30})}},
        {{"chosen", list(i32, {20, -1, 10, -1})},
         {"both", list(boolean, {1, 0, 0, 0})},
         {"either", list(boolean, {1, 1, 0, 1})},
         {"masked", list(i32, {20, 0, 10, 0})}});
}

TEST_CASE("scatter and broadcast and += to a tensor") {
  const Function scatter = kernel(R"(
    kernel scatter(x: i32[M], to: i32[M], inout y: i32[R, N]) {
      parallel m in tiles(M), n in tiles(N) { y[to[m], n] += x[m]; }
    })");
  const Array x = whole(i32, {50}, 0, 1000, 1), to = table(i32, {50}, [](int m) { return 99 - 2 * m; });
  const Array y = whole(i32, {100, 21}, 0, 1000, 2);
  check(scatter, {{"x", x}, {"to", to}, {"y", y}},
        {{"y", table(i32, {100, 21}, [&](int r, int n) { return y(r, n) + (r % 2 ? x((99 - r) / 2) : 0); })}});
}

TEST_CASE("a run sees its own stores and a let does not") {
  const Function mirror = kernel(R"(
    kernel mirror(inout x: i32[M, N]) -> (y: i32[M, N]) {
      require N <= 1024;
      parallel m in M {
        axis n in N;
        let before = x[m, n];
        x[m, n] = x[m, N - 1 - n];
        y[m, n] = x[m, (n + 1) % N] - before;
      }
    })");
  const Array x = whole(i32, {3, 700}, 0, 1000, 1),
              mirrored = table(i32, {3, 700}, [&](int m, int n) { return x(m, 699 - n); });
  const Array y = table(i32, {3, 700}, [&](int m, int n) { return mirrored(m, (n + 1) % 700) - x(m, n); });
  check(mirror, {{"x", x}}, {{"x", mirrored}, {"y", y}});
}

TEST_CASE("a loop reads what its last trip stored") {
  const Function pascal = kernel(R"(
    kernel pascal(N: index) -> (y: i64[N, N]) {
      require N > 0 && N <= 64;
      parallel {
        axis k in N;
        y[0, k] = k == 0 ? 1 : 0;
        for i in 1..N { y[i, k] = y[i - 1, k] + y[i - 1, k - 1] ?? 0; }
      }
    })");
  int64_t choices = 0;
  const Array y = table(i64, {50, 50}, [&](int i, int k) { return choices = k == 0 ? 1 : choices * (i - k + 1) / k; });
  check(pascal, {{"N", 50}}, {{"y", y}});
}

TEST_CASE("atomic_add of every type") {
  const Function histogram = kernel(R"(
    kernel histogram<T = i32>(bin: i32[N], weight: T[N]) -> (y: T[7] = 0) {
      parallel n in tiles(N) { atomic_add(y[bin[n]], weight[n]); }
    })");
  for (const Scalar type : {i32, u64, f32, f64, f16, bf16}) {
    SUBCASE(std::string(name_of(type)).c_str()) {
      const Array bin = whole(i32, {1500}, 0, 7, 1), weight = whole(type, {1500}, 0, 2, 2);  // no sum passes 256
      const Array y =
          table(type, {7}, [&](int b) { return sum(1500, [&](int n) { return bin(n) == b ? weight(n) : 0; }); });
      check(histogram, {{"bin", bin}, {"weight", weight}}, {{"y", y}}, {.exact = true});
    }
  }
}

TEST_CASE("atomics happen once for each element of the index") {
  const Function totals = kernel(R"(
    kernel totals(x: i32[M, N]) -> (rows: i32[M] = 0, positive: i32[N] = 0, runs: i32[] = 0) {
      parallel m in tiles(M), n in tiles(N, 32) {
        atomic_add(rows[m], sum[n](x[m, n]));
        if x[m, n] > 0 { atomic_add(positive[n + 0 * m], 1); }
        if m.start == 0 { atomic_add(runs[], 1); }
      }
    })");
  const Array x = whole(i32, {70, 150}, -9, 9, 1);
  check(totals, {{"x", x}},
        {{"rows", table(i32, {70}, [&](int m) { return sum(150, [&](int n) { return x(m, n); }); })},
         {"positive", table(i32, {150}, [&](int n) { return sum(70, [&](int m) { return x(m, n) > 0; }); })},
         {"runs", single(i32, 5)}});
}

TEST_CASE("atomic minimum and maximum and bit operators") {
  const Function fold = kernel(R"(
    kernel fold(x: i32[N]) -> (lo: i32[2] = 99, hi: i32[2] = -99, low: f32[2] = inf, high: f32[2] = -inf,
                               ands: i32[2] = -1, ors: i32[2] = 0, xors: i32[2] = 0) {
      parallel n in tiles(N) {
        atomic_min(lo[n % 2], x[n]);
        atomic_max(hi[n % 2], x[n]);
        atomic_min(low[n % 2], x[n] * 0.5);
        atomic_max(high[n % 2], x[n] * 0.5);
        atomic_and(ands[n % 2], x[n]);
        atomic_or(ors[n % 2], x[n]);
        atomic_xor(xors[n % 2], x[n]);
      }
    })");
  check(fold, {{"x", list(i32, {7, -2, 13, -8, 21, -4})}},
        {{"lo", list(i32, {7, -8})},
         {"hi", list(i32, {21, -2})},
         {"low", list(f32, {3.5, -4})},
         {"high", list(f32, {10.5, -1})},
         {"ands", list(i32, {5, -8})},
         {"ors", list(i32, {31, -2})},
         {"xors", list(i32, {31, -6})}},
        {.exact = true});
}

TEST_CASE("atomic_exchange and atomic_cas return the old value") {
  const Function swap = kernel(R"(
    kernel swap(inout a: i32[N], inout b: i32[N]) -> (old_a: i32[N], old_b: i32[N]) {
      parallel n in tiles(N) {
        old_a[n] = atomic_exchange(a[n], i32(n));
        old_b[n] = atomic_cas(b[n], 5, -1);
      }
    })");
  const Array a = list(i32, {7, 8, 9}), b = list(i32, {5, 6, 5});
  check(swap, {{"a", a}, {"b", b}},
        {{"a", list(i32, {0, 1, 2})}, {"b", list(i32, {-1, 6, -1})}, {"old_a", a}, {"old_b", b}});
}

TEST_CASE("atomic_add hands out each ticket once") {
  const Function tickets = kernel(R"(
    kernel tickets(N: index) -> (next: i32[2] = 0, by_tile: i32[N] = 0, by_run: i32[5, 40] = 0) {
      parallel n in tiles(N) {
        let ticket = atomic_add(next[0 * n], 1);
        atomic_add(by_tile[ticket], 1);
      }
      parallel i in 5 {
        let ticket = atomic_add(next[1], 1);
        axis j in 40;
        atomic_add(by_run[ticket, j], ticket + 1);
      }
    })");
  check(tickets, {{"N", 777}},
        {{"next", list(i32, {777, 5})},
         {"by_tile", table(i32, {777}, [](int) { return 1; })},
         {"by_run", table(i32, {5, 40}, [](int i, int) { return i + 1; })}});
}

TEST_CASE("temp between parallel blocks") {
  const Function centre = kernel(R"(
    kernel centre(x: i32[M, N]) -> (y: i32[M, N]) {
      temp totals: i32[N] = 1000;
      temp flipped: i32[N, M];
      parallel m in tiles(M), n in tiles(N) {
        atomic_add(totals[n], sum[m](x[m, n]));
        flipped[n, M - 1 - m] = x[m, n];
      }
      parallel m in tiles(M), n in tiles(N) { y[m, n] = flipped[n, m] - totals[n]; }
    })");
  for_shapes<2>({{dense, {90, 70}}, {dense, {0, 70}}}, [&](Placement placement, int M, int N) {
    const Array x = whole(i32, {M, N}, 0, 100, 1);
    const Array y = table(
        i32, {M, N}, [&](int m, int n) { return x(M - 1 - m, n) - 1000 - sum(M, [&](int i) { return x(i, n); }); });
    check(centre, {{"x", x}}, {{"y", y}}, {placement});
  });
}

TEST_CASE("temp inside a run") {
  const Function histograms = kernel(R"(
    kernel histograms(x: u8[M, N]) -> (y: i32[M, 256]) {
      parallel m in M {
        temp bins: i32[256] = 0;
        temp mirrored: i32[256];
        for n in tiles(N) { atomic_add(bins[x[m, n]], 1); }
        axis b in 256;
        mirrored[255 - b] = bins[b];
        y[m, b] = mirrored[b];
      }
    })");
  const Array x = whole(u8, {9, 1111}, 0, 256, 1);
  check(histograms, {{"x", x}}, {{"y", table(i32, {9, 256}, [&](int m, int b) {
                                    return sum(1111, [&](int n) { return x(m, n) == 255 - b; });
                                  })}});
}

TEST_CASE("a fill covers only the output's own elements") {
  const Function diagonal = kernel(R"(
    kernel diagonal(x: f16[N]) -> (y: f16[N, N] = -2.5) { parallel n in tiles(N) { y[n, n] = x[n]; } })");
  for_shapes<1>({{misaligned, {37}}, {strided, {20}}}, [&](Placement placement, int N) {
    const Array x = normal(f16, {N}, 1), y = table(f16, {N, N}, [&](int i, int j) { return i == j ? x(i) : -2.5; });
    check(diagonal, {{"x", x}}, {{"y", y}}, {.placement = placement, .exact = true});
  });
}

TEST_CASE("tensors of 4-bit elements") {
  const Function nibbles = kernel(R"(
    kernel nibbles(N: index, a: i4[M, N], b: f4e2m1[M, N]) -> (wide: f32[M, N], next: u4[M, N], back: f4e2m1[M, N]) {
      parallel m in tiles(M), n in tiles(N) {
        wide[m, n] = a[m, n] * b[m, n];
        next[m, n] = a[m, n] + 1;
        back[m, n] = -b[m, n];
      }
    })");
  for_shapes<2>({{dense, {8, 128}}, {misaligned, {5, 38}}}, [&](Placement placement, int M, int N) {
    const Array a = whole(u8, {M, N / 2}, 0, 256, 1), b = whole(u8, {M, N / 2}, 0, 256, 2);
    const auto half = [](const Array& bytes, int m, int n) {
      return static_cast<int>(bytes(m, n / 2)) >> (n % 2 * 4) & 15;
    };
    const Array wide = table(f32, {M, N}, [&](int m, int n) {
      constexpr double magnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
      return ((half(a, m, n) ^ 8) - 8) * magnitudes[half(b, m, n) % 8] * (half(b, m, n) < 8 ? 1 : -1);
    });
    const Array next = table(u8, {M, N / 2}, [&](int m, int i) {
      return (half(a, m, 2 * i) + 1) % 16 + (half(a, m, 2 * i + 1) + 1) % 16 * 16;
    });
    const Array back = table(u8, {M, N / 2}, [&](int m, int i) { return static_cast<int>(b(m, i)) ^ 0x88; });
    check(nibbles, {{"N", N}, {"a", a}, {"b", b}}, {{"wide", wide}, {"next", next}, {"back", back}},
          {.placement = placement, .exact = true});
  });
}

const std::string swizzled = "encoding Swizzled(i, j) = [i, j / 32, j / 4 % 8 ^ i % 8, j % 4];";

/// An M x N matrix as `Swizzled` stores it.
Array swizzle(int M, int N, double padding, const std::function<double(int, int)>& element) {
  return table(i32, {M, (N + 31) / 32, 8, 4}, [&](int m, int block, int chunk, int within) {
    const int n = block * 32 + (chunk ^ m % 8) * 4 + within;
    return n < N ? element(m, n) : padding;
  });
}

TEST_CASE("an encoding with XOR as an output pads with zero") {
  const Function write = kernel(swizzled + R"(
    kernel write(x: i32[M, N]) -> (y: i32[M, N] as Swizzled) {
      parallel m in tiles(M), n in tiles(N) { y[m, n] = x[m, n]; }
    })");
  const Array x = whole(i32, {19, 70}, 1, 9999, 1);
  check(write, {{"x", x}}, {{"y", swizzle(19, 70, 0, x)}});
}

TEST_CASE("an encoded inout keeps its padding and no reduction sees it") {
  const Function update = kernel(swizzled + R"(
    kernel update(inout x: i32[M, N] as Swizzled, N: index) -> (totals: i32[M]) {
      require N <= 256;
      parallel m in tiles(M) {
        axis n in N;
        totals[m] = sum[n](x[m, n]);
        x[m, n] += i32(n);
      }
    })");
  const Array x = whole(i32, {19, 70}, 1, 9999, 1);
  check(update, {{"x", swizzle(19, 70, -7, x)}, {"N", 70}},
        {{"x", swizzle(19, 70, -7, [&](int m, int n) { return x(m, n) + n; })},
         {"totals", table(i32, {19}, [&](int m) { return sum(70, [&](int n) { return x(m, n); }); })}});
}

TEST_CASE("a dot of an encoded operand") {
  const Function product = kernel(R"(
    encoding Panels(k, n) = [n / 16, k, n % 16];
    kernel product(a: f16[M, K], b: f16[K, N] as Panels, N: index) -> (c: f32[M, N]) {
      parallel m in tiles(M), n in tiles(N) { c[m, n] = dot[k in K](a[m, k], b[k, n]); }
    })");
  const Array a = whole(f16, {70, 88}, -9, 9, 1), b = whole(f16, {3, 88, 16}, -9, 9, 2);
  const Array c = table(f32, {70, 40},
                        [&](int m, int n) { return sum(88, [&](int k) { return a(m, k) * b(n / 16, k, n % 16); }); });
  check(product, {{"a", a}, {"b", b}, {"N", 40}}, {{"c", c}}, {.exact = true});
}

}  // namespace
}  // namespace tilec::test
