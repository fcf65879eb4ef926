// What the cost model says of the samples, and what it makes the planner choose.
#include <algorithm>
#include <cmath>

#include "front/module.h"
#include "jit/run.h"
#include "schedule/space.h"
#include "support/check.h"

namespace tilec::test {
namespace {

using Bound = Estimate::Bound;
using Sizes = std::map<std::string, int64_t>;

Variant planned(const Function& function, const Sizes& sizes, const std::vector<std::string>& settings = {},
                const std::string& target_name = "sm_90") {
  const Target& target = target_named(target_name);
  const Kernel checked = jit::check_for(function, {.sizes = sizes}, &target);
  const Values values = jit::typical_sample(function, checked, {.sizes = sizes}, target);
  return translate(checked, target, {.knobs = parse_knobs(settings), .sample = values, .runners_up = 5});
}

Variant planned(const std::string& file, const std::string& name, const Sizes& sizes,
                const std::vector<std::string>& settings = {}, const std::string& target_name = "sm_90") {
  return planned(sample(file, name), sizes, settings, target_name);
}

std::vector<std::string> lines_in(const std::string& schedule) { return lines_of(settings_in(schedule)); }

Variant matmul(int64_t m, int64_t n, int64_t k, const std::vector<std::string>& settings = {}) {
  return planned("matmul", "matmul", {{"M", m}, {"N", n}, {"K", k}}, settings);
}

TEST_SUITE("code") {
  TEST_CASE("the model counts a kernel's work, and names what bounds it") {
    const Estimate square = matmul(2048, 2048, 2048).estimates.at(0);
    CHECK(square.operations == 2.0 * 2048 * 2048 * 2048);
    CHECK(square.bytes == 3.0 * 2048 * 2048 * 2);
    CHECK(square.bound == Bound::matrix_units);
    CHECK(matmul(16, 14336, 4096).estimates.at(0).bound == Bound::memory);
    CHECK(matmul(16, 16, 16).estimates.at(0).bound == Bound::launch);

    const Estimate sum = planned("elementwise", "add", {{"N", 1 << 26}}).estimates.at(0);
    CHECK(sum.bytes == 3.0 * 4 * (1 << 26));
    CHECK(sum.bound == Bound::memory);

    const Sizes heads{{"B", 4}, {"H", 32}, {"HK", 32}, {"S", 4096}, {"L", 4096}};
    CHECK(planned("attention", "attention", heads).estimates.at(0).operations == 4.0 * 4 * 32 * 4096 * 4096 * 128);
  }

  TEST_CASE("tiles fill the last wave") {
    for (const int64_t rows : {300, 700, 1100, 1300, 2200, 2700}) {
      CAPTURE(rows);
      const double waves = matmul(rows, 4096, 4096).estimates.at(0).waves;
      CHECK(waves / std::ceil(waves) > 0.8);
    }
  }

  TEST_CASE("a deep product with few sums is split on every target") {
    for (const std::string& target : target_names()) {
      CAPTURE(target);
      const Variant variant = planned("matmul", "matmul", {{"M", 64}, {"N", 64}, {"K", 1 << 17}}, {}, target);
      CHECK(doctest::String(variant.schedule.c_str()) == doctest::Contains("k.split"));
    }
  }

  TEST_CASE("a tile and a half of rows is not split as two tiles would be") {
    CHECK(matmul(256, 3584, 18944).schedule.find("k.cluster") != std::string::npos);
    for (const int64_t rows : {129, 192})
      CHECK(matmul(rows, 3584, 18944).schedule.find("k.split = 1") != std::string::npos);
  }

  TEST_CASE("pinned tiles that spill keep a depth that suits the matrix units") {
    const Variant variant = matmul(4096, 4096, 4096, {"m.tile = 256", "n.tile = 256", "warps = 4"});
    CHECK(doctest::String(variant.schedule.c_str()) == doctest::Contains("k.tile = 64;"));
  }

  TEST_CASE("pinned tiles that spill a little keep their held axes") {
    const Variant variant = planned("attention", "linear_attention", {{"B", 8}, {"S", 1024}},
                                    {"e.tile = 64", "i.tile = 64", "i.stages = 4", "warps = 8"});
    CHECK(variant.schedule.find("j.tile") == std::string::npos);
  }

  TEST_CASE("no axis of a product is cut to a run that would only be padded back") {
    const Function nested =
        kernel(R"(kernel nested(a: bf16[M, K, L], b: bf16[M, J, L], c: bf16[N, K, J]) -> (y: f32[M, N]) {
      parallel m in tiles(M), n in tiles(N) {
        y[m, n] = dot[k in K, j in J](bf16(dot[l in L](a[m, k, l], b[m, j, l])), c[n, k, j]);
      }
    })");
    const Variant variant = planned(nested, {{"M", 512}, {"N", 512}, {"K", 64}, {"J", 64}, {"L", 64}});
    for (const char* length : {".tile = 2;", ".tile = 4;", ".tile = 8;"})
      CHECK_MESSAGE(variant.schedule.find(length) == std::string::npos, variant.schedule);
  }

