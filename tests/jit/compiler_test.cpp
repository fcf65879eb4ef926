#include "jit/compiler.h"

#include <doctest/doctest.h>

#include "jit/run.h"

namespace tilec::jit {
namespace {

/// The second function keeps far more values alive than its launch bounds leave registers for.
constexpr const char* two_functions = R"(
  extern "C" __attribute__((global)) void small(float* x) { x[0] = x[1] * x[2] + x[3]; }
  extern "C" __attribute__((global)) void BOUNDS crowded(volatile float* x) {
    float held[200];
    #pragma unroll
    for (int i = 0; i < 200; ++i) held[i] = x[i];
    #pragma unroll
    for (int i = 0; i < 200; ++i) x[i] = held[199 - i];
  })";

void check_resources(const std::string& bounds, const std::string& target) {
  const Binary binary = compile("#define BOUNDS " + bounds + two_functions, target_named(target));
  CHECK(binary.image.starts_with("\177ELF"));
  CHECK(binary.notes.empty());
  REQUIRE(binary.resources.size() == 2);
  const bool in_order = binary.resources[0].entry == "small";
  const Resources& small = binary.resources[in_order ? 0 : 1];
  const Resources& crowded = binary.resources[in_order ? 1 : 0];
  CHECK(small.entry == "small");
  CHECK(crowded.entry == "crowded");
  CHECK((small.registers > 0 && small.registers < 32));
  CHECK(small.spill_bytes + small.stack_bytes == 0);
  CHECK(crowded.registers > small.registers);
  CHECK(crowded.spill_bytes > 100);
  CHECK(crowded.stack_bytes > 100);
}

TEST_CASE("NVRTC reports each function's registers and spills") { check_resources("__launch_bounds__(1024)", "sm_90"); }

TEST_CASE("HIPRTC reports each function's registers and spills") {
  check_resources("__attribute__((amdgpu_flat_work_group_size(1, 1024)))", "gfx942");
}

TEST_CASE("PTX is text for the target, and fuses only if allowed") {
  const auto ptx = [](bool fma) {
    return compile(std::string("#define BOUNDS") + two_functions, target_named("sm_80"), {.fma = fma, .ptx = true})
        .image;
  };
  CHECK(ptx(true).find(".target sm_80") != std::string::npos);
  CHECK(ptx(true).find("fma.rn") != std::string::npos);
  CHECK(ptx(false).find("fma.rn") == std::string::npos);
  CHECK(ptx(true).find('\0') == std::string::npos);
}

TEST_CASE("warnings are notes, and a refusal is tilec's own fault") {
  CHECK(compile("__global__ void f() { int unused; }", target_named("sm_80")).notes.size() == 1);
  CHECK_THROWS_WITH_AS(compile("nonsense", target_named("sm_80")), doctest::Contains("kernel.cu(1)"), InternalError);
}

TEST_CASE("a print of more values than CUDA's printf takes is refused") {
  const auto source_of = [](size_t count) {
    const std::string values = join(std::vector<std::string>(count, "x[n]"));
    const Module module =
        Module::from_source(text("kernel k(x: f32[N]) {{ parallel n in tiles(N) {{ print(\"x\", {}); }} }}", values));
    return typical_source(module.kernel(), {}, target_named("sm_80")).text;
  };
  CHECK(source_of(31).find("printf(") != std::string::npos);
  CHECK_THROWS_WITH_AS(source_of(32), doctest::Contains("33 values and indices"), Error);
}

}  // namespace
}  // namespace tilec::jit
