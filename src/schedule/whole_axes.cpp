// Whether a whole axis is held in registers, kept in shared memory, looped over, or split between blocks.
#include <algorithm>
#include <bit>

#include "schedule/planner.h"

namespace tilec {
namespace {

constexpr int64_t kAlwaysHeld = 256;  // an axis no longer than this is not worth a loop
constexpr int64_t kHeldIfSweptTwice = 16384;
constexpr int64_t kHeldInEachOfCluster = 8192;  // while the cluster can still grow
constexpr int64_t kKeptBytes = 64 << 10;        // of shared memory: two blocks can still share a core

}  // namespace

/// From the source and the tile sizes alone.
std::optional<int64_t> Planner::static_bound(const AxisUse& use) {
  Linear length(use.length);
  for (const AxisUse& other : survey_.axes) {
    const int64_t factor = length.factor_of(ref(other.axis->stop));
    if (factor <= 0) continue;
    length = length.without(ref(other.axis->stop)).plus(Linear(ref(other.axis->start) + of(other).tile), factor);
  }
  const int64_t most = bounds_.interval(length.expr()).hi;
  return most <= kLongestTile ? std::optional(std::max<int64_t>(most, 1)) : std::nullopt;
}

std::optional<int64_t> Planner::dynamic_bound(const AxisUse& use, int64_t limit) {
  if (!facts_.holds_of_size(at_most(use.length, integer(limit)))) return std::nullopt;
  while (limit > kMatrixSide && facts_.holds_of_size(at_most(use.length, integer(limit / 2)))) limit /= 2;
  // Between two powers there are three more sizes that threads can share evenly.
  const int64_t eighth = limit / 8;
  for (int64_t eighths = 5; eighths < 8 && eighth >= kAlwaysHeld; ++eighths) {
    if (facts_.holds_of_size(at_most(use.length, integer(eighths * eighth)))) return eighths * eighth;
  }
  return limit;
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
    if (!bound && (use.obstacle || gains)) bound = dynamic_bound(use, use.obstacle ? kLongestTile : kHeldIfSweptTwice);
    if (use.obstacle && !bound) {
      throw Error(use.obstacle->where,
                  "the axis `{}` {}, so all of it must be on chip, but its length has no bound of {} or less",
                  use.axis->name, use.obstacle->reason, kLongestTile)
          .note(use.axis->where, "its length is {}", tilec::to_string(use.length))
          .help("add a bound such as `require N <= 4096;`, or work on `tiles` of it");
    }
    const int64_t longest = gains ? kHeldIfSweptTwice : use.is_beside && !use.is_in_dot() ? 0 : kAlwaysHeld;
    if (gains && !use.obstacle && (!bound || *bound > longest) && !made_by_ && !wanted_split_) {
      const bool may_cluster = target_.max_cluster > 1 && !is_pinned(use.axis->name + ".cluster") &&
                               obstacle_to_splitting(parallel, use.axis, true, facts_) == nullptr;
      const int64_t room = may_cluster ? target_.max_cluster * kHeldIfSweptTwice : kKeptBytes / survey_.narrowest_bytes;
      const std::optional<int64_t> all = use.contiguous_bytes == 0
                                             ? std::nullopt
                                             : dynamic_bound(use, static_cast<int64_t>(std::bit_floor<uint64_t>(room)));
      if (all && may_cluster) {
        const auto blocks = std::clamp<int64_t>(
            static_cast<int64_t>(std::bit_floor<uint64_t>(*all / kHeldInEachOfCluster)), 2, target_.max_cluster);
        wanted_split_ = Split{use.axis, integer(*all / blocks), integer(blocks), true};
      } else if (all) {
        of(use).kept = *all;
      }
    }
    if (!bound || (!use.obstacle && !follows && *bound > longest)) continue;
    of(use).held = true;
    set_tile(use, *bound);
    if (follows) followers_.push_back(use.axis);
  }
}

void Planner::resize_held() {
  for (const Axis& axis : followers_)
    set_tile(survey_.use_of(axis), static_bound(survey_.use_of(axis)).value_or(kLongestTile + 1));
}

bool Planner::may_split(const AxisUse& use, const Parallel& parallel) {
  const bool is_asked_not_to = is_pinned(use.axis->name + ".split") || is_pinned(use.axis->name + ".cluster");
  return !made_by_ && !wanted_split_ && !is_asked_not_to && use.kind == AxisUse::Kind::whole && !of(use).held &&
         of(use).kept == 0 && facts_.knows(use.length) &&
         obstacle_to_splitting(parallel, use.axis, false, facts_) == nullptr;
}

/// A part is long enough to be worth a block, and there are enough of them to even out the last wave.
void Planner::split_to_fill_the_card(const Parallel& parallel) {
  const int64_t blocks_per_core = survey_.dots.empty() ? 6 : 1;
  for (const AxisUse& use : survey_.axes) {
    if (!may_split(use, parallel) || fills_the_card(survey_.dots.empty() ? 3 : 1)) continue;
    int64_t span = (survey_.dots.empty() ? 4 : 8) * of(use).tile;
    if (!is_likely_longer(use, 3 * span)) continue;
    while (span < kLongestTile && fills_the_card(blocks_per_core, cdiv(use.length, integer(2 * span)))) span *= 2;
    wanted_split_ = Split{use.axis, integer(span), maximum(cdiv(use.length, integer(span)), integer(1)), false};
  }
}

}  // namespace tilec
