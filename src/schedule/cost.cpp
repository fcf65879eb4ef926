#include "schedule/cost.h"

#include <algorithm>
#include <cmath>

#include "schedule/pricer.h"

namespace tilec {

double contended(std::initializer_list<double> times, double apart) {
  const double most = std::max(times);
  double sum = 0;
  for (const double time : times) sum += time > 0 ? std::pow(time / most, apart) : 0;
  return most * std::pow(sum, 1 / apart);
}

double elements(const Task& task, const Tiling& tiling) {
  double count = 1;
  for (const size_t axis : task.axes) count *= tiling.sizes[axis];
  return count;
}

Pricer::Pricer(const Workload& work, const Lengths& lengths, const Tiling& tiling, const Target& target)
    : work_(work), lengths_(lengths), tiling_(tiling), target_(target), rates_(rates_of(target)) {
  trips_.reserve(work.extents.size());
  result_.runs = lengths.scalar_runs * (tiling.split ? tiling.parts : 1);
  for (size_t axis = 0; axis < work.extents.size(); ++axis) {
    const Workload::Extent& extent = work.extents[axis];
    const int tile = axis < tiling.sizes.size() ? tiling.sizes[axis] : 1;
    const double length = length_of(axis);
    const int growth = extent.grows_with ? tiling.sizes[*extent.grows_with] : 0;
    const double spare = growth != 0 && growth % tile == 0 ? 0 : 0.5;
    const double trips = extent.varies ? (length + growth / 2.0) / tile + spare : std::ceil(length / tile);
    trips_.push_back(std::max(trips, 1.0));
    if (extent.is_parallel) result_.runs *= trips_.back();
    if (!extent.is_parallel && growth != 0) longest_ = std::max(longest_, 2 * length / (length + growth / 2.0));
  }
  result_.runs = std::ceil(result_.runs);
}

double Pricer::length_of(size_t axis) const {
  return lengths_.axes[axis] / (axis == tiling_.split ? tiling_.parts : 1);
}

double Pricer::count(const Task& task) const {
  double times = 1;
  for (const size_t loop : task.loops) times *= trips_[loop];
  return times;
}

double Pricer::distinct(const Task& task) const {
  double all = 1;
  for (const size_t axis : task.axes) {
    const bool follows = work_.extents[axis].grows_with && lengths_.axes[axis] <= 1;
    all *= follows ? tiling_.sizes[axis] : lengths_.axes[axis];
  }
  return all;
}

double Pricer::distinct_bytes(const MemoryTask& move, double most_elements) const {
  const double total = distinct(move) * (move.varies_with_scalars ? lengths_.scalar_runs : 1);
  return (most_elements > 0 ? std::min(total, most_elements) : total) * move.element_bytes;
}

/// A cluster lies in one part of a card, whose cores are no multiple of four.
double Pricer::usable_cores() const { return target_.cores * (tiling_.in_cluster && tiling_.parts > 2 ? 0.91 : 1); }

Needs needs_of(const Workload& work, const Tiling& tiling, const Target& target) {
  return (work.products.empty() ? needs_of_stream : needs_of_products)(work, tiling, target);
}

bool straddles_lines(const Workload& work, const Tiling& tiling) {
  return std::ranges::any_of(work.moves, [&](const MemoryTask& move) {
    return move.straddling != 0 && move.contiguous &&
           std::fmod(tiling.sizes[*move.contiguous] * move.element_bytes, kLineBytes) == 0;
  });
}

double runs_of(const Workload& work, const Lengths& lengths, const Tiling& tiling, const Target& target) {
  return Pricer(work, lengths, tiling, target).runs();
}

Estimate estimate(const Workload& work, const Lengths& lengths, const Tiling& tiling, const Target& target) {
  return (work.products.empty() ? price_stream : price_products)(work, lengths, tiling, target);
}

}  // namespace tilec