  TEST_CASE("persistent blocks start early only in a brief launch") {
    const auto is_early = [](const Variant& variant) { return variant.kernel.body.back().as<Launch>()->starts_early; };
    CHECK(is_early(matmul(1024, 1024, 1024)));
    CHECK(!is_early(matmul(4096, 4096, 4096)));
    CHECK(is_early(planned("elementwise", "add", {{"N", 1 << 28}})));
  }

  TEST_CASE("the runners-up come in order, and are what they say") {
    const Variant best = matmul(1100, 4096, 4096);
    REQUIRE(best.runners_up.size() == 5);
    double before = best.seconds;
    for (const RunnerUp& other : best.runners_up) {
      CAPTURE(other.schedule);
      CHECK(other.seconds >= std::exchange(before, other.seconds));
      CHECK(matmul(1100, 4096, 4096, lines_in(other.schedule)).seconds == doctest::Approx(other.seconds));
    }
  }

  TEST_CASE("a block with no dot has runners-up too, and asking for them changes nothing") {
    const Target& target = target_named("sm_90");
    for (const auto& [name, sizes] :
         std::vector<std::pair<std::string, Sizes>>{{"column_sum", {{"M", 512}, {"N", 6144}}},
                                                    {"layer_norm", {{"M", 64}, {"N", 4096}}},
                                                    {"row_softmax", {{"M", 32768}, {"N", 4096}}},
                                                    {"row_cumsum", {{"M", 256}, {"N", 12288}}}}) {
      const Function function = sample("rows", name);
      const Variant best = planned(function, sizes);
      INFO(name, "\n", best.schedule);
      const Kernel checked = jit::check_for(function, {sizes}, &target);
      CHECK(jit::typical_variant(function, checked, {sizes}, target, Assume::sizes).schedule == best.schedule);
      REQUIRE(best.runners_up.size() == 5);
      CHECK(std::ranges::is_sorted(best.runners_up, {}, &RunnerUp::seconds));
      for (const RunnerUp& other : best.runners_up) {
        CAPTURE(other.schedule);
        const Variant pinned = planned(function, sizes, lines_in(other.schedule));
        CHECK(pinned.warnings.empty());
        CHECK(pinned.schedule != best.schedule);
        CHECK(pinned.seconds == doctest::Approx(other.seconds).epsilon(0.1).scale(0));
      }
    }
  }

  TEST_CASE("a few long rows are shared between blocks on every target, and many are not") {
    for (const std::string& target : target_names()) {
      CAPTURE(target);
      const auto blocks_for_each = [&](int64_t rows) {
        const Variant variant = planned("rows", "cross_entropy", {{"M", rows}, {"V", 131072}}, {}, target);
        return variant.estimates.at(0).runs / static_cast<double>(rows);
      };
      CHECK(blocks_for_each(4) >= 8);
      CHECK(blocks_for_each(8192) <= 1);
    }
  }

  TEST_CASE("the model holds a short axis that the rules would loop over") {
    const Sizes sizes{{"M", 1500}, {"D", 2432}, {"K", 2}, {"R", 3000}};
    const Variant chosen = planned("routing", "combine_tokens", sizes);
    CHECK(settings_in(chosen.schedule)["k.place"] == "registers");
    CHECK(chosen.seconds < planned("routing", "combine_tokens", sizes, {"k.tile = 1"}).seconds);
  }

  TEST_CASE("neither a flattened pair of axes nor a cluster's parts pass for an outer product") {
    Settings flat = settings_in(planned("elementwise", "swiglu", {{"M", 100}, {"N", 20000}}).schedule);
    CHECK(flat["flatten"] == "true");
    CHECK(std::stoi(flat["n.tile"]) == 8 * 32 * std::stoi(flat["warps"]));
    const Variant shared = planned("rows", "row_softmax", {{"M", 6}, {"N", 65536}}, {"n.cluster = 8"});
    REQUIRE(!shared.runners_up.empty());
    CHECK(shared.seconds < 1.02 * shared.runners_up[0].seconds);
  }

  TEST_CASE("the parts of a depth that is decoded are whole numbers of deep tiles") {
    const Sizes sizes{{"M", 1}, {"N", 2560}, {"K", 27 * 256}};
    CHECK(settings_in(planned("quantized", "int4_matmul", sizes, {"k.cluster = 4"}).schedule)["k.tile"] == "256");
  }

