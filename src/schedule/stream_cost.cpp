// Prices a block that has no dot.
//
// A run is a chain of waits and instructions. The blocks of a core fill each other's waits, so a launch takes about as
// long as the longest of three: its waves of such chains, the instructions that its busiest core must issue, and the
// traffic to memory.
#include <algorithm>
#include <cmath>

#include "passes/passes.h"
#include "schedule/pricer.h"
#include "schedule/spread.h"

namespace tilec {
namespace {

// Fitted on an H100. Instructions of a thread:
constexpr double kRunSetUp = 34, kTripSetUp = 35;
constexpr double kOperation = 0.59;      // for each of the workload's
constexpr double kAccess = 1.5;          // of memory
constexpr double kGatheredPlace = 28;    // that was loaded, with its check
constexpr double kKeptAccess = 11;       // of shared memory
constexpr double kElement = 0.09;        // that is moved
constexpr double kShift = 5.1;           // further, if it is shifted
constexpr double kNarrowShift = 2.5;     // and again, in less than a vector
constexpr double kTurning = 7.2;         // or transposed
constexpr double kRunningMaximum = 5.4;  // for each element
constexpr double kRaggedSweep = 63;      // for the ends of a sweep along a misaligned row
constexpr double kScanning = 5;          // times a reduction's
constexpr double kShuffle = 1.27;        // of a combination, for each step between lanes
constexpr double kPartial = 0.1;         // and for each other warp's part
// Waits, in latencies of memory:
constexpr double kRunWait = 0.48, kGatherWait = 1.5, kKeptWait = 1.06;
constexpr double kTripWait = 0.39, kStepWait = 0.0087;  // in each trip of a sweep, and of a loop of single steps
constexpr double kAccessWait = 0.043;
constexpr double kInstructionWait = 0.0029;
constexpr double kBarrierWait = 0.021;  // for each warp
constexpr double kScanWait = 0.75;      // in each trip of a scan, for what it carries
constexpr double kClusterWait = 3.9;
// In launches:
constexpr double kFirstLaunch = 0.5, kFurtherLaunch = 0.62;
constexpr double kMerging = 0.012;  // times the root of the number of parts
// Bytes that are lost with each stretch of a tensor, in the cache and in memory:
constexpr double kCacheStretch = 47, kMemoryStretch = 5.5;
// Registers:
constexpr double kBaseRegisters = 28;
constexpr double kLoadedRegisters = 1.09, kShiftRegisters = 0.19;  // for each word
constexpr double kStoredRegisters = 0.093;                         // for each element
constexpr double kHeldRegisters = 0.49, kPartialRegisters = 2.6;   // for each that is reduced, at once or in a sweep
// Shares:
constexpr double kExposedChain = 0.56;                  // of the first wave's start and the last one's end
constexpr double kLastWave = 0.3, kPartWave = 0.42;     // added to the waves; of what the last one lacks
constexpr double kCrowded = 0.61, kFewWarps = 0.23;     // lost with one block on a core; with one warp in a block
constexpr double kCoreLoads = 0.53, kCoreStores = 4.1;  // of the target's rates, which are for products
constexpr double kFragments = 0.47;                     // for each further run that an encoded block is cut into
constexpr double kPartsTraffic = 5, kUsableCache = 0.28;
constexpr double kApart = 1.27, kDrifting = 0.18;  // see `contended`; for each doubling of the waves and trips
constexpr double kDealing = 31;                    // nanoseconds between two blocks that start on a core
// End of the fitted constants.

constexpr int kMostBlocksPerCore = 32;
constexpr int kBlockSharedBytes = 1024;  // that the system takes

/// Like a maximum, but above it where the terms are alike.
double side_by_side(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time;
  return std::sqrt(sum);
}

bool is_swept(const Task& task, const Tiling& tiling) { return tiling.swept && has(task.axes, *tiling.swept); }

bool is_held(const Task& task, const Tiling& tiling) {
  return task.loops.empty() || (task.loops.size() == 1 && is_swept(task, tiling) && tiling.way == Way::held);
}

bool is_kept(const MemoryTask& move, const Tiling& tiling) {
  return tiling.way == Way::kept && is_swept(move, tiling) && move.sweeps > 1;
}

/// Of a swept task's tile, for each element of the swept axis.
double breadth(const Task& task, const Tiling& tiling) {
  return elements(task, tiling) / tiling.sizes[tiling.swept.value_or(0)];
}

Needs needs_under(const Workload& work, const Tiling& tiling, const Spread& spread, const Target& target) {
  double registers = kBaseRegisters;
  double bytes = 0;
  for (const MemoryTask& move : work.moves) {
    const double words = spread.each(move) * move.element_bytes / 4;
    registers += move.writes ? spread.each(move) * kStoredRegisters : words * kLoadedRegisters;
    if (move.contiguous && work.uses[*move.contiguous].is_shifted()) registers += words * kShiftRegisters;
    if (spread.turns(move)) bytes += elements(move, tiling) * move.element_bytes;
    if (is_kept(move, tiling)) bytes += breadth(move, tiling) * static_cast<double>(tiling.bound) * move.element_bytes;
  }
  for (const Task& variable : work.variables) registers += spread.each(variable);
  double folding = 0;
  for (const FoldTask& fold : work.folds) {
    const double each = is_held(fold, tiling) ? kHeldRegisters : kPartialRegisters;
    folding = std::max(folding, spread.each(fold) * fold.values * each);
  }
  Needs needs{.fixed_bytes = static_cast<int64_t>(std::min(bytes, 1e9))};
  needs.registers = static_cast<int>(std::min(registers + folding, 1e6));
  needs.register_budget = register_budget({.warps = tiling.warps, .threads = tiling.warps * target.lanes}, target);
  return needs;
}

class StreamPricer : Pricer {
 public:
  StreamPricer(const Workload& work, const Lengths& lengths, const Tiling& tiling, const Target& target)
      : Pricer(work, lengths, tiling, target),
        spread_(work, tiling, target),
        is_through_scratch_(tiling.split && !tiling.in_cluster) {
    needs_ = needs_under(work, tiling, spread_, target);
    if (tiling.swept && tiling.way == Way::held) trips_[*tiling.swept] = 1;
    const int threads = tiling.warps * target.lanes;
    const int64_t by_memory = (target.shared_bytes + kBlockSharedBytes) / (needs_.fixed_bytes + kBlockSharedBytes);
    // This one is not rounded down, as the registers are only a guess.
    const double by_registers = 1.0 * target.registers_per_core / threads / needs_.registers;
    resident_ = std::clamp<double>(std::min(static_cast<double>(by_memory), by_registers), 1,
                                   std::clamp(kThreadsPerCore / threads, 1, kMostBlocksPerCore));
    for (const ArithmeticTask& task : work.arithmetic)
      instructions_ += count(task) * sweeps_of(task) * spread_.each(task) * task.operations * kOperation;
    for (const FoldTask& fold : work.folds) add(fold);
    for (size_t i = 0; i < work.moves.size(); ++i) {
      add_instructions(work.moves[i]);
      if (!work.moves[i].writes) add_waits(work.moves[i]);
      add_traffic(work.moves[i], lengths.most_elements[i]);
    }
  }

