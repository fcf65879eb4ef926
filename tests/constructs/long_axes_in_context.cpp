// Axes so long that they are swept, kept on chip or split between blocks.
#include "jit/run.h"
#include "support/check.h"

namespace tilec::test {
namespace {

TEST_CASE("an axis whose length comes from a reduction over a long one") {
  const Function count = kernel(R"(
    kernel count(x: i32[M, N], w: i32[64]) -> (y: i32[M]) {
      parallel m in M {
        axis n in N;
        let steps = sum[j in sum[n](x[m, n]) % 60](w[j]);
        y[m] = max[n](x[m, n] * steps);
      }
    })");
  const Function nested = kernel(R"(
    kernel nested(x: i32[M, N], w: i32[64]) -> (y: i32[M]) {
      parallel m in M {
        axis n in N;
        y[m] = max[n](sum[j in sum[n](x[m, n])](x[m, n] * w[j]));
      }
    })");
  const Array w = table(i32, {64}, [](int j) { return j + 1; });
  for (const int N : {600, 100000}) {
    const Array x = table(i32, {1, N}, [&](int, int n) { return n % (N / 4) == 7; });
    check(count, {{"x", x}, {"w", w}}, {{"y", list(i32, {10})}});
    if (N < 1000) check(nested, {{"x", x}, {"w", w}}, {{"y", list(i32, {10})}});
  }
}

TEST_CASE("a loop sees the result of all of a split axis and never that of a part") {
  const Function exponent = kernel(R"(
    kernel exponent(x: i32[N]) -> (y: i32[]) {
      parallel {
        var top = max[n in N](x[n]);
        var doublings = i32(0);
        while top < 1000 {
          top *= 2;
          doublings += 1;
        }
        y[] = doublings;
      }
    })");
  check(exponent, {{"x", table(i32, {100000}, [](int n) { return n == 5 ? 3 : 0; })}}, {{"y", single(i32, 9)}});
}

TEST_CASE("a reduction that keeps a long axis is done once, and an input is overwritten only after it") {
  const std::string head = "kernel centre(x: f32[I, J]) -> (y: f32[I, J]) { parallel { axis i in I, j in J; y[i, j] = ";
  const std::vector<std::string> looped{"i.tile = 8", "j.tile = 32", "i.split = 1", "j.split = 1"};
  const Array x = whole(f32, {20, 70}, 0, 9, 1);
  const auto total = [&](int row, int column) {
    double sum = 0;
    for (int i = 0; i < 20; ++i) {
      for (int j = 0; j < 70; ++j) sum += i == row || j == column ? x(i, j) : 0;
    }
    return sum;
  };
  const Function columns = kernel(head + "x[i, j] - sum[i](x[i, j]); } }", {}, looped);
  check(columns, {{"x", x}}, {{"y", table(f32, {20, 70}, [&](int i, int j) { return x(i, j) - total(-1, j); })}});
  const std::string source = jit::typical_source(columns, {}, target_named("sm_90")).text;
  CHECK(source.find(" i0 = 0;") != std::string::npos);
  CHECK(source.find(" j0 = 0;") < source.find(" i0 = 0;"));

  const auto in_place = [&](const std::string& value) {
    const Function function = kernel(head + value + "; } }", {}, looped);
    const jit::HostTensor tensor = jit::random_integers(f32, {20, 70}, 0, 9, 1);
    const jit::HostTensor expected = jit::run(function, jit::interpreter(), {{"x", tensor}}).at("y");
    return inequalities(jit::run(function, jit::device_named("emulate:sm_90"), {{"x", tensor}, {"y", tensor}}).at("y"),
                        expected);
  };
  CHECK(in_place("x[i, j] - sum[j](x[i, j])") == "");
  CHECK(in_place("x[i, j] - sum[i](x[i, j])") == "");
  for (const char* value : {"sum[i](x[i, j]) + sum[j](x[i, j])", "sum[k in J](sum[i, j](x[i, j] * k % 3) * j % 5)"})
    CHECK_THROWS_WITH(in_place(value), doctest::Contains("'y' is written, but overlaps 'x'"));
}

TEST_CASE("an axis that ends at the lesser of two places is as short as the nearer one makes it") {
  const Function flip = kernel(R"(
    kernel flip(x: i32[N]) -> (y: i32[N]) {
      parallel i in cdiv(N, 3) {
        let end = min(N, 3 * i + 3);
        axis n in 3 * i..end;
        y[n] = x[n][n = n.start + end - 1 - n];
      }
    })");
  check(flip, {{"x", list(i32, {1, 2, 3, 4, 5})}}, {{"y", list(i32, {3, 2, 1, 5, 4})}});
}

TEST_CASE("a cluster stays together when its trade turns out to be needed by no store") {
  const std::string source = R"(
    kernel never<G = 1>(x: u32[N]) -> (y: u32[G, N] = 7) {
      parallel g in G {
        axis n in N;
        if u32(g) % 4 > 1 && n > 0 { y[g, n] = max[n](x[n]); }
      }
    })";
  const Function never = kernel(source, {}, {"n.cluster = 2"});
  for (const std::string& name : devices()) {
    jit::Device& device = jit::device_named(name);
    if (device.target() == nullptr || device.target()->max_cluster == 1) continue;
    const jit::Results got = jit::run(never, device, jit::make_arguments(never, {.sizes = {{"N", 288}}}));
    CHECK(got.at("y").real(287) == 7);
  }
}

TEST_CASE("no warp overwrites a row that another has yet to load for its own copy of the row's sum") {
  const Function scale = kernel(R"(
    kernel scale<N = 14>(x: f32[M, N], w: i32[M, N, K]) -> (y: f32[M, N]) {
      parallel m in M, n in tiles(N, 32) { y[m, n] = sum[n](x[m, n]) * f32(max[k in K](w[m, n, k])); }
    })",
                                {}, {"k.place = registers", "warps = 8"});
  const jit::HostTensor w = jit::random_integers(i32, {8, 14, 52}, 1, 999, 2);
  const jit::HostTensor x = jit::random_integers(f32, {8, 14}, 1, 9, 1);
  const jit::HostTensor expected = jit::run(scale, jit::interpreter(), {{"x", x}, {"w", w}}).at("y");
  for (uint64_t interleaving = 0; interleaving < 4; ++interleaving) {
    jit::Device& device = jit::emulated(target_named("sm_90"), interleaving);
    CHECK(inequalities(jit::run(scale, device, {{"x", x}, {"w", w}, {"y", x}}).at("y"), expected) == "");
  }
}