  TEST_CASE("a side with a scale for each element stays a whole number of an instruction's rows") {
    for (const int64_t rows : {900, 2100, 4080, 5360}) {
      CAPTURE(rows);
      const Variant variant = planned("quantized", "fp8_matmul", {{"M", rows}, {"N", 896}, {"K", 2304}});
      CHECK(std::stoi(settings_in(variant.schedule)["m.tile"]) % 64 == 0);
    }
  }

  TEST_CASE("ranges that are loaded share their tensor") {
    const Function rows = kernel(R"(kernel ragged_sum(at: i32[R + 1], x: f32[Z]) -> (y: f32[R]) {
      parallel r in R { y[r] = sum[z in at[r]..at[r + 1]](x[z]); }
    })");
    const Variant variant = planned(rows, {{"R", 100000}, {"Z", 3200000}});
    CHECK(variant.estimates.at(0).bytes == doctest::Approx(4.0 * (3200000 + 2 * 100000)).epsilon(0.01));
    CHECK(settings_in(variant.schedule)["warps"] == "1");
    CHECK(settings_in(planned(rows, {{"R", 100000}, {"Z", 100000}}).schedule)["z.tile"] == "32");
    const Function overlapping = kernel(R"(kernel range_sum(lo: i32[R], hi: i32[R], x: f32[Z]) -> (y: f32[R]) {
      parallel r in R { y[r] = sum[z in lo[r]..hi[r]](x[z]); }
    })");
    CHECK(std::stoi(settings_in(planned(overlapping, {{"R", 100000}, {"Z", 100000}}).schedule)["z.tile"]) >= 1024);
  }

  TEST_CASE("the variant that serves any size keeps a split that grows with it") {
    const Function function = sample("rows", "column_sum");
    const Target& target = target_named("sm_90");
    const Kernel checked = jit::check_for(function, {}, &target);
    CHECK(settings_in(jit::typical_variant(function, checked, {}, target, Assume::layout).schedule).contains("m.span"));
  }

  TEST_CASE("an axis that nothing is done along keeps a tile that can be pinned") {
    const Function count = kernel(R"(kernel count(x: f32[N]) -> (y: i32[1] = 0) {
      parallel n in tiles(N) { atomic_add(y[0], i32(n.stop - n.start)); }
    })");
    const Variant untuned = planned(count, {{"N", 1 << 30}});
    CHECK(planned(count, {{"N", 1 << 30}}, lines_in(untuned.schedule)).schedule == untuned.schedule);
  }

  TEST_CASE("a product that is reduced further is split along its side, so that its elements stay on chip") {
    const Function fused = kernel(R"(kernel spread(x: bf16[M, K], w: bf16[V, K]) -> (y: f32[M]) {
      parallel m in tiles(M) { y[m] = logsumexp[v in V](dot[k in K](x[m, k], w[v, k])); }
    })");
    Settings schedule = settings_in(planned(fused, {{"M", 1024}, {"V", 65536}, {"K", 4096}}).schedule);
    CHECK(std::stoi(schedule["v.split"]) > 1);
    CHECK(!schedule.contains("k.split"));
  }

  TEST_CASE("rows that straddle lines are loaded by pairs of blocks, only where a target has clusters") {
    const auto pairs_on = [](const std::string& target) {
      const Sizes sizes{{"M", 3000}, {"N", 5000}, {"K", 1000}};
      return settings_in(planned("matmul", "matmul", sizes, {}, target).schedule)["m.cluster"] == "2";
    };
    CHECK(pairs_on("sm_90"));
    CHECK(!pairs_on("sm_120"));
  }

  TEST_CASE("a decoded product's depth is shared out in nearly even parts") {
    const auto depth_tile = [](int64_t depth) {
      const Sizes sizes{{"M", 1}, {"N", 512}, {"K", depth}};
      return settings_in(planned("quantized", "int4_matmul", sizes, {"k.cluster = 4"}).schedule)["k.tile"];
    };
    CHECK(depth_tile(1024) == "256");
    CHECK(depth_tile(8192) == "512");
  }

  TEST_CASE("a schedule is priced as the passes built it") {
    const Sizes misaligned{{"M", 1001}, {"N", 1003}, {"K", 1005}};
    const Variant untuned = planned("matmul", "grouped_matmul", misaligned);
    CHECK(planned("matmul", "grouped_matmul", misaligned, lines_in(untuned.schedule)).seconds == untuned.seconds);
  }
}

}  // namespace
}  // namespace tilec::test
