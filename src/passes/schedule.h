// Every choice that the passes apply.
#pragma once

#include <map>

#include "tree/stmt.h"

namespace tilec {

struct AxisSchedule {
  int64_t tile = 1;               // the length of a run; of a held axis, the most that it can be
  int size = 1;                   // the elements kept for a run: the length, rounded up to what threads can share
  bool held = false;              // a whole axis that is in registers all at once
  bool may_start_early = false;   // a sweep may begin at the 16-byte boundary before its range
  bool ends_whole = false;        // the last run starts early enough to be whole, and repeats some of the one before
  bool ignores_overhang = false;  // see AxisInfo
  int64_t kept = 0;  // of a looped one: if not 0, its greatest length, and what its sweeps share waits in shared memory
};

enum class Eviction : uint8_t { first, last };

struct LoopSchedule {
  int stages = 0;  // 0: the block's
  int unroll = 0;
};

/// For one `parallel` block.
struct BlockSchedule {
  std::unordered_map<Axis, AxisSchedule> axes;
  std::map<std::string, LoopSchedule> loops;  // by name
  std::map<std::string, Via> copies;          // by tensor; otherwise the fastest that serves
  std::map<std::string, Eviction> evictions;  // by tensor: hints to the caches
  std::vector<Knob> swizzles;                 // of the buffers that named values pass through
  Axis cluster_axis;                          // a reduction over it combines what each block of the cluster has
  Symbol cluster_rank;                        // the block's own place along that axis
  Axis scattered;                             // after which each block goes on with its own share of this axis's run
  std::optional<bool> pairs;                  // whether neighbouring blocks share loads
  int stages = 1;
  int warps = 4;
  bool specialize = false;
  bool persistent = false;
  bool starts_early = false;       // while the launch before it is ending
  std::vector<std::string> order;  // of the block's variables, slowest first; empty: as written
  int group = 1;                   // runs of the next to last variable that are walked together
  bool keeps_operands = true;      // a product's row operand that its loop does not change stays in registers
  bool overlaps = true;            // products may be put off to the next trip, and stores to the next run

  /// Whether no other way of copying a tensor is pinned.
  bool allows(const TensorInfo& tensor, Via via) const {
    const auto pinned = copies.find(tensor.name);
    return pinned == copies.end() || pinned->second == via;
  }
};

/// By `Parallel::number`.
using Schedule = std::map<int, BlockSchedule>;

}  // namespace tilec
