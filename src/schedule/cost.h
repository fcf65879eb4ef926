// The cost model: how long a block's launch takes, and what it needs on chip, under one way of tiling it.
#pragma once

#include "schedule/estimate.h"
#include "schedule/workload.h"

namespace tilec {

/// Of a whole axis: loaded in each sweep, waiting in shared memory between them, or in registers all at once.
enum class Way : uint8_t { looped, kept, held };

struct Tiling {
  std::vector<int> sizes;  // of each axis of the survey
  int warps = 4, stages = 1;
  bool specialize = false, persistent = false;
  std::optional<bool> pairs = {};
  int64_t kept_bytes = 0;  // of values that wait in shared memory between sweeps
  // Blocks that share a whole axis: if `split` is set, that is still to be done.
  int parts = 1;
  bool in_cluster = false;
  std::optional<size_t> split = {};
  int64_t span = 0;                           // of each part, through scratch
  std::optional<size_t> across_cluster = {};  // the axis of a cluster's blocks, once it is done
  // In a block with no dot, the whole axis whose way is open, and the longest that it can be if it waits on chip.
  std::optional<size_t> swept = {};
  Way way = Way::looped;
  int64_t bound = 0;
};

/// Of one tile.
double elements(const Task& task, const Tiling& tiling);

/// Roughly what a block needs. Only the passes know exactly.
struct Needs {
  int64_t fixed_bytes = 0, stage_bytes = 0;  // of shared memory
  int64_t staging_bytes = 0;                 // for results that leave by TMA, which they need not
  int registers = 0;
  int registers_to_overlap = 0;               // and to keep operands
  int due_registers = 0, kept_registers = 0;  // of those, for operands that are put off, and that are kept
  int register_budget = 0;
  bool is_asynchronous = true;  // all of its products are
  bool passes_rows = false;     // a product feeds another, and a warp's rows are not one instruction's

  bool overlaps() const { return registers_to_overlap <= register_budget; }
  bool keeps() const { return registers + kept_registers <= register_budget; }
  int64_t shared_bytes(int stages) const { return fixed_bytes + stages * stage_bytes; }
};

Needs needs_of(const Workload& work, const Tiling& tiling, const Target& target);

double runs_of(const Workload& work, const Lengths& lengths, const Tiling& tiling, const Target& target);

/// Whether a tile's rows would fill whole lines of the cache but start inside them, and so take twice the requests.
bool straddles_lines(const Workload& work, const Tiling& tiling);

Estimate estimate(const Workload& work, const Lengths& lengths, const Tiling& tiling, const Target& target);

}  // namespace tilec
