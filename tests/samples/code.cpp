// What the samples become at typical sizes: the vendors' compilers take them, and they use the fast instructions.
#include <algorithm>

#include "host.h"
#include "jit/compiler.h"
#include "jit/run.h"
#include "samples/disassembly.h"
#include "support/check.h"

namespace tilec::test {
namespace {

using Sizes = std::map<std::string, int64_t>;

const Sizes product = {{"M", 4096}, {"N", 4096}, {"K", 4096}}, matrix = {{"M", 4096}, {"N", 4096}};
const Sizes heads = {{"B", 4}, {"H", 32}, {"HK", 32}, {"S", 4096}, {"L", 4096}};

const std::map<std::string, Sizes> typical_sizes = {
    {"adamw", {{"N", 1 << 24}}},
    {"add", {{"N", 1 << 24}}},
    {"attention", heads},
    {"attention_backward", heads},
    {"batched_matmul", {{"B", 32}, {"M", 1024}, {"N", 1024}, {"K", 1024}}},
    {"biased_relu", matrix},
    {"column_sum", matrix},
    {"combine_tokens", {{"M", 4096}, {"K", 8}, {"D", 4096}, {"R", 32768}}},
    {"conv2d", {{"B", 32}, {"H", 56}, {"W", 56}, {"C", 128}, {"F", 128}, {"R", 3}, {"S", 3}}},
    {"cross_entropy", {{"M", 4096}, {"V", 128256}}},
    {"cross_entropy_with_gradient", {{"M", 4096}, {"V", 128256}}},
    {"dropout", {{"N", 1 << 24}}},
    {"embedding", {{"V", 32000}, {"D", 4096}, {"N", 8192}}},
    {"embedding_backward", {{"V", 32000}, {"D", 4096}, {"N", 8192}}},
    {"fp8_matmul", product},
    {"gated_mlp", product},
    {"group_by_expert", {{"M", 4096}, {"K", 8}, {"E", 256}}},
    {"grouped_matmul", {{"M", 16384}, {"N", 4096}, {"K", 4096}, {"E", 8}}},
    {"int4_matmul", {{"M", 16}, {"N", 4096}, {"K", 4096}}},
    {"latent_decode", {{"B", 64}, {"H", 128}, {"P", 4096}, {"W", 64}}},
    {"layer_norm", matrix},
    {"layer_norm_backward", matrix},
    {"linear", product},
    {"linear_attention", {{"B", 128}, {"S", 4096}}},
    {"masked_attention", {{"B", 4}, {"H", 32}, {"HK", 32}, {"S", 4096}}},
    {"matmul", product},
    {"pack", matrix},
    {"paged_decode", {{"B", 16}, {"H", 32}, {"HK", 8}, {"P", 2048}, {"W", 128}}},
    {"quantize_activations", {{"M", 4096}, {"K", 4096}}},
    {"quantize_weights", {{"N", 4096}, {"K", 4096}}},
    {"rms_norm", matrix},
    {"rope", {{"S", 4096}, {"H", 32}, {"P", 8192}}},
    {"row_cumsum", matrix},
    {"row_softmax", matrix},
    {"sample_token", {{"M", 64}, {"V", 128256}}},
    {"scatter_tokens", {{"M", 4096}, {"K", 8}, {"D", 4096}}},
    {"selective_scan", {{"B", 16}, {"S", 4096}, {"D", 4096}}},
    {"swiglu", matrix},
    {"top_k_routing", {{"M", 16384}, {"E", 256}}},
    {"transpose", matrix},
    {"unpack", matrix},
};

std::string source_of(const Function& function, const std::string& target) {
  return jit::typical_source(function, {.sizes = typical_sizes.at(function.declaration().name)}, target_named(target))
      .text;
}

jit::Binary compiled(const Function& function, const std::string& target) {
  return jit::compile_cached(source_of(function, target), target_named(target), {});
}

void check_compiles_cleanly(const Function& function, const std::string& target) {
  const jit::Binary binary = compiled(function, target);
  CHECK(join(binary.notes, "\n") == "");
  CHECK(!binary.resources.empty());
  for (const jit::Resources& resources : binary.resources) {
    CAPTURE(resources.entry);
    CHECK(resources.spill_bytes == 0);
    CHECK(resources.stack_bytes == 0);
  }
}

/// Matches an instruction that has all the words of any one spelling.
auto is(const std::vector<std::vector<std::string>>& spellings) {
  return [=](const std::string& instruction) {
    return std::ranges::any_of(spellings, [&](const std::vector<std::string>& words) {
      return std::ranges::all_of(words,
                                 [&](const std::string& word) { return instruction.find(word) != std::string::npos; });
    });
  };
}

void check_main_loop(const Function& function, const Target& target) {
  const auto multiplies = is({{"MMA."}, {"v_mfma"}, {"v_wmma"}});
  const auto reads_widely = is({{"GMMA."}, {"LDSM"}, {"LDS.128"}, {"ds_read_b128"}, {"ds_load_b128"}});
  const auto loads_widely = is({{"UTMALDG"}, {"LDG", ".128"}, {"global_load_dwordx4"}, {"global_load_b128"}});
  const std::vector<MachineLoop> loops = loops_of(compiled(function, target.name), target.vendor);
  const auto with = [&](const auto& matches) {
    return std::ranges::find_if(loops, [&](const MachineLoop& loop) { return std::ranges::any_of(loop, matches); });
  };
  const auto main = with(multiplies);
  CHECK(main != loops.end());
  if (main == loops.end()) return;
  const std::string& name = function.declaration().name;
  const bool has_few_rows = name == "paged_decode" || name == "int4_matmul";
  if (target.generation == 90 && !has_few_rows) CHECK(std::ranges::any_of(*main, is({{"GMMA."}})));
  CHECK(std::ranges::any_of(*main, reads_widely));
  // Where there is TMA, the loads may be in a producer's loop.
  CHECK((target.tma ? with(loads_widely) != loops.end() : std::ranges::any_of(*main, loads_widely)));
  if (target.vendor != Vendor::amd) return;
  // What is loaded for the next trip is still on its way while some of this trip's products run.
  bool is_loading = false;
  int overlapped = 0;
  for (int trip = 0; trip < 2; ++trip) {
    for (const std::string& instruction : *main) {
      if (is({{"vmcnt(0)"}, {"s_wait_loadcnt", " 0x0"}})(instruction)) is_loading = false;
      is_loading |= loads_widely(instruction);
      overlapped += trip * static_cast<int>(is_loading && multiplies(instruction));
    }
  }
  CHECK(overlapped > 0);
}

std::map<std::string, Function> samples() {
  std::map<std::string, Function> kernels = {
      {"causal attention", sample("attention", "attention", {{"CAUSAL", "true"}})}};
  for (const std::string& file : sample_files()) {
    const jit::Module module = jit::Module::from_file(file);
    for (const Declaration& kernel : module.parsed().kernels())
      kernels.emplace(kernel.name, module.kernel(kernel.name));
  }
  return kernels;
}

TEST_SUITE("code") {
  TEST_CASE("every sample compiles for every target with no spill and no note") {
    const std::map<std::string, Function> kernels = samples();
    REQUIRE(kernels.size() == typical_sizes.size() + 1);
    for (const auto& [name, function] : kernels) {
      for (const std::string& target : target_names()) {
        INFO(name, " for ", target);
        check_compiles_cleanly(function, target);
      }
    }
  }

  TEST_CASE("each product's main loop has the matrix instruction and wide loads") {
    int products = 0;
    for (const auto& [name, function] : samples()) {
      if (source_of(function, "sm_80").find("mma.sync") == std::string::npos) continue;
      ++products;
      for (const std::string& target : target_names()) {
        INFO(name, " for ", target);
        check_main_loop(function, target_named(target));
      }
    }
    CHECK(products >= 13);
  }

  TEST_CASE("attention is on wgmma and TMA alone, with no spill, at each head size") {
    for (const char* size : {"64", "80", "96", "192", "256"}) {
      SUBCASE(size) {
        const Function attention = sample("attention", "attention", {{"D", size}, {"CAUSAL", "true"}});
        const std::string source = source_of(attention, "sm_90");
        for (const char* used : {"wgmma_m64", "tma_load_4d(", "tma_store_4d("})
          CHECK(source.find(used) != std::string::npos);
        for (const char* unused : {"mma_m16", "copy_async<"}) CHECK(source.find(unused) == std::string::npos);
        check_compiles_cleanly(attention, "sm_90");
      }
    }
  }

  TEST_CASE("an early NVRTC 12 runs products asynchronously too, and names what it lacks" * doctest::skip()) {
    const auto compile = [](const Function& function, const std::string& target) {
      return jit::compile_cached(source_of(function, target), target_named(target), {.newest = 12});
    };
    const std::map<std::string, Function> kernels = samples();
    for (const char* name : {"matmul", "gated_mlp", "int4_matmul", "attention", "causal attention"})
      CHECK_MESSAGE(join(compile(kernels.at(name), "sm_90").notes, "\n") == "", std::string(name));
    CHECK_THROWS_WITH_AS(compile(sample("quantized", "fp8_matmul"), "sm_89"),
                         doctest::Contains("lacks the fp8 instructions"), Error);
  }

  TEST_CASE("each type takes its own matrix instruction") {
    const std::vector<std::array<const char*, 3>> cases = {{"sm_90", "f8e4m3", "k32.f32.e4m3.e4m3"},
                                                           {"sm_90", "i8", "wgmma_m64n256k32_i8"},
                                                           {"sm_90", "tf32", "wgmma_m64n256k8_tf32"},
                                                           {"sm_80", "f64", "m8n8k4"},
                                                           {"sm_80", "f8e5m2", "mma_m16n8k16_f16"},
                                                           {"sm_89", "f8e5m2", "mma_m16n8k32_f8e5m2"},
                                                           {"gfx90a", "f64", "mfma_f64"},
                                                           {"gfx942", "f8e4m3fnuz", "16x16x32_fp8_fp8"},
                                                           {"gfx1100", "u8", "iu8_w32(false"},
                                                           {"gfx1201", "f8e5m2", "bf8_bf8_w32_gfx12"}};
    for (const auto& row : cases) {
      SUBCASE(text("{} {}", row[0], row[1]).c_str()) {
        const Function matmul = kernel(R"(
          kernel matmul<T = f16>(a: T[M, K], b: T[N, K]) -> (c: f32[M, N]) {
            parallel m in tiles(M), n in tiles(N) { c[m, n] = f32(dot[k in K](a[m, k], b[n, k])); }
          })",
                                       {{"T", row[1]}});
        CHECK(source_of(matmul, row[0]).find(row[2]) != std::string::npos);
        check_compiles_cleanly(matmul, row[0]);
      }
    }
  }
}

}  // namespace
}  // namespace tilec::test
