// Products whose depth the blocks of a cluster share, and whose last runs overlap. Small whole numbers make them exact.
#include "jit/run.h"
#include "support/check.h"

namespace tilec::test {
namespace {

double product_at(const Array& a, const Array& b, int m, int n, int K) {
  return sum(K, [&](int k) { return a(m, k) * b(n, k); });
}

TEST_CASE("each block of a cluster finishes its own share of a split product") {
  const std::string source = R"(
    kernel split(a: f16[M, K], b: f16[N, K], g: f16[N, K], scale: f32[M], bias: f32[N]) -> (c: f32[M, N], d: f32[M, N]) {
      parallel m in tiles(M), n in tiles(N) {
        axis k in K;
        let early = scale[m];
        var total: f32[m, n] = bias[n] * early;
        total += dot[k](a[m, k], b[n, k]);
        c[m, n] = total * early + m;
        d[m, n] = dot[k](a[m, k], g[n, k]) - total;
      }
    })";
  struct Case {
    int M, N, K;
    const char* knobs;
  };
  for (const auto& [M, N, K, knobs] :
       {Case{150, 72, 648, "m.tile = 128; n.tile = 32; k.cluster = 4;"}, Case{3, 136, 264, "k.cluster = 8;"},
        Case{70, 40, 128, "m.tile = 48; k.cluster = 2;"}}) {
    SUBCASE(knobs) {
      const Array a = whole(f16, {M, K}, -4, 5, 1), b = whole(f16, {N, K}, -4, 5, 2), g = whole(f16, {N, K}, -4, 5, 3);
      const Array scale = whole(f32, {M}, -4, 5, 4), bias = whole(f32, {N}, -4, 5, 5);
      const auto total = [&](int m, int n) { return bias(n) * scale(m) + product_at(a, b, m, n, K); };
      check(kernel(source + text("schedule split for sm_90 {{ {} }}", knobs)),
            {{"a", a}, {"b", b}, {"g", g}, {"scale", scale}, {"bias", bias}},
            {{"c", table(f32, {M, N}, [&](int m, int n) { return total(m, n) * scale(m) + m; })},
             {"d", table(f32, {M, N}, [&](int m, int n) { return product_at(a, g, m, n, K) - total(m, n); })}},
            {.exact = true});
    }
  }
}

TEST_CASE("products over two depths are summed apart, however one of them is split") {
  constexpr int M = 24, N = 32, K = 1024, J = 1088;
  const Array a = whole(f16, {M, K}, -2, 3, 1), b = whole(f16, {N, K}, -2, 3, 2), w = whole(f16, {N, K}, -2, 3, 3);
  const Array u = whole(f16, {M, J}, -2, 3, 4), v = whole(f16, {N, J}, -2, 3, 5), z = whole(f16, {N, J}, -2, 3, 6);
  const auto first = [&](int m, int n) { return product_at(u, v, m, n, J) + product_at(a, b, m, n, K); };
  const auto second = [&](int m, int n) { return product_at(u, z, m, n, J) + product_at(a, w, m, n, K); };
  const std::string source = R"(
    kernel two(a: f16[M, K], b: f16[N, K], w: f16[N, K], u: f16[M, J], v: f16[N, J], z: f16[N, J]) -> (c: f32[M, N]) {
      parallel m in tiles(M), n in tiles(N) {
        axis k in K, j in J;
        let (p, q) = (dot[j](u[m, j], v[n, j]), dot[j](u[m, j], z[n, j]));
        let (g, h) = (p + dot[k](a[m, k], b[n, k]), q + dot[k](a[m, k], w[n, k]));
        c[m, n] = g * h;
      }
    })";
  for (const char* schedule : {"", "schedule two { k.split = 1; j.split = 1; }"}) {
    CAPTURE(schedule);
    check(kernel(source + schedule), {{"a", a}, {"b", b}, {"w", w}, {"u", u}, {"v", v}, {"z", z}},
          {{"c", table(f32, {M, N}, [&](int m, int n) { return first(m, n) * second(m, n); })}}, {.exact = true});
  }
}