TEST_CASE("an axis that only the last launch of a split must hold is still reduced whole in the first") {
  const Function spread = kernel(R"(
    kernel spread(x: f16[K, A], w: f16[J, A]) -> (y: f32[A], z: f32[A]) {
      parallel {
        axis a in A;
        y[a] = max[k in K, j in J](x[k, a] + dot[a](x[k, a], w[j, a]));
        z[a] = f32(x[0, a])[a = A - 1 - a];
      }
    })",
                                 {}, {"k.span = 128"});
  const int K = 136, J = 3, A = 48;
  const Array x = whole(f16, {K, A}, 0, 9, 1), w = whole(f16, {J, A}, 1, 3, 2);
  const Array y = table(f32, {A}, [&](int a) {
    double most = 0;
    for (int k = 0; k < K; ++k) {
      for (int j = 0; j < J; ++j) most = std::max(most, x(k, a) + sum(A, [&](int b) { return x(k, b) * w(j, b); }));
    }
    return most;
  });
  check(spread, {{"x", x}, {"w", w}}, {{"y", y}, {"z", table(f32, {A}, [&](int a) { return x(0, A - 1 - a); })}});
}

TEST_CASE("the sizes of a split's first launch give way where the last has larger values") {
  const int M = 2, N = 767, K = 296;
  const Array x = table(f32, {M, N}, [](int m, int n) { return m + n; });
  const Array a = whole(f32, {M, K}, 0, 3, 1), b = whole(f32, {K, N}, 0, 3, 2);
  const Array z = table(f32, {M, N}, [&](int m, int n) { return sum(K, [&](int k) { return a(m, k) + b(k, n); }); });
  for (const char* top : {"max[n](x[m, n])", "max[n](x[m, n] + i32(sum[k](a[m, k]) < 0))"}) {
    const Function beside = kernel(text(R"(
      kernel beside(x: f32[M, N], a: f32[M, K], b: f32[K, N]) -> (y: f32[M, N], z: f32[M, N]) {{
        parallel m in tiles(M) {{
          axis n in N, k in K;
          y[m, n] = x[m, n] - {};
          z[m, n] = sum[k](a[m, k] + b[k, n]);
        }}
      }})",
                                        top),
                                   {}, {"n.split = 3"});
    check(beside, {{"x", x}, {"a", a}, {"b", b}},
          {{"y", table(f32, {M, N}, [&](int, int n) { return n - (N - 1); })}, {"z", z}});
  }
}

TEST_CASE("the last launch of a split holds an axis that the first could cut into tiles") {
  const Function both = kernel(R"(
    kernel both(x: f32[M, N], w: f32[M, A]) -> (y: f32[M, N], z: f32[M, A]) {
      parallel m in tiles(M) {
        axis a in A, n in N;
        z[m, a] = w[m, a][a = a ^ 1];
        y[m, n] = x[m, n] - max[n](x[m, n]);
      }
    })",
                               {}, {"n.split = 3"});
  const int M = 3, N = 700, A = 44;
  const Array x = table(f32, {M, N}, [](int m, int n) { return m + n; }), w = whole(f32, {M, A}, 0, 9, 1);
  check(both, {{"x", x}, {"w", w}},
        {{"y", table(f32, {M, N}, [&](int, int n) { return n - (N - 1); })},
         {"z", table(f32, {M, A}, [&](int m, int a) { return w(m, a ^ 1); })}});
}

}  // namespace
}  // namespace tilec::test