  Estimate price() {
    const double queued = std::ceil(result_.runs / usable_cores());
    const double waves = queued / resident_;
    result_.waves = result_.runs / usable_cores() / resident_;
    result_.blocks_per_core = static_cast<int>(std::min(resident_, queued));

    const int further = is_through_scratch_ ? std::max(work_.fold_depth, 1) : 0;  // launches
    const double instructions = instructions_ + kRunSetUp * (1 + further) + kTripSetUp * (most_trips_ - 1);
    const double once = rates_.latency * (kRunWait * (1 + further) + first_wait_ + waits_);
    const double in_trips = rates_.latency * (loop_waits_ + instructions * kInstructionWait);
    const double issue = instructions * tiling_.warps * target_.lanes / rates_.operations;
    const double rounds = std::max(waves + kLastWave + kPartWave * (std::ceil(waves) - waves), 1.0);
    const double moving = moved_ / rates_.memory_bytes;
    const double exposed = (once + in_trips / most_trips_) * kExposedChain;
    const double in_cores =
        side_by_side({rounds * (once + in_trips) - exposed, queued * issue, queued * kDealing, queued * fetching_}) *
        (1 + kCrowded / resident_ + kFewWarps / tiling_.warps);
    // Blocks that have drifted apart keep memory busy whatever else they do.
    const double busy = contended({in_cores, moving}, kApart + kDrifting * std::log2(rounds * most_trips_));
    const double fixed =
        rates_.launch * (kFirstLaunch + further * (kFurtherLaunch + kMerging * std::sqrt(tiling_.parts)));
    result_.seconds = 1e-9 * (fixed + exposed + busy);

    using enum Estimate::Bound;
    result_.bound = std::max<std::pair<double, Estimate::Bound>>({{fixed, launch},
                                                                  {moving, memory},
                                                                  {queued * fetching_, cache_traffic},
                                                                  {rounds * (once + in_trips), memory_latency},
                                                                  {queued * issue, arithmetic}})
                        .second;
    return result_;
  }