TEST_CASE("a batch of deep products is shared out along a side") {
  constexpr int M = 24, N = 64, K = 2048;
  const Array a = whole(f16, {2, M, K}, -4, 5, 1), b = whole(f16, {2, N, K}, -4, 5, 2);
  const Array c = table(f32, {2, M, N},
                        [&](int g, int m, int n) { return sum(K, [&](int k) { return a(g, m, k) * b(g, n, k); }); });
  check(kernel(R"(
    kernel batch(a: f16[B, M, K], b: f16[B, N, K]) -> (c: f32[B, M, N]) {
      parallel g in tiles(B), m in tiles(M), n in tiles(N) { c[g, m, n] = dot[k in K](a[g, m, k], b[g, n, k]); }
    }
    schedule batch for sm_90 { k.cluster = 4; })"),
        {{"a", a}, {"b", b}}, {{"c", c}}, {.exact = true});
}

TEST_CASE("a product that a cluster shares may follow a loop over tiles") {
  constexpr int M = 72, N = 52, K = 184;
  const Array w = whole(f32, {N, K}, -2, 3, 1), a = whole(bf16, {M, M}, -2, 3, 2), b = whole(bf16, {M, N}, -2, 3, 3);
  const Array y = table(f32, {M, N}, [&](int m, int n) {
    return std::max<double>(sum(K, [&](int k) { return w(n, k); }), sum(M, [&](int j) { return a(m, j) * b(j, n); }));
  });
  check(kernel(R"(
    kernel floored(w: f32[N, K], a: bf16[M, M], b: bf16[M, N]) -> (y: f32[M, N]) {
      parallel m in tiles(M), n in tiles(N) {
        var least: f32[n] = 0;
        for k in tiles(K, 48) { least += sum[k](w[n, k]); }
        y[m, n] = max(least, dot[j in M](b[j, n], a[m, j]));
      }
    }
    schedule floored for sm_90 { j.cluster = 4; })"),
        {{"w", w}, {"a", a}, {"b", b}}, {{"y", y}}, {.exact = true});
}

TEST_CASE("rows that start on 4 bytes are copied ahead in pieces of that size") {
  constexpr int M = 17, N = 8, R = 12, K = 2;
  const Array a = whole(bf16, {R, M, K}, -2, 3, 1), b = whole(bf16, {N, R, K}, -2, 3, 2);
  const Array y = table(f32, {M, N}, [&](int m, int n) {
    return sum(R * K, [&](int i) { return a(i / K, m, i % K) * b(n, i / K, i % K); });
  });
  check(kernel(R"(
    kernel narrow(a: bf16[R, M, K], b: bf16[N, R, K]) -> (y: f32[M, N]) {
      parallel m in tiles(M), n in tiles(N) { y[m, n] = dot[k in K, r in R](a[r, m, k], b[n, r, k]); }
    }
    schedule narrow { r.tile = 32; })"),
        {{"a", a}, {"b", b}}, {{"y", y}}, {.exact = true});
}

TEST_CASE("a last run stays where it is if a later range reads its bounds") {
  constexpr int M = 200, N = 256, K = 64;
  const Array a = whole(f16, {M, K}, -4, 5, 1), b = whole(f16, {N, K}, -4, 5, 2);
  const Array c = table(f32, {M, N}, [&](int m, int n) { return n < m / 128 * 128 ? 0 : product_at(a, b, m, n, K); });
  check(kernel(R"(
    kernel upper(a: f16[M, K], b: f16[N, K]) -> (c: f32[M, N] = 0) {
      parallel m in tiles(M, 128), n in tiles(m.start..N) { c[m, n] = dot[k in K](a[m, k], b[n, k]); }
    })"),
        {{"a", a}, {"b", b}}, {{"c", c}}, {.exact = true});
}

