// What the two halves of the cost model share: one prices blocks that have dots, and the other those that only stream
// through memory. Times are in nanoseconds.
#pragma once

#include "schedule/cost.h"
#include "target/rates.h"

namespace tilec {

constexpr int kThreadsPerCore = 2048;

/// Like a maximum, but above it where the terms are alike: the more so, the less apart they are.
double contended(std::initializer_list<double> times, double apart);

/// Counts a launch's runs, and the trips of its loops.
class Pricer {
 public:
  Pricer(const Workload& work, const Lengths& lengths, const Tiling& tiling, const Target& target);
  double runs() const { return result_.runs; }

 protected:
  /// Of a split axis, one block's part.
  double length_of(size_t axis) const;
  /// How many times a run does a task.
  double count(const Task& task) const;
  /// The elements of a task's axes, over all of their runs and without padding.
  double distinct(const Task& task) const;
  double distinct_bytes(const MemoryTask& move, double most_elements) const;
  double usable_cores() const;

  const Workload& work_;
  const Lengths& lengths_;
  const Tiling& tiling_;
  const Target& target_;
  const Rates& rates_;
  Needs needs_;
  std::vector<double> trips_;  // of each extent; of a parallel one, its runs
  double longest_ = 1;         // run, over the mean
  Estimate result_;
};

Needs needs_of_products(const Workload& work, const Tiling& tiling, const Target& target);
Needs needs_of_stream(const Workload& work, const Tiling& tiling, const Target& target);
Estimate price_products(const Workload& work, const Lengths& lengths, const Tiling& tiling, const Target& target);
Estimate price_stream(const Workload& work, const Lengths& lengths, const Tiling& tiling, const Target& target);

}  // namespace tilec
