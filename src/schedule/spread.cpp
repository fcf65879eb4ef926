#include "schedule/spread.h"

#include <algorithm>

namespace tilec {

Spread::Spread(const Workload& work, const Tiling& tiling, const Target& target)
    : tiling_(tiling), threads_(tiling.warps * target.lanes), shares_(tiling.sizes.size()) {
  if (work.moves.empty()) return;
  const MemoryTask& largest = *std::ranges::max_element(
      work.moves, {}, [&](const MemoryTask& move) { return std::pair{elements(move, tiling), move.writes}; });
  const Task* widest = &largest;
  for (const ArithmeticTask& task : work.arithmetic) {
    if (elements(task, tiling) > elements(*widest, tiling)) widest = &task;
  }
  double sharable = 1;
  for (const size_t axis : widest->axes) sharable *= shares_[axis].left = tiling.sizes[axis] & -tiling.sizes[axis];
  if (largest.contiguous && has(widest->axes, *largest.contiguous)) {
    lead_ = largest.contiguous;
    const AxisUse& use = work.uses[*largest.contiguous];
    int& left = shares_[*largest.contiguous].left;
    const int bytes = use.contiguous_bytes != 0 ? use.contiguous_bytes : 4;
    const int most = use.is_misaligned && !use.is_shifted() ? 1 : std::min(kVectorBytes / bytes, left);
    vector_ = static_cast<int>(std::clamp<double>(sharable / threads_, 1, most));
    left /= vector_;
  }
  const auto deal = [&](int Share::* unit, int count, bool takes_reduced) {
    const auto give = [&](size_t axis) {
      const auto reduces_it = [&](const FoldTask& fold) { return has(fold.folded, axis); };
      if (!takes_reduced && std::ranges::any_of(work.folds, reduces_it)) return;
      const int taken = std::min(count, shares_[axis].left);
      shares_[axis].*unit *= taken, shares_[axis].left /= taken, count /= taken;
    };
    if (lead_) give(*lead_);
    std::for_each(widest->axes.rbegin(), widest->axes.rend(), give);
    return count;
  };
  deal(&Share::lanes, target.lanes, true);
  deal(&Share::warps, deal(&Share::warps, tiling.warps, false), true);
}

double Spread::each(const Task& task) const {
  double count = 1;
  for (const size_t axis : task.axes) {
    if (shares_[axis].left == 0) return std::max(elements(task, tiling_) / threads_, 1.0);
    count *= own(axis);
  }
  return count;
}

double Spread::width(const MemoryTask& move) const {
  const double most = std::min(kVectorBytes / move.element_bytes, each(move));
  return !move.contiguous ? 1 : move.contiguous == lead_ ? std::min<double>(vector_, most) : most;
}

bool Spread::turns(const MemoryTask& move) const {
  return move.contiguous && lead_ && move.contiguous != lead_ && has(move.axes, *lead_) && tiling_.sizes[*lead_] > 1;
}

}  // namespace tilec
