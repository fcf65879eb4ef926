#include "target/target.h"

#include "target/matrix.h"

namespace tilec {
namespace {

constexpr int kKilobyte = 1024;

Target nvidia(int generation, int cores, int shared_kilobytes) {
  const bool is_hopper = generation == 90;
  std::vector<const MatrixInstruction*> instructions;
  if (is_hopper) instructions = wgmma_instructions();
  for (const MatrixInstruction* instruction : mma_instructions()) instructions.push_back(instruction);
  return {.name = text("sm_{}", generation),
          .architecture = text("sm_{}{}", generation, is_hopper ? "a" : ""),
          .vendor = Vendor::nvidia,
          .generation = generation,
          .lanes = 32,
          .cores = cores,
          .shared_bytes = shared_kilobytes * kKilobyte,
          .shared_banks = 32,
          .registers_per_core = 64 * kKilobyte,
          .registers_per_thread = 255,
          .max_blocks = (1LL << 31) - 1,
          .async_copies = true,
          .matrix_loads = true,
          .matrix_stores = generation >= 90,
          .tma = is_hopper,
          .instructions = instructions,
          .max_cluster = generation >= 90 ? 8 : 1,
          .packed_halves = generation >= 90};
}

Target cdna(const std::string& name, int generation, int cores) {
  return {.name = name,
          .architecture = name,
          .vendor = Vendor::amd,
          .generation = generation,
          .lanes = 64,
          .cores = cores,
          .shared_bytes = 64 * kKilobyte,
          .shared_banks = 32,
          .registers_per_core = 128 * kKilobyte,
          .registers_per_thread = 256,
          .max_blocks = (1LL << 22) - 1,  // a grid's threads must number under 2^32
          .async_copies = false,
          .matrix_loads = false,
          .matrix_stores = false,
          .tma = false,
          .instructions = mfma_instructions()};
}

const std::vector<Target>& targets() {
  static const std::vector<Target> table{nvidia(80, 108, 163), nvidia(86, 84, 99), nvidia(89, 128, 99),
                                         nvidia(90, 132, 227), cdna("gfx942", 942, 304)};
  return table;
}

}  // namespace

std::vector<std::string> target_names() {
  std::vector<std::string> names;
  for (const Target& target : targets()) names.push_back(target.name);
  return names;
}

const Target& target_named(const std::string& name) {
  if (name == "portable") return portable_target();
  for (const Target& target : targets()) {
    if (target.name == name) return target;
  }
  throw Error({}, "there is no target `{}`", name).help("the targets are {}", join(target_names()));
}

const Target& portable_target() {
  static const Target portable = nvidia(80, 108, 99);
  return portable;
}

}  // namespace tilec
