// Ahead-of-time files, built by nvcc alone and called from C.
#include "emit/standalone.h"

#include <doctest/doctest.h>

#include "emit/names.h"
#include "emit/spelling.h"
#include "host.h"
#include "jit/compiler.h"
#include "jit/run.h"

namespace tilec {
namespace {

constexpr const char* lookup_source = R"(
/// Looks each id up. */ Ends in a backslash \
kernel lookup(table: f32[V], int: i32[N], stream: f16) -> (EOF: f32[N], total: f32[]) {
  require stream > 0;
  temp found: f32[N];
  parallel n in tiles(N) {
    found[n] = table[int[n]] * stream;
  }
  parallel {
    axis n in N;
    EOF[n] = found[N - 1 - n];
    total[] = sum[n](found[n]);
  }
})";

Standalone standalone_of(const jit::Function& function, const std::vector<std::string>& targets,
                         const std::string& prefix = "") {
  std::vector<Alternative> alternatives;
  for (const std::string& name : targets) {
    const Target& target = target_named(name);
    const Kernel checked = jit::check_for(function, {}, &target);
    for (const auto assume : {TranslateOptions::Assume::layout, TranslateOptions::Assume::nothing}) {
      const Variant variant = jit::typical_variant(function, checked, {}, target, assume);
      alternatives.push_back({&target, variant.kernel, variant.assumptions, variant.schedule});
    }
  }
  return print_standalone({alternatives}, {.prefix = prefix});
}

/// A temporary folder to run commands in.
class Workshop : public test::TemporaryFolder {
 public:
  /// All that the command prints, and its status if it fails.
  std::string run(const std::string& command) const {
    return test::output_of(text("cd '{}' && ({}) 2>&1", root.string(), command));
  }

  bool has_nvcc() const {
    const bool found = run("command -v nvcc >/dev/null").empty();
    if (!found) MESSAGE("skipped: there is no nvcc");
    return found;
  }
};

TEST_CASE("several files build without a warning, link, and serve a C program") {
  const Workshop shop;
  if (!shop.has_nvcc()) return;
  const jit::Function lookup = jit::Module::from_source(lookup_source).kernel();
  const jit::Function matmul = jit::Module::from_file("samples/matmul.tile").kernel("matmul");
  const std::map<std::string, Standalone> files{{"matmul", standalone_of(matmul, {"sm_80", "sm_90"})},
                                                {"lookup", standalone_of(lookup, {"sm_80"})},
                                                {"hopper", standalone_of(lookup, {"sm_90"}, "hopper_")}};
  for (const auto& [name, file] : files) {
    shop.write(name + ".cu", file.source);
    shop.write(name + ".h", file.header);
  }
  const std::string nvcc = "nvcc -Xcompiler -Wall,-Wextra -I. ";
  const std::string caller = std::filesystem::absolute("tests/emit/caller.c").string();
  REQUIRE(
      shop.run(nvcc + "-c -gencode arch=compute_80,code=compute_80 -gencode arch=compute_90a,code=sm_90a matmul.cu") ==
      "");
  REQUIRE(shop.run(nvcc + "-c -arch=sm_80 lookup.cu hopper.cu") == "");
  REQUIRE(shop.run(nvcc + text("-arch=sm_80 lookup.o hopper.o matmul.o '{}' -o caller", caller)) == "");
  CHECK(shop.run("./caller") == (jit::gpu_count() > 0 ? "ran on the device\n" : "no device\n"));
  const std::string wraps = "--wrap=cudaGetDevice,--wrap=cudaDeviceGetAttribute,--wrap=cudaPointerGetAttributes";
  const std::string two_devices = std::filesystem::absolute("tests/emit/two_devices.c").string();
  CHECK(shop.run(nvcc + text("-arch=sm_80 -Xlinker {} lookup.o '{}' && ./a.out", wraps, two_devices)) ==
        "'int' is on device 1, which the current one, 0, cannot reach\n");
}

TEST_CASE("NVRTC takes an ahead-of-time file, and skips its launcher") {
  if (!jit::has_compiler(Vendor::nvidia)) return;
  const Standalone file = standalone_of(jit::Module::from_source(lookup_source).kernel(), {"sm_90"});
  const jit::Binary binary = jit::compile(file.source, target_named("sm_90"));
  CHECK(join(binary.notes) == "");
  CHECK(binary.resources.size() >= 4);  // two variants of two blocks
}

TEST_CASE("one file holds the products of all of AMD's targets, and HIPRTC takes it for each") {
  const std::vector<std::string> targets{"gfx90a", "gfx942", "gfx1100", "gfx1201"};
  const char* source = R"(
    kernel product<T = f16>(a: T[M, K], b: T[N, K], inout c: f32[M, N]) {
      parallel m in tiles(M, 32), n in tiles(N, 32) { for k in tiles(K, 32) { c[m, n] += f32(dot[k](a[m, k], b[n, k])); } }
    })";
  for (const char* type : {"f16", "i8"}) {
    const Standalone file =
        standalone_of(jit::Module::from_source(source).kernel({}, {.defines = {{"T", type}}}), targets);
    // HIPRTC says so itself only with its built-in header.
    const std::string kernels = "#define __HIPCC_RTC__\n" + file.source;
    for (const std::string& target : targets) CHECK(join(jit::compile(kernels, target_named(target)).notes) == "");
  }
}

TEST_CASE("an encoded output is passed by its stored shape") {
  const char* source = R"(
    encoding Pairs(i) = [i / 2, i % 2];
    kernel pack(x: i32[N]) -> (y: i32[N] as Pairs pad 42) { parallel n in tiles(N) { y[n] = x[n]; } })";
  const Standalone file = standalone_of(jit::Module::from_source(source).kernel(), {"sm_80"});
  CHECK(file.header.find("pack_launch(tilec_tensor1 x, tilec_tensor2 y, void* stream);") != std::string::npos);
}

TEST_CASE("one file holds one vendor's code") {
  CHECK_THROWS_WITH_AS(standalone_of(jit::Module::from_source(lookup_source).kernel(), {"sm_80", "gfx942"}),
                       doctest::Contains("both sm_80 and gfx942"), Error);
}

TEST_CASE("no name that is kept is a macro of the toolkit's headers") {
  const Workshop shop;
  if (!shop.has_nvcc()) return;
  shop.write("empty.cu", print_standalone({}, {}).source);
  const std::string macros = shop.run("nvcc -E -Xcompiler -dM empty.cu | cut -d ' ' -f 2 | grep -v '('");
  const std::vector<std::string_view> all = lines_of(macros);
  REQUIRE(all.size() > 1000);
  const std::set<std::string_view> defined(all.begin(), all.end());
  std::vector<std::string> kept;
  for (const std::string_view macro : all) {
    const std::string name = Names(Platform::nvidia).fresh(std::string(macro));
    if (defined.contains(name)) kept.push_back(name);
  }
  CHECK(join(kept) == "");
}

}  // namespace
}  // namespace tilec