 private:
  /// With a running maximum, two sweeps are one.
  int sweeps_of(const Task& task) const {
    if (!tiling_.swept || !is_swept(task, tiling_) || tiling_.way == Way::kept) return task.sweeps;
    return tiling_.way == Way::held ? 1 : std::clamp(work_.uses[*tiling_.swept].sinks, 1, task.sweeps);
  }
  /// That go to memory.
  int passes_of(const MemoryTask& move) const { return is_kept(move, tiling_) ? 1 : sweeps_of(move); }

  void add(const FoldTask& fold) {
    const double each = spread_.each(fold);
    double repeats = count(fold);
    double results = each;
    double lanes = 1;
    double warps = 1;
    for (const size_t axis : fold.folded) {
      if (!fold.is_scan && has(fold.loops, axis) && work_.uses[axis].kind == AxisUse::Kind::whole)
        repeats /= trips_[axis];
      results /= spread_.own(axis);
      lanes *= spread_.lanes(axis), warps *= spread_.warps(axis);
      if (tiling_.in_cluster && (axis == tiling_.split || axis == tiling_.across_cluster)) waits_ += kClusterWait;
      if (work_.uses[axis].has_running_maximum && tiling_.way == Way::looped && &fold == work_.folds.data())
        instructions_ += count(fold) * each * kRunningMaximum;
      if (is_through_scratch_ && axis == tiling_.split)
        moved_ += result_.runs * breadth(fold, tiling_) * fold.values * 4 * kPartsTraffic;
    }
    if (fold.is_scan) results = std::max(results, each / 4);
    instructions_ += count(fold) * each * fold.operations * (fold.is_scan ? kScanning : kOperation / 2);
    instructions_ += repeats * std::max(results, 1.0) * (fold.values + fold.operations) *
                     (std::log2(lanes) * kShuffle + (warps - 1) * kPartial);
    if (fold.is_scan) waits_ += (repeats - 1) * kScanWait;
    if (warps > 1) waits_ += repeats * kBarrierWait * tiling_.warps;
  }

  void add_instructions(const MemoryTask& move) {
    const AxisUse* along = move.contiguous ? &work_.uses[*move.contiguous] : nullptr;
    const double each = spread_.each(move);
    const double accesses = each / spread_.width(move);
    const bool is_looped = !is_held(move, tiling_);
    const bool starts_early =
        is_looped && along != nullptr && move.contiguous == tiling_.swept && breadth(move, tiling_) == 1;
    double per_element = kElement + (spread_.turns(move) ? kTurning : 0);
    if (along != nullptr && along->is_shifted() && !starts_early)
      per_element += kShift + (spread_.width(move) * move.element_bytes < kVectorBytes ? kNarrowShift : 0);
    const double places = !move.is_gathered ? 0 : move.contiguous ? each / spread_.own(*move.contiguous) : each;
    instructions_ +=
        count(move) * passes_of(move) * (accesses * kAccess + each * per_element + places * kGatheredPlace);
    if (is_kept(move, tiling_)) instructions_ += count(move) * move.sweeps * accesses * kKeptAccess;
    if (is_looped && along != nullptr && along->is_misaligned) instructions_ += sweeps_of(move) * kRaggedSweep;
    if (is_looped) most_trips_ = std::max(most_trips_, count(move));
    if (spread_.turns(move)) waits_ += count(move) * kBarrierWait * tiling_.warps;
  }

