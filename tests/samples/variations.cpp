// bench/variations.tile: changes to `matmul` and `attention` are right, and keep the fast instructions.
#include <cmath>

#include "jit/compiler.h"
#include "jit/run.h"
#include "support/check.h"
#include "support/references.h"

namespace tilec::test {
namespace {

Function variation(const std::string& name) { return jit::Module::from_file("bench/variations.tile").kernel(name); }

TEST_CASE("variations of matmul") {
  constexpr int M = 200, N = 264, K = 136, R = 24;
  const Array x = normal(bf16, {M, K}, 1), w = normal(bf16, {N, K}, 2);
  const Array acc = table(f64, {M, N}, [&](int m, int n) { return product(x, m, w, n); });
  const auto result = [&](const auto& element) { return table(bf16, {M, N}, element); };
  const auto check_variation = [&](const char* name, Inputs further, const Outputs& expected) {
    further.insert({{"x", x}, {"w", w}});
    SUBCASE(name) { check(variation(name), further, expected, {pitched}); }
  };
  check_variation("squared_relu_matmul", {},
                  {{"y", result([&](int m, int n) { return acc(m, n) > 0 ? std::pow(acc(m, n), 2) : 0; })}});
  const Array residual = normal(bf16, {M, N}, 3);
  check_variation("residual_matmul", {{"residual", residual}},
                  {{"y", result([&](int m, int n) { return acc(m, n) + residual(m, n); })}});
  const Array row = normal(f32, {M}, 4), column = normal(f32, {N}, 5);
  check_variation("scaled_matmul", {{"row", row}, {"column", column}},
                  {{"y", result([&](int m, int n) { return acc(m, n) * row(m) * column(n); })}});
  check_variation(
      "saving_matmul", {},
      {{"y", result([&](int m, int n) { return acc(m, n) / (1 + std::exp(-acc(m, n))); })}, {"before", result(acc)}});
  check_variation("transposing_matmul", {}, {{"y", table(bf16, {N, M}, [&](int n, int m) { return acc(m, n); })}});
  check_variation("measuring_matmul", {},
                  {{"y", result(acc)}, {"squares", table(f32, {M}, [&](int m) { return product(acc, m, acc, m); })}});
  const Array down = normal(bf16, {M, R}, 6), up = normal(bf16, {N, R}, 7);
  check_variation("low_rank_matmul", {{"down", down}, {"up", up}},
                  {{"y", result([&](int m, int n) { return acc(m, n) + product(down, m, up, n); })}});
}

TEST_CASE("variations of attention") {
  constexpr int B = 3, H = 1, S = 136, L = 296, D = 64;
  const Array q = normal(bf16, {B, H, S, D}, 1), k = normal(bf16, {B, H, L, D}, 2), v = normal(bf16, k.shape(), 3);
  const Array scores = table(f64, {B, S, L}, [&](int b, int m, int n) {
    return sum(D, [&](int d) { return q(b, 0, m, d) * k(b, 0, n, d); });
  });
  const auto attended = [&](const auto& added) {
    std::vector<Array::Element> o;
    for (int row = 0; row < B * S; ++row) {
      const int b = row / S, m = row % S;
      attend(
          o, L, D, [&](int n) { return scores(b, m, n) + added(b, m, n) * std::sqrt(D); },
          [&](int n, int d) { return v(b, 0, n, d); });
    }
    return Array(bf16, q.shape(), o);
  };
  const auto nothing = [](int, int, int) { return 0; };
  const auto check_variation = [&](const char* name, Inputs further, const Outputs& expected) {
    further.insert({{"q", q}, {"k", k}, {"v", v}});
    check(variation(name), further, expected, {pitched});
  };
  SUBCASE("a bias, which hides all of one row and the start of another") {
    const Array noise = normal(f32, {S, L}, 4);
    const Array bias = table(
        bf16, {H, S, L}, [&](int, int m, int n) { return m == 7 || (m == 70 && n < 200) ? -INFINITY : noise(m, n); });
    check_variation("biased_attention", {{"bias", bias}},
                    {{"o", attended([&](int, int m, int n) { return bias(0, m, n); })}});
  }
  SUBCASE("a second output") {
    const Array log_total = table(f32, {B, H, S}, [&](int b, int, int m) {
      return std::log(sum(L, [&](int n) { return std::exp(scores(b, m, n) / std::sqrt(D)); }));
    });
    check_variation("saving_attention", {}, {{"o", attended(nothing)}, {"log_total", log_total}});
  }
  SUBCASE("a gate") {
    const Array gate = normal(bf16, {B, S, H, D}, 5), plain = attended(nothing);
    const Array o = table(bf16, {B, S, H, D}, [&](int b, int m, int h, int d) {
      return plain(b, h, m, d) / (1 + std::exp(-gate(b, m, h, d)));
    });
    check_variation("gated_attention", {{"gate", gate}}, {{"o", o}});
  }
  SUBCASE("lengths, with NaN past them") {
    const Array length = list(i32, {270, 0, 9});
    const auto spoilt = [&](const Array& all) {
      return table(bf16, {B, H, L, D},
                   [&](int b, int h, int n, int d) { return n < length(b) ? all(b, h, n, d) : NAN; });
    };
    check_variation("padded_attention", {{"length", length}, {"k", spoilt(k)}, {"v", spoilt(v)}},
                    {{"o", attended([&](int b, int, int n) { return n < length(b) ? 0 : -INFINITY; })}});
  }
  SUBCASE("holes, which hide all of one sequence") {
    const Array is_seen =
        table(Scalar::boolean, {B, L}, [](int b, int n) { return b != 1 && (n + b) % 7 > 1 ? 1 : 0; });
    check_variation("holed_attention", {{"is_seen", is_seen}},
                    {{"o", attended([&](int b, int, int n) { return is_seen(b, n) != 0 ? 0 : -INFINITY; })}});
  }
}

void check_stays_fast(const std::string& name, const std::map<std::string, int64_t>& sizes) {
  CAPTURE(name);
  const Target& target = target_named("sm_90");
  const std::string source = jit::typical_source(variation(name), {.sizes = sizes}, target).text;
  const std::string kernels = source.substr(source.find("extern \"C\" __global__"));
  for (const std::string_view call : {"wgmma_m64", "tma_load_", "tma_store_"})
    CHECK_MESSAGE(kernels.find(call) != std::string::npos, "there is no ", call);
  for (const std::string_view call : {" mma_m", "copy_async<"})
    CHECK_MESSAGE(kernels.find(call) == std::string::npos, "there is a ", call);
  const jit::Binary binary = jit::compile(source, target);
  CHECK(join(binary.notes, "\n") == "");
  for (const jit::Resources& resources : binary.resources) CHECK(resources.spill_bytes + resources.stack_bytes == 0);
}

TEST_SUITE("code") {
  TEST_CASE("variations stay on wgmma and TMA with no spill") {
    for (const char* kind : {"squared_relu", "residual", "scaled", "saving", "transposing", "measuring"})
      check_stays_fast(text("{}_matmul", kind), {{"M", 4096}, {"N", 4096}, {"K", 4096}});
    check_stays_fast("low_rank_matmul", {{"M", 4096}, {"N", 4096}, {"K", 4096}, {"R", 64}});
    for (const char* kind : {"biased", "saving", "gated", "padded", "holed"})
      check_stays_fast(text("{}_attention", kind), {{"B", 4}, {"H", 32}, {"S", 4096}, {"L", 4096}});
  }

  TEST_CASE("runs that share a bias too large for the cache are walked together") {
    const auto schedule = [](const char* name, int64_t batch, int64_t length) {
      const Function function = variation(name);
      const Target& target = target_named("sm_90");
      const jit::Recipe recipe{.sizes = {{"B", batch}, {"H", 32}, {"S", length}, {"L", length}}};
      return jit::typical_variant(function, jit::check_for(function, recipe, &target), recipe, target, Assume::sizes)
          .schedule;
    };
    CHECK(schedule("biased_attention", 4, 4096).find("order = [h, m, b]") != std::string::npos);
    CHECK(schedule("biased_attention", 4, 4096).find("evict") == std::string::npos);
    CHECK(schedule("biased_attention", 32, 4096).find("order = [h, b, m]") != std::string::npos);
    CHECK(schedule("biased_attention", 4, 256).find("order") == std::string::npos);
    CHECK(schedule("gated_attention", 4, 4096).find("order") == std::string::npos);
  }
}

}  // namespace
}  // namespace tilec::test