TEST_CASE("a range that ends at the lesser of two places may have no limit for one") {
  const Array x = whole(f32, {4, 100}, -4, 5, 1);
  check(kernel(R"(
    kernel window(x: f32[M, N], W: index) -> (y: f32[M]) {
      parallel m in M {
        var total = 0.0;
        for k in tiles(m..m + min(64, W), 32) { total += sum[k](x[m, k]); }
        y[m] = total;
      }
    })"),
        {{"x", x}, {"W", INT64_MAX}},
        {{"y", table(f32, {4}, [&](int m) { return sum(64, [&](int k) { return x(m, m + k); }); })}}, {.exact = true});
}

TEST_CASE("asynchronous products give the same bits in any tiles") {
  const jit::Recipe recipe{.sizes = {{"M", 150}, {"N", 136}, {"K", 328}}, .seed = 1};
  for (const std::string& name : devices()) {
    jit::Device& device = jit::device_named(name);
    if (device.target() == nullptr || device.target()->generation != 90) continue;
    const auto product = [&](const std::vector<std::string>& settings) {
      const Function function = kernel(R"(
        kernel product(a: bf16[M, K], b: bf16[N, K]) -> (c: f32[M, N]) {
          parallel m in tiles(M), n in tiles(N) { c[m, n] = dot[k in K](a[m, k], b[n, k]); }
        })",
                                       {}, settings);
      return jit::run(function, device, jit::make_arguments(function, recipe)).at("c");
    };
    const jit::HostTensor first = product({"m.tile = 128", "n.tile = 144", "k.tile = 64", "warps = 8"});
    CHECK(inequalities(product({"m.tile = 48", "n.tile = 64", "k.tile = 256", "warps = 4"}), first) == "");
  }
}

TEST_CASE("a last run that is not whole adds to its elements once") {
  constexpr int M = 150, N = 88, K = 64;
  const Array a = whole(f16, {M, K}, -4, 5, 1), b = whole(f16, {N, K}, -4, 5, 2), c = whole(f32, {M, N}, -4, 5, 3);
  const Array expected = table(f32, {M, N}, [&](int m, int n) { return c(m, n) + product_at(a, b, m, n, K); });
  for (const char* update : {"c[m, n] += product;", "atomic_add(c[m, n], product);"}) {
    SUBCASE(update) {
      const Function function = kernel(text(R"(
        kernel update(a: f16[M, K], b: f16[N, K], inout c: f32[M, N]) {{
          parallel m in tiles(M), n in tiles(N) {{ let product = dot[k in K](a[m, k], b[n, k]); {} }}
        }})",
                                            update),
                                       {}, {"m.tile = 64", "n.tile = 64"});
      check(function, {{"a", a}, {"b", b}, {"c", c}}, {{"c", expected}}, {.exact = true});
    }
  }
}

TEST_CASE("a product may be added to a residual in place") {
  const Function function = kernel(R"(
    kernel residual(a: f16[M, K], b: f16[N, K], r: f32[M, N]) -> (c: f32[M, N]) {
      parallel m in tiles(M), n in tiles(N) { c[m, n] = r[m, n] + dot[k in K](a[m, k], b[n, k]); }
    })",
                                   {}, {"m.tile = 64", "n.tile = 64"});
  constexpr int M = 150, N = 88, K = 64;
  const jit::HostTensor a(f16, {M, K}), b(f16, {N, K}), r(f32, {M, N}), c(f32, {M, N});
  for (int i = 0; i < M * K; ++i) a.set_real(i, 1);
  for (int i = 0; i < N * K; ++i) b.set_real(i, 1);
  for (int i = 0; i < M * N; ++i) r.set_real(i, i);
  for (const jit::HostTensor* into : {&c, &r}) {
    function.launch(jit::device_named("emulate:sm_90"),
                    std::vector<jit::Value>{a.view(), b.view(), r.view(), into->view()});
    for (int i = 0; i < M * N; ++i) REQUIRE(into->real(i) == i + K);
  }
}

}  // namespace
}  // namespace tilec::test
