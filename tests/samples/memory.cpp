// How the memory-bound samples move their data: in whole vectors, with no bank conflict, and on every core.
#include "host.h"
#include "jit/compiler.h"
#include "jit/run.h"
#include "support/check.h"

namespace tilec::test {
namespace {

using Sizes = std::map<std::string, int64_t>;

int64_t bank_conflicts(const Function& function, const Sizes& sizes) {
  jit::Device& device = jit::device_named("emulate:sm_90");
  const int64_t before = device.bank_conflicts();
  jit::run(function, device, jit::make_arguments(function, {.sizes = sizes}));
  return device.bank_conflicts() - before;
}

std::string kernels_of(const Function& function, const Sizes& sizes, const std::string& target = "sm_90") {
  const std::string source = jit::typical_source(function, {.sizes = sizes}, target_named(target)).text;
  return source.substr(source.find("extern \"C\" __global__"));
}

TEST_SUITE("code") {
  TEST_CASE("no memory-bound sample has a bank conflict") {
    const Sizes square{{"M", 1024}, {"N", 1024}}, large{{"M", 2304}, {"N", 2304}};
    const std::vector<std::tuple<const char*, const char*, Sizes>> cases{
        {"elementwise", "transpose", square},
        {"elementwise", "transpose", large},
        {"elementwise", "transpose", {{"M", 1801}, {"N", 1301}}},
        {"packed", "pack", large},
        {"packed", "pack", square},
        {"packed", "unpack", square},
        {"packed", "biased_relu", square},
        {"rows", "row_softmax", {{"M", 4}, {"N", 4096}}},
        {"rows", "row_softmax", {{"M", 2}, {"N", 131072}}},
        {"rows", "layer_norm", {{"M", 4}, {"N", 5120}}},
        {"rows", "rms_norm", {{"M", 4}, {"N", 4096}}},
        {"rows", "layer_norm", {{"M", 100}, {"N", 4097}}},
        {"rows", "row_softmax", {{"M", 80000}, {"N", 13}}},
        {"rows", "column_sum", square},
        {"rows", "row_cumsum", {{"M", 4}, {"N", 32768}}},
    };
    for (const auto& [file, name, sizes] : cases) {
      CHECK_MESSAGE(bank_conflicts(sample(file, name), sizes) == 0, std::string(name));
    }
  }

  TEST_CASE("a transpose has bank conflicts without its swizzle") {
    const std::string source = R"(
      kernel turn(x: f32[M, N]) -> (y: f32[N, M]) {
        parallel m in tiles(M), n in tiles(N) { let v = x[m, n]; y[n, m] = v; }
      })";
    const Sizes sizes{{"M", 128}, {"N", 128}};
    CHECK(bank_conflicts(kernel(source, {}, {"m.tile=64", "n.tile=64"}), sizes) == 0);
    CHECK(bank_conflicts(kernel(source, {}, {"m.tile=64", "n.tile=64", "v.swizzle=0"}), sizes) > 0);
  }

  TEST_CASE("accesses are 16 bytes wide on odd pitches and through gathers and encodings") {
    const auto has_vectors = [](std::string source, const std::string& tensor) {
      std::erase_if(source, [](char c) { return c == ' ' || c == '\n'; });
      CHECK_MESSAGE(count_of(source, "store_vector(" + tensor + "+") > 0, source);
    };
    has_vectors(kernels_of(sample("rows", "row_softmax"), {{"M", 4096}, {"N", 50257}}), "y");
    has_vectors(kernels_of(sample("elementwise", "embedding"), {{"V", 1000}, {"D", 4096}, {"N", 4096}}), "y");
    has_vectors(kernels_of(sample("packed", "biased_relu"), {{"M", 4096}, {"N", 4096}}), "y");
    const std::string flat = kernels_of(sample("elementwise", "swiglu"), {{"M", 1 << 20}, {"N", 13}});
    CHECK(count_of(flat, "copy_bytes<16>") + count_of(flat, "store_vector") == 3);
  }

  TEST_CASE("the vendor's compiler leaves a wide store whole") {
    const Function twice = kernel(R"(
      kernel twice(x: bf16[S, H, 128]) -> (y: bf16[S, H, 128]) {
        parallel s in tiles(S), h in tiles(H) { axis d in 128; y[s, h, d] = x[s, h, d] / sum[d](x[s, h, d]); }
      })");
    const Target& target = target_named("sm_90");
    const std::string source = jit::typical_source(twice, {.sizes = {{"S", 16384}, {"H", 32}}}, target).text;
    const std::string ptx = jit::compile(source, target, {.ptx = true}).image;
    CHECK(count_of(ptx, "st.global.v4") > 0);
    CHECK(count_of(ptx, "st.global.v4") == count_of(ptx, "st.global"));
  }

