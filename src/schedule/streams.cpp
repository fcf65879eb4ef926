// Sizes a block that has no dot. The rules have proposed a schedule; this looks through others, which differ in their
// tiles, their warps and the way that they take the longest whole axis, and changes to one that the cost model finds
// faster.
//
// All is judged at rounded lengths, so that it is the same for a whole class of arguments.
#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "schedule/planner.h"
#include "target/rates.h"

namespace tilec {
namespace {

// The rules' schedule stays unless it takes longer than another by some share. They are at their best in long launches,
// so that grows with the time. Most of it is asked only of another way to share the swept axis.
constexpr double kLeastGain = 0.01, kMostGain = 0.12, kGainPerSecond = 1600, kGainOfTiles = 0.25;
constexpr double kHostSeconds = 0.9e-6;  // that a further launch and its scratch count for, beyond the card's own time
constexpr int kMostPerThread = 32, kMostHeldPerThread = 64, kMostThreads = 512;
constexpr int kLongestRun = kMostHeldPerThread * kMostThreads;
constexpr int kDoubtfulRegisters = 32;
constexpr int kShortestPart = 64;
constexpr int kFewRunsPerCore = 8, kLongRowBytes = 48 << 10;  // either is a reason to share an axis
constexpr int kMostRunsPerCore = 24;                          // that a split is made for
constexpr size_t kMostVaried = 3;                             // axes

int power_covering(double length) { return static_cast<int>(std::bit_ceil<uint64_t>(std::min(length, 1e9))); }

double largest_tile(const Workload& work, const Tiling& tiling) {
  double most = 1;
  for (const Task& task : work.moves) most = std::max(most, elements(task, tiling));
  for (const Task& task : work.arithmetic) most = std::max(most, elements(task, tiling));
  return most;
}

/// A schedule could not say that two axes of one name differ.
bool has_namesake(const AxisUse& use, const Survey& survey) {
  return std::ranges::any_of(
      survey.axes, [&](const AxisUse& other) { return other.axis != use.axis && other.axis->name == use.axis->name; });
}

double on_host(const Tiling& tiling) { return tiling.split && !tiling.in_cluster ? kHostSeconds : 0; }

bool shares_alike(const Tiling& a, const Tiling& b) {
  return a.split == b.split && a.in_cluster == b.in_cluster && (a.in_cluster ? a.parts == b.parts : a.span == b.span);
}

}  // namespace

/// The longest whole axis that could be taken in more than one way.
std::optional<size_t> Planner::axis_to_sweep() {
  std::optional<size_t> longest;
  for (size_t number = 0; number < survey_.axes.size() && survey_.dots.empty(); ++number) {
    const AxisUse& use = survey_.axes[number];
    if (use.kind != AxisUse::Kind::whole || use.obstacle || contains(followers_, use.axis) ||
        use.axis == schedule_.cluster_axis || has_namesake(use, survey_))
      continue;
    if (made_by_ && use.axis == made_by_->axis) return number;
    if (!longest || !facts_.likely(less(use.length, survey_.axes[*longest].length))) longest = number;
  }
  return longest;
}

/// The tiling under each way of sharing the swept axis between blocks.
std::vector<Tiling> Planner::sharings(const Parallel& parallel, Tiling tiling, double length) {
  const AxisUse& use = survey_.axes[tiling.swept.value_or(0)];
  if (made_by_ || is_sharing_pinned(use.axis) || is_pinned(use.axis->name + ".place")) return {tiling};
  std::vector<Tiling> options;
  const auto add = [&](int parts, bool in_cluster, int span) {
    tiling.split = parts > 1 ? tiling.swept : std::nullopt;
    tiling.parts = parts, tiling.in_cluster = in_cluster, tiling.span = span;
    options.push_back(tiling);
  };
  const auto allows = [&](bool in_cluster) {
    return length >= 2 * kShortestPart && obstacle_to_splitting(parallel, use.axis, in_cluster, facts_) == nullptr;
  };
  add(1, false, 0);
  const bool pins_the_walk = schedule_.persistent || (is_pinned("group") && schedule_.group > 1);
  const int most_blocks = !pins_the_walk && allows(true) ? target_.max_cluster : 1;
  for (int blocks = 2; blocks <= most_blocks && blocks * kShortestPart <= length; blocks *= 2) add(blocks, true, 0);
  const int longest = allows(false) ? std::min<int>(power_covering(length) / 2, kLongestTile) : 0;
  for (int span = longest; span >= kShortestPart && length / span <= kMostRunsPerCore * target_.cores; span /= 2)
    add(static_cast<int>(std::ceil(length / span)), false, span);
  return options;
}

/// The tiling under each place for the swept axis.
std::vector<Tiling> Planner::placings(Tiling tiling, double length) {
  const size_t swept = tiling.swept.value_or(0);
  const AxisUse& use = survey_.axes[swept];
  // The launches of a split through scratch are described as one, so they may not differ in this.
  if (is_pinned(use.axis->name + ".place") || is_pinned(use.axis->name + ".tile") ||
      (made_by_ && !made_by_->in_cluster))
    return {tiling};
  tiling.way = Way::looped, tiling.bound = 0;
  std::vector<Tiling> options{tiling};
  if (tiling.split && (!tiling.in_cluster || use.sinks < 2)) return options;
  const double own = length / (tiling.split ? tiling.parts : 1);
  const int limit = power_covering(std::max<double>(length, kShortestPart));
  const auto bound = [&](bool is_kept) {
    const std::optional<int64_t> whole = tightest_bound(use, is_kept || tiling.split, limit);
    const int64_t grain = tiling.parts * kPartGrain;
    return whole && tiling.split ? std::optional((*whole + grain - 1) / grain * kPartGrain) : whole;
  };
  const bool pins_the_loop = is_pinned(use.axis->name + ".stages") || is_pinned(use.axis->name + ".unroll");
  if (const auto held = !pins_the_loop && own <= kLongestRun ? bound(false) : std::nullopt;
      held && *held <= kLongestRun) {
    Tiling& option = options.emplace_back(tiling);
    option.way = Way::held, option.bound = *held;
    option.sizes[swept] = size_for(use, *held, true);
  }
  if (use.sinks < 2 || own * survey_.narrowest_bytes > 1.5 * target_.shared_bytes) return options;
  if (const auto kept = bound(true)) {
    Tiling& option = options.emplace_back(tiling);
    option.way = Way::kept, option.bound = *kept;
  }
  return options;
}

bool Planner::is_short_row(const AxisUse& use) {
  const bool is_held_and_short = of(use).held && of(use).size < kLineBytes;
  return use.is_misaligned && (is_held_and_short || contains(settled_, use.axis));
}

/// The swept axis, then those along memory, then the innermost others.
AxisNumbers Planner::axes_to_vary(Way way) {
  AxisNumbers varied;
  for (size_t number = survey_.axes.size(); number-- > 0;) {
    const AxisUse& use = survey_.axes[number];
    if (number == swept_
            ? way != Way::held && !is_pinned(use.axis->name + ".tile")
            : is_adjustable(use) && followers_.empty() && !is_short_row(use) && !has_namesake(use, survey_))
      varied.push_back(number);
  }
  std::ranges::stable_sort(varied, {}, [&](size_t number) {
    return std::pair{number != swept_, survey_.axes[number].contiguous_bytes == 0};
  });
  varied.resize(std::min(varied.size(), kMostVaried));
  return varied;
}

/// Goes from a tiling to the best of its neighbours until none is better, and ranks all that it meets.
void Planner::descend(Tiling start, const Lengths& lengths) {
  const AxisNumbers varied = axes_to_vary(start.way);
  const auto sizes_of = [&](size_t number) {
    const AxisUse& use = survey_.axes[number];
    const int64_t sector = use.contiguous_bytes != 0 ? kSectorBytes / use.contiguous_bytes : 1;
    const double length = lengths.axes[number] / (number == start.split ? start.parts : 1);
    const int most = std::min(power_covering(length), kLongestRun);
    return std::pair{static_cast<int>(std::min<int64_t>(std::max(sector, use.least_tile), most)), most};
  };
  const int most_warps = is_pinned("warps") ? schedule_.warps : kMostThreads / target_.lanes;
  const int least_warps = is_pinned("warps") ? schedule_.warps : 1;
  const double most_each = start.way == Way::held ? kMostHeldPerThread : kMostPerThread;
  // More threads to each short row would meet in the banks.
  const bool has_short_rows = std::ranges::any_of(survey_.axes, [&](const AxisUse& use) { return is_short_row(use); });
  const double least_each = has_short_rows ? largest_tile(*work_, start) / (start.warps * target_.lanes) : 1;
  const size_t first = ranked_.size();
  size_t best = first;
  const auto visit = [&](const Tiling& tiling) {
    const auto is_same = [&](const Candidate& seen) {
      return seen.tiling.warps == tiling.warps && seen.tiling.sizes == tiling.sizes;
    };
    const auto is_outside = [&](size_t number) {
      const auto [least, most] = sizes_of(number);
      return tiling.sizes[number] < least || tiling.sizes[number] > most;
    };
    if (tiling.warps < least_warps || tiling.warps > most_warps || std::ranges::any_of(varied, is_outside) ||
        std::ranges::any_of(std::span(ranked_).subspan(first), is_same))
      return;
    const double each = largest_tile(*work_, tiling) / (tiling.warps * target_.lanes);
    if (each > most_each || (each < least_each && tiling.warps > least_warps)) return;
    const Needs needs = needs_of(*work_, tiling, target_);
    if (needs.registers + kDoubtfulRegisters > needs.register_budget ||
        needs.fixed_bytes > target_.shared_bytes * 7 / 8)
      return;
    ranked_.push_back({tiling, needs, tilec::estimate(*work_, lengths, tiling, target_).seconds + on_host(tiling)});
    if (ranked_.back().seconds < ranked_[best].seconds) best = ranked_.size() - 1;
  };
  // The rules' tiles may be too large for another way, so the least ones are a start too.
  for (const bool is_least : {false, true}) {
    for (const size_t number : varied) {
      const auto [least, most] = sizes_of(number);
      start.sizes[number] = is_least ? least : std::clamp(power_covering(start.sizes[number]), least, most);
    }
    for (start.warps = least_warps; start.warps <= most_warps; start.warps *= 2) visit(start);
    if (ranked_.size() > first) break;
  }
  // A neighbour has one of the sizes and the warps doubled or halved, or two of them.
  for (size_t from = SIZE_MAX; best < ranked_.size() && std::exchange(from, best) != best;) {
    Tiling tiling = ranked_[best].tiling;
    std::vector<int*> knobs{&tiling.warps};
    for (const size_t number : varied) knobs.push_back(&tiling.sizes[number]);
    const auto round = [&](int& knob, const auto& then) {
      const int own = knob;
      for (const int other : {own * 2, own / 2}) knob = other, then();
      knob = own;
    };
    for (size_t i = 0; i < knobs.size(); ++i) {
      round(*knobs[i], [&] {
        visit(tiling);
        for (size_t j = 0; j < i; ++j) round(*knobs[j], [&] { visit(tiling); });
      });
    }
  }
}

/// All but the sharing.
void Planner::apply_to_stream(const Tiling& tiling) {
  for (size_t number = 0; number < survey_.axes.size(); ++number) {
    const AxisUse& use = survey_.axes[number];
    if (number == swept_ && !is_pinned(use.axis->name + ".tile")) {
      of(use).held = tiling.way == Way::held;
      of(use).kept = tiling.way == Way::kept ? tiling.bound : 0;
      set_tile(use, of(use).held ? tiling.bound : tiling.sizes[number]);
    } else if (of(use).size != tiling.sizes[number]) {
      set_tile(use, tiling.sizes[number]);
    }
  }
  schedule_.warps = tiling.warps;
}

void Planner::share_as(const Tiling& tiling) {
  if (!tiling.swept || made_by_) return;
  wanted_split_.reset();
  if (tiling.split && tiling.in_cluster) want_split(survey_.axes[*tiling.split], tiling.parts, true);
  if (tiling.split && !tiling.in_cluster) want_span(survey_.axes[*tiling.split], tiling.span);
}

bool Planner::is_sharing_pinned(const Axis& axis) const {
  return std::ranges::any_of(std::array{".split", ".cluster", ".span"},
                             [&](const char* knob) { return is_pinned(axis->name + knob); });
}

/// If not, its lengths are not asked for, and one variant serves them all.
bool Planner::has_stream_to_size() {
  // Ahead of time the sizes are made up, and the rules' schedule suits more of the real ones.
  if (!survey_.dots.empty() || only_merges() || !facts_.may_rely_on_sizes()) return false;
  const Axis swept = swept_ ? survey_.axes[*swept_].axis : nullptr;
  if (wanted_split_) return wanted_split_->axis == swept && !is_sharing_pinned(swept);
  const bool is_way_open = swept && !is_pinned(swept->name + ".place") &&
                           !(is_pinned(swept->name + ".tile") && (made_by_ || is_sharing_pinned(swept)));
  return is_way_open || !is_pinned("warps") || !axes_to_vary(tiling().way).empty();
}

void Planner::size_stream(const Parallel& parallel, bool lists_all) {
  if (!has_stream_to_size()) return;
  const Lengths lengths = rounded_lengths();
  const double length = swept_ ? lengths.axes[*swept_] : 0;
  Tiling proposed = tiling();
  if (wanted_split_) {
    proposed.split = swept_, proposed.in_cluster = wanted_split_->in_cluster;
    proposed.span = proposed.in_cluster ? 0 : integer_value(wanted_split_->span).value_or(1);
    proposed.parts =
        static_cast<int>(integer_value(wanted_split_->parts)
                             .value_or(std::llround(std::ceil(length / std::max<double>(proposed.span, 1)))));
  }
  const auto rank = [&](const Tiling& sharing) {
    for (const Tiling& start : swept_ ? placings(sharing, length) : std::vector{sharing}) descend(start, lengths);
  };
  // The blocks that a split makes are planned afresh, so the rules' split counts at its best.
  if (wanted_split_) rank(proposed);
  const auto best = std::ranges::min_element(ranked_, {}, &Candidate::seconds);
  const Estimate own = tilec::estimate(*work_, lengths, ranked_.empty() ? proposed : best->tiling, target_);
  const double gain = std::min(own.seconds * kGainPerSecond, kMostGain);
  const double clearly = 1 + std::max(gain * kGainOfTiles, kLeastGain);
  // No schedule is priced at just its traffic's time, so one that comes near that cannot be clearly beaten. And the
  // model does not know the squares that threads take of an outer product or a shifted transpose.
  const bool is_settled = own.seconds < std::pow(clearly, 3) * own.bytes / rates_of(target_).memory_bytes * 1e-9 ||
                          (!survey_.outer_product.empty() && !made_by_) || takes_squares();
  if (is_settled && !lists_all) return ranked_.clear();
  const bool may_share = swept_ && (wanted_split_ || own.runs < kFewRunsPerCore * target_.cores ||
                                    length * survey_.narrowest_bytes > kLongRowBytes);
  for (const Tiling& sharing : may_share ? sharings(parallel, proposed, length) : std::vector{proposed}) {
    if (!wanted_split_ || !shares_alike(sharing, proposed)) rank(sharing);
  }
  for (Candidate& other : ranked_)
    other.seconds *= shares_alike(other.tiling, proposed) ? 1 : 1 + gain * (1 - kGainOfTiles);
  std::ranges::stable_sort(ranked_, {}, &Candidate::seconds);
  overrules_ = !is_settled && !ranked_.empty() && ranked_[0].seconds * clearly < own.seconds + on_host(proposed);
  if (!overrules_) return;
  apply_to_stream(ranked_[0].tiling);
  share_as(ranked_[0].tiling);
}

}  // namespace tilec
