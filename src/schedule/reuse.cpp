// Which runs of a block with dots read the same operand, and so what the cache should keep and who should run together.
#include <algorithm>
#include <cmath>

#include "schedule/planner.h"
#include "target/rates.h"

namespace tilec {
namespace {

constexpr double kLargeShare = 1.0 / 16;  // of the cache
constexpr int kFewSharers = 8;            // which leave the other variables most of a wave

}  // namespace

/// How many runs read each element of an operand that is large, and that a run walks through just once. Otherwise 0.
double Planner::readers_of(const MemoryTask& move) const {
  const auto spans = [&](size_t axis) { return has(move.axes, axis); };
  if (!move.is_operand || move.loops.empty() || !std::ranges::all_of(move.loops, spans) ||
      std::ranges::count(work_->moves, move.tensor, &MemoryTask::tensor) != 1) {
    return 0;
  }
  const Lengths lengths = exact_lengths();
  double elements = 1;
  double readers = 1;
  (move.varies_with_scalars ? elements : readers) = lengths.scalar_runs;
  for (size_t axis = 0; axis < survey_.axes.size(); ++axis) {
    const double length = lengths.axes[axis];
    const int64_t tile = schedule_.axes.at(survey_.axes[axis].axis).tile;
    if (spans(axis)) {
      elements *= length;
    } else if (work_->extents[axis].is_parallel) {
      readers *= std::ceil(length * (work_->extents[axis].varies ? 2 : 1) / static_cast<double>(tile));
    }
  }
  double most = 1;
  for (const Expr& extent : move.tensor->shape)
    most *= facts_.knows(extent) ? static_cast<double>(std::max<int64_t>(facts_.peek(extent), 1)) : elements;
  if (most < elements) readers *= std::round(elements / most), elements = most;
  return elements * move.element_bytes < rates_of(target_).cache_size * kLargeShare ? 0 : readers;
}

/// An operand that is read once should not push what is read again out of the cache. One that two neighbours read, with
/// all runs under way at once, is as good as read once, and they can share its loads.
void Planner::spare_the_cache(BlockSchedule& whole) const {
  bool gains_from_pairs = straddles_lines(*work_, tiling());
  for (const MemoryTask& move : work_->moves) {
    const double readers = readers_of(move);
    const bool has_two = readers == 2 && estimate().waves <= 1;
    const std::string& name = move.tensor->name;
    if ((readers == 1 || has_two) && !is_pinned(name + ".evict")) whole.evictions[name] = Eviction::first;
    gains_from_pairs |= has_two && !has(move.axes, 0);
  }
  if (!whole.pairs && gains_from_pairs && target_.max_cluster > 1) whole.pairs = true;
}

/// A load that is too large for the cache, and differs with every variable but the first, is shared by no runs that are
/// under way together. That variable then goes last if it has few values, and else before the last.
void Planner::walk_sharers_together(const Parallel& parallel) {
  const std::vector<Parallel::Level>& levels = parallel.levels;
  const Range* first = levels.size() < 3 ? nullptr : &levels[0].range;
  if (first == nullptr || first->axis || walked_ != 0 || schedule_.group > 1 || schedule_.cluster_axis ||
      !facts_.knows(first->hi - first->lo)) {
    return;
  }
  const auto is_unshared = [&](const Expr& load) {
    const auto has = [&](const Parallel::Level& level) {
      const Expr own = level.range.axis ? axis_index(level.range.axis) : ref(level.range.index);
      return std::ranges::any_of(load->indices(), [&](const Expr& index) { return same(index, own); });
    };
    // Its other indices are plain axes, so nothing in it depends on the first variable.
    const auto others = std::ranges::count_if(load->indices(), [](const Expr& i) { return i->op != Op::axis_index; });
    const auto scalars = std::count_if(levels.begin() + 1, levels.end(), [](const auto& l) { return !l.range.axis; });
    if (others != scalars || !std::all_of(levels.begin() + 1, levels.end(), has)) return false;
    Expr bytes = real(bytes_of(load->type), Scalar::f64);
    for (const Expr& extent : load->tensor()->shape) bytes = bytes * cast(Scalar::f64, extent);
    return facts_.knows(bytes) && facts_.likely(less(real(rates_of(target_).cache_size, Scalar::f64), bytes));
  };
  bool found = false;
  each_stmt(parallel.body, [&](const Stmt& stmt) {
    found |= stmt.as<Let>() && stmt.as<Let>()->value->op == Op::load && is_unshared(stmt.as<Let>()->value);
  });
  if (!found) return;
  const bool has_few = facts_.likely(at_most(first->hi - first->lo, integer(kFewSharers)));
  schedule_.order = variables_;
  std::rotate(schedule_.order.begin(), schedule_.order.begin() + 1, schedule_.order.end() - (has_few ? 0 : 1));
}

}  // namespace tilec
