#include <map>
#include <tuple>

#include "harness.h"

namespace tilec::emulator {
namespace {

const Program& mistakes() {
  static const Program program = load("mistakes.cu");
  return program;
}

void run(const std::string& kernel, int wrong, int seed = 0) {
  std::vector<int> out(256);
  launch(mistakes(), kernel, {2, 128, 4096, seed}, {buffer_of(out)}, out.data(), wrong);
}

TEST_CASE("each mistake is reported under every seed, and its mended form never is") {
  const std::vector<std::pair<std::string, const char*>> reports = {
      {"read_after_write", "no barrier orders this"},
      {"write_after_read", "no barrier orders this"},
      {"write_after_write", "no barrier orders this write"},
      {"within_a_warp", "no barrier orders this"},
      {"read_after_atomic", "atomic update"},
      {"copy_not_awaited", "this read after a cp.async write"},
      {"copy_awaited_too_late", "this read after a cp.async write"},
      {"copy_behind_mbarrier", "this read after a cp.async write"},
      {"barrier_not_initialized", "no mbarrier.init is ordered before"},
      {"too_few_arrivals", "deadlock"},
      {"divergent_barrier", "divergent collective"},
      {"too_many_registers", "setmaxnreg"},
      {"stray_global", "stray access to 4 bytes at offset 1024 of buffer 0"},
      {"stray_shared", "stray access to 4 bytes at offset 4096 of shared memory"},
      {"stray_local", "array index out of range"},
      {"misaligned_global", "is not a multiple of 16"},
      {"misaligned_shared", "shared offset 4 is not a multiple of 8"},
      {"divides", "division by zero"},
      {"unknown_instruction", "does not know the instruction 'fence.sideways'"},
      {"store_outlives_block", "ends before the wait for a TMA store"},
      {"load_outlives_block", "ends while the mbarrier at offset 0 expects bytes"},
      {"wgmma_odd_integer_columns", "does not know the instruction 'wgmma"},
      {"wgmma_unfenced_registers", "no wgmma.fence"},
      {"wgmma_unfenced_memory", "no proxy fence orders this wgmma read"},
      {"wgmma_early_result", "an accumulator is used before the wait"},
      {"wgmma_early_operand", "a register is written before the wait"},
      {"wgmma_early_refill", "wgmma read"},
      {"wgmma_idle_warp", "does not run the same wgmma instructions"},
  };
  for (const auto& report : reports) {
    CAPTURE(report.first);
    for (int seed = 0; seed < seeds; ++seed) {
      CHECK_NOTHROW(run(report.first, 0, seed));
      CHECK_THROWS_WITH_AS(run(report.first, 1, seed), says(report.second), Error);
    }
  }
}

TEST_CASE("a relaxed barrier does not wait for an arrival at another block") {
  for (int seed = 0; seed < seeds; ++seed) CHECK_NOTHROW(run("arrival_outlives_block", 0, seed));
  CHECK_THROWS_WITH(run("arrival_outlives_block", 1), says("has ended before an arrival reaches its mbarrier"));
}

TEST_CASE("a condition may look like a declaration") {
  const Program program(R"(
    __device__ long times(long a, long b) { return a * b; }
    extern "C" __global__ void square(int* out, int x) { if (float(times(long(x), long(x))) > 3) out[0] = 1; })",
                        Family::nvidia);
  std::vector<int> out(1);
  launch(program, "square", {}, {buffer_of(out)}, out.data(), 2);
  CHECK(out[0] == 1);
}

TEST_CASE("a trap is a kind of its own") {
  CHECK_NOTHROW(run("traps", 0));
  CHECK_THROWS_AS(run("traps", 1), Trap);
}

TEST_CASE("a report shows the lines of the source that it is about") {
  CHECK_THROWS_WITH(run("read_after_write", 1), says("out[threadIdx.x] = tile[127 - threadIdx.x];"));
  CHECK_THROWS_WITH(run("read_after_write", 1), says("tile[threadIdx.x] = 1;"));
  CHECK_THROWS_WITH(run("too_few_arrivals", 1), says("await(address(tile), 0);"));
}

TEST_CASE("fresh shared memory holds NaN, and bank conflicts are counted") {
  for (const auto& [stride, matrices, conflicts] : {std::tuple{0, 0, 0},
                                                    {1, 0, 0},
                                                    {2, 0, 1},
                                                    {32, 0, 31},
                                                    {33, 0, 0},
                                                    {4, 1, 0},
                                                    {16, 1, 3},
                                                    {32, 1, 7},
                                                    {36, 1, 0}}) {
    std::vector<int> out(32);
    const Statistics counted =
        launch(mistakes(), "strided", {1, 32, 8192}, {buffer_of(out)}, out.data(), stride, matrices);
    CHECK(counted.shared_requests == 1);
    CHECK(counted.bank_conflicts == conflicts);
    CHECK(out == std::vector<int>(32, -1));
  }
}

TEST_CASE("each family's banks serve their own groups of lanes together") {
  // Any eight lanes in a row cover the banks, but lanes 0 to 3 meet 20 to 23.
  const std::string source = R"(
    struct alignas(16) Piece { int words[4]; };
    extern "C" __attribute__((global)) void moves(Piece* out, int writes) {
      extern __attribute__((shared)) Piece pieces[];
      const int lane = EMU_SPECIAL("%%tid.x"), place = lane ^ (lane >> 2 & 4);
      if (writes) pieces[place] = out[lane]; else out[lane] = pieces[place];
    })";
  for (const auto& [architecture, conflicts] : {std::pair{"sm_80", 0}, {"gfx942", 4}, {"gfx1100", 4}, {"gfx1201", 0}}) {
    CAPTURE(std::string(architecture));
    const Program program(source, family_of(architecture));
    std::vector<std::max_align_t> out(32);
    CHECK(launch(program, "moves", {1, 32, 512}, {buffer_of(out)}, out.data(), 0).bank_conflicts == conflicts);
    CHECK(launch(program, "moves", {1, 32, 512}, {buffer_of(out)}, out.data(), 1).bank_conflicts == 0);
  }
}