  TEST_CASE("rows off a 16-byte boundary move in whole vectors") {
    const auto uses = [](const char* file, const char* name, int64_t width, const std::vector<std::string>& calls) {
      const std::string source = kernels_of(sample(file, name), {{"M", 100001}, {"N", width}});
      for (const std::string& call : calls) CHECK_MESSAGE(count_of(source, call) > 0, source);
      CHECK_MESSAGE(count_of(source, "read<bf16>(x + ") + count_of(source, "write(y + ") <= (width < 64), source);
    };
    uses("rows", "layer_norm", 13, {"store_vector(y + "});
    uses("rows", "layer_norm", 1021, {"load_around(x_around", "store_shifted<32>(y +"});
    uses("rows", "layer_norm", 50257, {"copy_async<16>(x_kept", "load_around(weight_around", "store_vector(y + "});
    uses("rows", "column_sum", 4097, {"load_around(x_around"});
    uses("elementwise", "transpose", 4097, {"load_around(x_around", "store_shifted<32>(y +"});
  }

  TEST_CASE("a large product of misaligned operands reads aligned copies through TMA") {
    const std::string source = kernels_of(sample("matmul", "matmul"), {{"M", 4095}, {"N", 4097}, {"K", 4099}});
    CHECK(count_of(source, "__global__") == 3);
    CHECK(count_of(source, "tma_load_2d") >= 2);
  }

  TEST_CASE("few long rows are shared between blocks") {
    const Sizes few{{"M", 8}, {"N", 131072}};
    CHECK(count_of(kernels_of(sample("rows", "row_softmax"), few), "__cluster_dims__(8") == 1);
    CHECK(count_of(kernels_of(sample("rows", "row_softmax"), few, "sm_80"), "__global__") == 2);
    CHECK(count_of(kernels_of(sample("rows", "row_cumsum"), few), "__global__") == 2);
    CHECK(count_of(kernels_of(sample("rows", "column_sum"), {{"M", 1 << 20}, {"N", 8}}), "__global__") == 2);
  }

  TEST_CASE("many parts merge in a launch of their own that does not set the next one's sizes") {
    const Function centre = kernel(R"(
      kernel centre(x: f32[M, N]) -> (y: f32[M, N]) {
        parallel n in tiles(N) { axis m in M; y[m, n] = x[m, n] - mean[m](x[m, n]); }
      })");
    const std::string source = kernels_of(centre, {{"M", 131072}, {"N", 512}});
    CHECK(count_of(source, "__global__") == 3);
    CHECK(count_of(source, "store_vector(y +") > 0);
  }

  TEST_CASE("sums that blocks share have the same bits in whatever order the warps run") {
    for (const auto& [name, sizes] :
         {std::pair{"layer_norm", Sizes{{"M", 2}, {"N", 40001}}}, {"column_sum", Sizes{{"M", 9001}, {"N", 70}}}}) {
      const Function function = sample("rows", name, {{"T", "f32"}});
      const jit::HostArguments arguments = jit::make_arguments(function, {.sizes = sizes});
      const auto result = [&](uint64_t seed) {
        return jit::run(function, jit::emulated(target_named("sm_90"), seed), arguments).at("y");
      };
      CHECK(inequalities(result(1), result(2)) == "");
    }
  }

  TEST_CASE("indices have 32 bits only where that is enough") {
    const Function add = sample("elementwise", "add");
    CHECK(count_of(kernels_of(add, {{"N", 1 << 28}}), "const i32 n0 =") == 1);
    CHECK(count_of(kernels_of(add, {{"N", int64_t{1} << 32}}), "const i64 n0 =") == 1);
  }

  TEST_CASE("a small pack compiles for gfx942 with no spill") {
    const Target& target = target_named("gfx942");
    const Function pack = sample("packed", "pack");
    const jit::Binary binary =
        jit::compile(jit::typical_source(pack, {.sizes = {{"M", 100}, {"N", 250}}}, target).text, target);
    CHECK(!binary.resources.empty());
    for (const jit::Resources& resources : binary.resources) CHECK(resources.spill_bytes == 0);
  }

  TEST_CASE("a schedule that cannot be honoured is refused with the reason") {
    const auto refuses = [](const std::string& schedule, const char* reason) {
      const Function twice = kernel(
          "kernel twice(x: f32[N]) -> (y: f32[N]) { parallel n in tiles(N) { y[n] = 2 * x[n]; } }\nschedule twice " +
          schedule);
      CHECK_THROWS_WITH(kernels_of(twice, {{"N", 1000}}), doctest::Contains(reason));
    };
    refuses("for sm_99 { warps = 2; }", "there is no target 'sm_99'");
    refuses("{ warps = 3; }", "must be a power of two");
    refuses("{ n.split = 2; }", "it applies to a whole axis");
  }

  TEST_CASE("an axis that must be held and cannot fit is refused with the numbers") {
    const Function order =
        kernel("kernel order(x: f32[N]) -> (y: f32[N]) { parallel { axis n in N; y[n] = sort[n](x[n]); } }");
    CHECK_THROWS_WITH(kernels_of(order, {{"N", 1 << 20}}),
                      doctest::Contains("is sorted, so all of it must be on chip"));
    CHECK_THROWS_WITH(kernels_of(order, {{"N", 100000}}),
                      doctest::Contains("bytes of shared memory, and sm_90 has 232448"));
  }
}

}  // namespace
}  // namespace tilec::test