  /// Loads that need nothing from each other wait together.
  void add_waits(const MemoryTask& move) {
    waits_ += count(move) * passes_of(move) * spread_.each(move) / spread_.width(move) * kAccessWait;
    first_wait_ = std::max({first_wait_, move.is_gathered ? kGatherWait : 0, is_kept(move, tiling_) ? kKeptWait : 0});
    if (is_held(move, tiling_) || is_kept(move, tiling_)) return;
    const bool is_stepped = move.loops.back() >= work_.uses.size();
    loop_waits_ = std::max(loop_waits_, count(move) * sweeps_of(move) * (is_stepped ? kStepWait : kTripWait));
  }

  void add_traffic(const MemoryTask& move, double most_elements) {
    double stretch = HUGE_VAL;  // bytes that lie side by side
    double waste = 1;
    if (const auto along = move.contiguous;
        along && !move.is_encoded && move.axes.size() > 1 && tiling_.sizes[*along] < length_of(*along))
      stretch = tiling_.sizes[*along] * move.element_bytes;
    double bytes = count(move) * move.element_bytes;  // of one run
    for (const size_t axis : move.axes) {
      bytes *= std::min<double>(tiling_.sizes[axis], length_of(axis) / trips_[axis]);
      if (move.is_encoded)
        waste += kFragments * std::max(static_cast<double>(work_.uses[axis].least_tile) / tiling_.sizes[axis] - 1, 0.0);
    }
    const double rate = move.writes ? rates_.stored_bytes * kCoreStores : rates_.fetched_bytes * kCoreLoads;
    fetching_ += bytes * passes_of(move) * waste * (1 + kCacheStretch / stretch) / rate;

    double steps = 1;
    for (const size_t loop : move.loops)
      steps *= loop >= work_.uses.size() && move.varies_with_scalars ? trips_[loop] : 1;
    const double once = distinct_bytes(move, most_elements / steps) * steps;
    // A further sweep finds in the cache only what the runs under way have not pushed out.
    const bool is_launched_again = is_through_scratch_ && is_swept(move, tiling_);
    const double live = is_launched_again ? once : std::min(once, bytes * resident_ * target_.cores);
    const bool is_scanned_twice = is_launched_again && !move.writes && work_.uses[*tiling_.split].is_scanned;
    const double missing = 1 - 1 / side_by_side({1, live / (rates_.cache_size * kUsableCache)});
    const double total = once * (1 + (is_scanned_twice ? 1 : passes_of(move) - 1) * missing);
    result_.bytes += total;
    moved_ += total * waste * (1 + kMemoryStretch / stretch);
  }

  const Spread spread_;
  const bool is_through_scratch_;
  double resident_;          // blocks on a core
  double instructions_ = 0;  // of one thread in one run
  double first_wait_ = 0, loop_waits_ = 0, waits_ = 0;
  double most_trips_ = 1;
  double fetching_ = 0;  // one run's time between its core and the cache
  double moved_ = 0;     // bytes, as memory feels them
};

}  // namespace

Needs needs_of_stream(const Workload& work, const Tiling& tiling, const Target& target) {
  return needs_under(work, tiling, Spread(work, tiling, target), target);
}

Estimate price_stream(const Workload& work, const Lengths& lengths, const Tiling& tiling, const Target& target) {
  return StreamPricer(work, lengths, tiling, target).price();
}

}  // namespace tilec