TEST_CASE("launches and sources that no GPU would take are refused") {
  CHECK_THROWS_WITH(launch(mistakes(), "absent", {}, {}), says("there is no kernel 'absent'"));
  CHECK_THROWS_WITH(launch(mistakes(), "traps", {.threads = 288}, {}), says("1 to 256 threads, not 288"));
  CHECK_THROWS_WITH(launch(mistakes(), "traps", {.shared_bytes = 228 << 10}, {}), says("shared bytes"));
  CHECK_THROWS_WITH(Program("\nint x = y;", Family::nvidia), says("kernel.cu:2"));
  CHECK_THROWS_AS(Program("void f() { asm(", Family::nvidia), Error);
}

TEST_CASE("tensor maps follow the driver's rules") {
  const std::vector<std::uint16_t> data(16);
  CHECK_NOTHROW(map_of(data.data(), {3, 5}, 8, {64, 256}));
  CHECK_THROWS_WITH(map_of(data.data() + 1, {3, 5}, 8, {64, 8}), says("the address"));
  CHECK_THROWS_WITH(map_of(data.data(), {3, 0}, 8, {64, 8}), says("a size"));
  CHECK_THROWS_WITH(map_of(data.data(), {3, 5}, 4, {64, 8}), says("a stride"));
  CHECK_THROWS_WITH(map_of(data.data(), {3, 5}, 8, {64, 257}), says("a box's size"));
  CHECK_THROWS_WITH(map_of(data.data(), {3, 5}, 8, {4, 8}, 0), says("multiple of 16 bytes"));
  CHECK_THROWS_WITH(map_of(data.data(), {3, 5}, 8, {128, 8}), says("swizzle"));
  CHECK_THROWS_WITH(map_of(data.data(), {1, 1, 1, 1, 1, 1}, 8, {64, 1, 1, 1, 1, 1}), says("the rank"));
}

TEST_CASE("a source is compiled into the cache once") {
  std::map<std::string, std::string> objects;
  const Cache cache = [&](const std::string& recipe, const std::function<std::string()>& make) {
    return objects.contains(recipe) ? objects[recipe] : objects[recipe] = make();
  };
  const auto result_of = [&](int value) {
    std::vector<int> out(1);
    const Program program(text(R"(extern "C" __global__ void set(int* out) {{ *out = {}; }})", value), Family::nvidia,
                          cache);
    launch(program, "set", {}, {buffer_of(out)}, out.data());
    return out[0];
  };
  CHECK(result_of(3) == 3);
  CHECK(result_of(4) == 4);
  CHECK(result_of(3) == 3);
  CHECK(objects.size() == 2);
}

}  // namespace
}  // namespace tilec::emulator
