// Whether a whole axis is held in registers, kept in shared memory, looped over, or split between blocks.
#include <algorithm>
#include <bit>

#include "schedule/planner.h"

namespace tilec {
namespace {

constexpr int64_t kHeldIfSweptTwice = 8192;    // elements of a run
constexpr int64_t kHeldIfShifted = 2048;       // longer rows do better to lie on chip as they do in memory
constexpr int64_t kUsualKeptBytes = 64 << 10;  // enough such blocks share a core to hide each other's waits
constexpr int64_t kLongestKept = 8 * kLongestTile;

}  // namespace

/// From the source and the tile sizes alone.
std::optional<int64_t> Planner::static_bound(const AxisUse& use) {
  Linear length(use.length);
  if (!facts_.knows(use.length)) {
    for (const AxisUse& other : survey_.axes) {
      const int64_t factor = mentions(use.length, other.axis->stop) ? length.factor_of(ref(other.axis->stop)) : 0;
      if (factor <= 0) continue;
      length = length.without(ref(other.axis->stop)).plus(Linear(ref(other.axis->start) + of(other).tile), factor);
    }
  }
  const int64_t most = bounds_.interval(length.expr()).hi;
  if (most <= kLongestTile) return std::max<int64_t>(most, 1);
  // Intervals miss that `lo..min(N, lo + 32)` is short.
  const auto bounds_it = [&](int64_t size) { return bounds_.proves(at_most(length.expr(), integer(size))); };
  return use.obstacle && bounds_it(kLongestTile) ? std::optional(least_size(use, kLongestTile, 4, bounds_it))
                                                 : std::nullopt;
}

/// Sizes go from one power of two to the next in so many steps. With four, threads can share each of them evenly.
int64_t Planner::least_size(const AxisUse& use, int64_t limit, int steps,
                            const std::function<bool(int64_t)>& is_enough) const {
  const int64_t least = !survey_.dots.empty() ? kMatrixSide : use.contiguous_bytes != 0 ? 8 : 2;
  while (limit > least && is_enough(limit / 2)) limit /= 2;
  const int64_t step = limit / (2 * steps);
  for (int64_t size = limit / 2 + step; size < limit && step >= 8; size += step) {
    if (is_enough(size)) return size;
  }
  return limit;
}

std::optional<int64_t> Planner::dynamic_bound(const AxisUse& use, int64_t limit, int steps) {
  const auto bounds_it = [&](int64_t size) { return facts_.holds_of_size(at_most(use.length, integer(size))); };
  return bounds_it(limit) ? std::optional(least_size(use, limit, steps, bounds_it)) : std::nullopt;
}

/// What a `require` allows may be far more than a launch has.
std::optional<int64_t> Planner::tightest_bound(const AxisUse& use, bool is_kept, int64_t limit) {
  const std::optional<int64_t> bound = static_bound(use);
  if (bound && *bound <= kAlwaysHeld) return bound;
  const std::optional<int64_t> found = is_kept ? dynamic_bound(use, std::min(limit, kLongestKept), kKeptSteps)
                                               : dynamic_bound(use, std::min(limit, kLongestTile));
  return found && (!bound || *found < *bound) ? found : bound;
}

/// The rows that a run needs, where memory is contiguous across them, for its accesses to fill sectors.
int64_t Planner::least_breadth() {
  int64_t breadth = 1;
  for (const AxisUse& use : survey_.axes) {
    if (use.kind != AxisUse::Kind::parallel) break;  // those come first
    if (!is_adjustable(use)) {
      breadth *= of(use).size;
    } else if (use.contiguous_bytes != 0) {
      breadth *= kSectorBytes / use.contiguous_bytes;
    }
  }
  return std::min(breadth, kHeldIfSweptTwice / kMatrixSide);
}

/// Gives runs the breadth that fills sectors.
void Planner::widen_across() {
  for (const AxisUse& use : survey_.axes) {
    if (use.kind == AxisUse::Kind::parallel && is_adjustable(use) && use.contiguous_bytes != 0)
      set_tile(use, std::max<int64_t>(of(use).tile, kSectorBytes / use.contiguous_bytes));
  }
}

/// An axis too long for registers waits between its sweeps in shared memory: a block's own, or a cluster's.
void Planner::keep_on_chip(const AxisUse& use, std::optional<int64_t> bound, const Parallel& parallel) {
  const bool may_cluster = !made_by_ && !wanted_split_ && !is_pinned(use.axis->name + ".cluster") &&
                           !is_pinned(use.axis->name + ".split") &&
                           obstacle_to_splitting(parallel, use.axis, true, facts_) == nullptr;
  const int64_t most_blocks = may_cluster ? target_.max_cluster : 1;
  const int64_t bytes_each = least_breadth() * survey_.narrowest_bytes;
  const int64_t longest = most_blocks * (target_.shared_bytes * 7 / 8) / bytes_each;
  if (!bound) bound = dynamic_bound(use, static_cast<int64_t>(std::bit_ceil<uint64_t>(longest)), kKeptSteps);
  if (!bound || *bound > longest || wanted_split_) return;
  // Sweeps that shift what they load wait longer.
  const int64_t usual_bytes = use.is_shifted() && survey_.loads > 1 ? kUsualKeptBytes * 5 / 8 : kUsualKeptBytes;
  int64_t blocks = 1;
  while (blocks < most_blocks && (*bound * bytes_each > blocks * usual_bytes || !fills_the_card(1, integer(blocks))))
    blocks *= 2;
  if (blocks > 1) {
    want_split(use, static_cast<int>(blocks), true);
  } else {
    of(use).kept = *bound;
    widen_across();
    for (const AxisUse& other : survey_.axes) {
      if (other.kind == AxisUse::Kind::parallel) settled_.push_back(other.axis);
    }
  }
}

void Planner::hold_axes(const Parallel& parallel) {
  for (const AxisUse& use : survey_.axes) {
    const bool is_looped = is_pinned(use.axis->name + ".tile") || of(use).kept != 0;
    if (use.kind != AxisUse::Kind::whole || of(use).held || (is_looped && !use.obstacle)) continue;
    std::optional<int64_t> bound = static_bound(use);
    const bool follows = bound && any_node(use.length, [&](const Expr& part) {
                           return part->op == Op::ref &&
                                  std::any_of(survey_.axes.begin(), survey_.axes.end(),
                                              [&](const AxisUse& other) { return other.axis->stop == part->symbol(); });
                         });
    const bool gains = survey_.dots.empty() && use.sinks > 1;
    const int64_t longest = gains ? (use.is_shifted() ? kHeldIfShifted : kHeldIfSweptTwice) / least_breadth()
                            : use.is_beside && !use.is_in_dot()
                                ? 0
                                : kAlwaysHeld / (survey_.dots.empty() ? least_breadth() : 1);
    // What a `require` allows may be far more than a launch has.
    if (!follows && (use.obstacle || gains) && (!bound || *bound > kAlwaysHeld)) {
      const int64_t limit = bound          ? static_cast<int64_t>(std::bit_ceil<uint64_t>(*bound))
                            : use.obstacle ? kLongestTile
                                           : longest;
      if (const auto found = dynamic_bound(use, limit)) bound = std::min(*found, bound.value_or(limit));
    }
    if (use.obstacle && !bound) {
      throw Error(use.obstacle->where,
                  "the axis '{}' {}, so all of it must be on chip, but its length has no bound of {} or less",
                  use.axis->name, use.obstacle->reason, kLongestTile)
          .note(use.axis->where, "its length is {}", tilec::to_string(use.length))
          .help("add a bound such as 'require N <= 4096;', or work on 'tiles' of it");
    }
    if (gains && !use.obstacle && !follows && (!bound || *bound > longest)) keep_on_chip(use, bound, parallel);
    if (!bound || (!use.obstacle && !follows && *bound > longest)) continue;
    of(use).held = true;
    set_tile(use, *bound);
    if (gains && !use.obstacle) widen_across();
    if (follows) followers_.push_back(use.axis);
  }
}

void Planner::resize_held() {
  for (const Axis& axis : followers_)
    set_tile(survey_.use_of(axis), static_bound(survey_.use_of(axis)).value_or(kLongestTile + 1));
}

bool Planner::may_split(const AxisUse& use, const Parallel& parallel) {
  constexpr size_t kMostAxes = 64;  // to split one of more gains little, and each takes a walk over the block to try
  if (survey_.axes.size() > kMostAxes) return false;
  const bool is_asked_not_to = is_pinned(use.axis->name + ".split") || is_pinned(use.axis->name + ".cluster");
  return !made_by_ && !wanted_split_ && !is_asked_not_to && use.kind == AxisUse::Kind::whole && !of(use).held &&
         of(use).kept == 0 && facts_.knows(use.length) &&
         obstacle_to_splitting(parallel, use.axis, false, facts_) == nullptr;
}

/// The first side of a dot, which is long enough to share out.
Axis Planner::axis_to_scatter(const AxisUse& split, const Parallel& parallel) {
  const auto side = std::ranges::find_if(survey_.axes, [](const AxisUse& use) {
    return use.kind == AxisUse::Kind::parallel && use.is_free && !use.is_beside;
  });
  return side != survey_.axes.end() && may_scatter(parallel, split.axis, facts_) ? side->axis : nullptr;
}

void Planner::want_split(const AxisUse& use, int parts, bool in_cluster, const Axis& scattered) {
  // With a bound, each block of a cluster can keep its part on chip.
  if (const auto bound =
          in_cluster && survey_.dots.empty() && use.sinks > 1 ? tightest_bound(use, true) : std::nullopt) {
    const auto share = [&](const Expr& length) { return cdiv(length, integer(parts * kPartGrain)) * kPartGrain; };
    wanted_split_ = Split{use.axis, minimum(share(use.length), share(integer(*bound))), integer(parts), true};
    return;
  }
  // Parts start on whole vectors, or tiles.
  int64_t grain = survey_.dots.empty() ? kMatrixSide : is_bound_by_decoding_ ? decoded_depth(use) : kSplitGrain;
  const auto span = [&](int64_t step) { return cdiv(maximum(use.length, integer(1)), integer(step * parts)) * step; };
  // Deep tiles are not worth parts that are over a quarter longer, which leave the last blocks idle.
  while (grain > kSplitGrain && !facts_.likely(at_most(span(grain) * 4, span(kSplitGrain) * 5))) grain /= 2;
  wanted_split_ = Split{use.axis, bounds_.simplified(span(grain)), integer(parts), in_cluster, scattered, grain};
}

void Planner::want_span(const AxisUse& use, int64_t span) {
  wanted_split_ = Split{use.axis, integer(span), maximum(cdiv(use.length, integer(span)), integer(1)), false};
}

/// A part is long enough to be worth a block, and there are enough of them to even out the last wave.
void Planner::split_to_fill_the_card(const Parallel& parallel) {
  if (!survey_.dots.empty() && (!is_bound_by_decoding_ || schedule_.specialize)) return;
  const int64_t blocks_per_core = survey_.dots.empty() ? 12 : 6;
  for (const AxisUse& use : survey_.axes) {
    if (!may_split(use, parallel) || fills_the_card(3)) continue;
    int64_t span = (survey_.dots.empty() ? 4 : 8) * of(use).tile;
    if (!is_likely_longer(use, 3 * span)) continue;
    while (span < kLongestTile && fills_the_card(blocks_per_core, cdiv(use.length, integer(2 * span)))) span *= 2;
    want_span(use, span);
  }
}

}  // namespace tilec
