// How a block's largest tile will lie in its threads, guessed without running the passes: a vector and then the lanes
// along memory, and the warps along what is not reduced.
#pragma once

#include "schedule/cost.h"

namespace tilec {

class Spread {
 public:
  Spread(const Workload& work, const Tiling& tiling, const Target& target);

  /// A thread's elements of a tile, or along one axis.
  double each(const Task& task) const;
  double own(size_t axis) const { return 1.0 * tiling_.sizes[axis] / (lanes(axis) * warps(axis)); }
  int lanes(size_t axis) const { return shares_[axis].lanes; }
  int warps(size_t axis) const { return shares_[axis].warps; }

  /// The elements that one instruction moves.
  double width(const MemoryTask& move) const;
  /// Whether an access runs across the layout, and so is turned in shared memory.
  bool turns(const MemoryTask& move) const;

 private:
  struct Share {
    int lanes = 1, warps = 1;
    int left = 0;  // the power of two that is yet to be shared out; 0 if the largest tile lacks the axis
  };

  const Tiling& tiling_;
  int threads_;
  std::vector<Share> shares_;  // of each axis
  std::optional<size_t> lead_;
  int vector_ = 1;
};

}  // namespace tilec
