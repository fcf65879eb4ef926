// Cards other than the one at hand, through stand-in drivers.
#include <csignal>

#include "api/machine.h"
#include "jit/driver.h"
#include "tree/text.h"

namespace tilec::test {
namespace {

namespace fs = std::filesystem;

fs::path programs() { return fs::read_symlink("/proc/self/exe").parent_path(); }

TEST_CASE("a product runs through HIP, and the second time from the cache") {
  for (const char* architecture : {"gfx942", "gfx1201"}) {
    Machine machine;
    install_amd_card(machine, architecture);
    const std::string command =
        "run " TILEC_SOURCE_DIR "/samples/matmul.tile -k matmul M=70 N=40 K=136 --device gpu --check";
    CHECK(machine.tilec(command).origin() == "compiled");
    CHECK(machine.tilec(command).count(": compiled ") == 0);
  }
}

TEST_CASE("a check that fails on an AMD card is reported at its line") {
  Machine machine;
  install_amd_card(machine, "gfx90a");
  machine.write("stray.tile",
                "kernel stray(x: f32[N]) -> (y: f32[N]) {\n parallel n in tiles(N) { y[n] = x[n * n]; } }");
  machine.preamble = "ulimit -c 0;";
  const Transcript failed = machine.tilec("run stray.tile N=9 --device gpu 2>&1; exit $?", 128 + SIGABRT);
  CHECK_MESSAGE(failed.count("stray.tile:2:") == 1, failed.text);
  CHECK(failed.count("out of range") == 1);
}

TEST_CASE("a ROCm DLTensor runs on its own card and the caller's stream") {
  Machine machine;
  install_amd_card(machine, "gfx942");
  machine.variables += " TRACE=1";
  const Transcript ran = machine.program("test_api_rocm", "rocm");
  INFO(ran.text);
  CHECK(ran.count("launch on GPU 1, stream 0x70") == 1);
  CHECK(ran.count("wait on GPU 1, stream 0x70") == 1);
  CHECK(ran.count("y is 5 10 17; GPU 0 is current") == 1);
}

TEST_CASE("a tensor on the other vendor's card is refused") {
  Machine machine;
  CHECK(machine.program("test_api_rocm", "rocm").count("'x' is on an AMD card") == 1);
  install_amd_card(machine, "gfx942");
  CHECK(machine.program("test_api_rocm", "cuda").count("'x' is on an NVIDIA card") == 1);
}

TEST_CASE("ROCm 7 is taken, unless the program has loaded 6, and HIPRTC is no newer than the run time") {
  Machine machine;
  install_amd_card(machine, "gfx942");
  machine.variables += " VERSIONS=1";
  const auto uses = [&](int major, const std::string& loaded) {
    const Transcript ran = machine.program("test_api_rocm", "rocm " + loaded);
    CHECK_MESSAGE(ran.count("y is 5 10 17") == 1, ran.text);
    CHECK_MESSAGE(ran.count(text("run time {}", major)) + ran.count(text("HIPRTC {}", major)) == 2, ran.text);
    machine.tilec("cache clear");
  };
  const fs::path seven = programs() / "stand-in-hip";
  fs::copy(seven / "libamdhip64.so.7", machine.root / "libamdhip64.so.6");
  fs::create_symlink("libamdhip64.so.6", machine.root / "libhiprtc.so.6");
  machine.variables += text(" LD_LIBRARY_PATH='{}:{}'", machine.root.string(), seven.string());
  uses(7, "");
  uses(6, "libamdhip64.so.6");
}

TEST_CASE("a failure that tilec has reported is not left for the program to find") {
  Machine machine;
  install_amd_card(machine, "gfx942");
  machine.write("kernel.tile", R"(kernel turn(x: f32[N]) -> (y: f32[N]) {
    temp t: f32[N << 45];
    parallel n in tiles(N) { t[n] = x[n]; }
    parallel n in tiles(N) { y[n] = t[N - 1 - n]; } })");
  const Transcript ran = machine.program("test_api_rocm", "rocm");
  CHECK_MESSAGE(ran.count("cannot allocate") + ran.count("HIP's last error is 0") == 2, ran.text);
}

TEST_CASE("a driver gets no PTX that is newer than itself") {
  Machine machine;
  machine.variables = "GENERATION=103";
  CHECK(machine.client().count("image: PTX") == 1);
  // An old driver makes tilec look for NVRTC 12, and these links give it 13 under that name.
  for (const auto& [file, name] :
       {std::pair{"libnvrtc.so.13", "libnvrtc.so.12"}, {"libnvrtc-builtins.so.13.0", "libnvrtc-builtins.so.13.0"}})
    fs::create_symlink(text("{}/lib/{}", TILEC_DEPENDENCY_PREFIX, file), machine.root / name);
  machine.variables += text(" OLD_DRIVER=1 LD_LIBRARY_PATH='.:{}/stand-in'", programs().string());
  const Transcript ran = machine.client();
  CHECK_MESSAGE(ran.count("image: sm_103") == 1, ran.text);
}

TEST_CASE("ROCm's own library has every function that tilec asks of it") {
  const jit::Library library("libamdhip64.so.6", {TILEC_DEPENDENCY_PREFIX "/lib"});
  REQUIRE_MESSAGE(static_cast<bool>(library), library.failure());
  const jit::cuda::Driver driver{library, true};
  const char* name = nullptr;
  CHECK(driver.error_name(1, &name) == 0);
  CHECK(std::string(name) == "hipErrorInvalidValue");
  const char* (*name_of)(int) =
      jit::Library("libhiprtc.so.6", {TILEC_DEPENDENCY_PREFIX "/lib"})["hiprtcGetErrorString"];
  CHECK(std::string(name_of(0)) == "HIPRTC_SUCCESS");
  CHECK(std::string(name_of(jit::cuda::invalid_option)) == "HIPRTC_ERROR_INVALID_OPTION");
}

TEST_CASE("an AMD card that is not in the table is refused by name") {
  Machine machine;
  install_amd_card(machine, "gfx906");
  CHECK(machine.tilec("run kernel.tile N=9 --device gpu", 1).count("GPU 0 is gfx906, which") == 1);
  install_amd_card(machine, "gfx942");
  CHECK(machine.tilec("run kernel.tile N=9 --device gpu:sm_80", 1).count("cannot run code for sm_80") == 1);
}

TEST_CASE("an NVIDIA card that is not in the table takes an earlier target, within its own limits") {
  Machine machine;
  machine.variables = "GENERATION=103";
  machine.tilec("compile " TILEC_SOURCE_DIR "/samples/matmul.tile -k matmul M=4096 N=4096 K=4096 -o matmul.ptx");
  const std::string ptx = jit::read_file(machine.root / "matmul.ptx");
  CHECK(ptx.find(".target sm_89") != std::string::npos);
  machine.write("large.tile",
                "kernel large(x: f32[1]) -> (y: f32[1]) { parallel i in 1 { temp t: f32[16384] = 0; t[i] = x[i]; y[i] "
                "= t[i]; } }");
  const Transcript refused = machine.tilec("compile large.tile -o large.ptx", 1);
  CHECK_MESSAGE(refused.count("has 49152") == 1, refused.text);
  machine.variables = "GENERATION=75";
  CHECK(machine.tilec("run kernel.tile N=9 --device gpu", 1).count("GPU 0 is sm_75, which") == 1);
}

}  // namespace
}  // namespace tilec::test
