#include "schedule/planner.h"

#include <algorithm>
#include <bit>

#include "passes/passes.h"

namespace tilec {
namespace {

constexpr int kBytesPerThread = 32;         // of each tensor, in flight at once
constexpr int kMostElementsPerThread = 32;  // before a held axis gets more warps
constexpr int kKeptBytesPerThread = 256;
constexpr double kBriefSeconds = 60e-6;  // of a launch for which half a microsecond matters
constexpr double kCachedElements = 4e6;
constexpr int kFewRuns = 4;
constexpr int kMostSpilledRegisters = 1024;

int64_t round_up_to_power(int64_t value) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value))); }

}  // namespace

Planner::Planner(const Parallel& parallel, const Span& where, const std::vector<Knob>& knobs,
                 const std::optional<Split>& split, bool is_flattened, const Target& target, Bounds& bounds,
                 bool lists_all)
    : where_(where),
      target_(target),
      bounds_(bounds),
      facts_(bounds.facts()),
      survey_(parallel, target, bounds),
      is_flattened_(is_flattened),
      made_by_(split) {
  Substitution values;
  for (const Parallel::Level& level : parallel.levels) {
    for (const Stmt& stmt : level.before) {
      if (const auto* let = stmt.as<Let>(); let != nullptr && let->value->size < 64)
        values[let->symbol] = substitute(let->value, values);
    }
    if (!facts_.knows(bounds.simplified(substitute(level.range.hi - level.range.lo, values))))
      walked_ = variables_.size();
    variables_.push_back(level.range.name());
  }
  uses_matrix_units_ =
      std::any_of(survey_.dots.begin(), survey_.dots.end(), [](const DotUse& dot) { return dot.on_matrix_units; });
  schedule_.warps = 256 / target.lanes;
  is_bound_by_decoding_ = survey_.converts_operands && survey_.dots.size() == 1 &&
                          std::any_of(survey_.axes.begin(), survey_.axes.end(), [&](const AxisUse& use) {
                            return use.is_free && !is_likely_longer(use, 2 * kMatrixSide);
                          });
  schedule_.specialize = uses_matrix_units_ && target.tma;
  schedule_.stages = survey_.dots.empty()                              ? 1
                     : schedule_.specialize                            ? 4
                     : target.async_copies && survey_.dots.size() == 1 ? 3
                                                                       : 2;
  for (const AxisUse& use : survey_.axes) set_tile(use, std::max<int64_t>(use.given_tile, 1));
  pin_all(knobs, parallel);
  if (split && split->in_cluster) {
    schedule_.cluster_axis = split->all_parts;
    schedule_.cluster_rank = split->part;
    const int64_t blocks = *integer_value(split->parts);
    schedule_.axes[split->all_parts] = {blocks, static_cast<int>(blocks), true};
    schedule_.scattered = split->scattered;
    // A producer never comes to the cluster's barriers, so it must have ended by then.
    schedule_.specialize &= split->scattered != nullptr;
    schedule_.persistent = false;
  } else if (!is_pinned("persistent")) {
    schedule_.persistent = schedule_.specialize && !is_bound_by_decoding_;
  }
  // What the author's own loops load is fetched a trip early.
  each_stmt(parallel.body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (loop != nullptr && survey_.dots.empty() && !is_pinned(loop->range.name() + ".stages"))
      schedule_.loops[loop->range.name()].stages = 2;
  });
  hold_axes(parallel);
  swept_ = axis_to_sweep();
  work_ = std::make_shared<Workload>(workload(parallel));
  size_dots(parallel);
  choose_warps();
  size_for_reuse();
  grow(parallel);
  thin_out_warps(parallel);
  split_to_fill_the_card(parallel);
  // Runs that differ in one of a product's sides share the other operand.
  const auto is_side = [&](const Parallel::Level& level) {
    return level.range.axis && survey_.use_of(level.range.axis).is_free;
  };
  if (!is_pinned("group") && parallel.levels.size() >= 2 &&
      std::all_of(parallel.levels.end() - 2, parallel.levels.end(), is_side)) {
    schedule_.group = 16;
  }
  if (!is_pinned("order") && !survey_.dots.empty()) walk_sharers_together(parallel);
  size_stream(parallel, lists_all);
  // The order matters only to what overflows the cache, and costs every run some divisions.
  if (is_transpose() && !repacks() && !is_pinned("order") && !is_pinned("group") && is_likely_larger(kCachedElements))
    walk_along_stores();
  for (const AxisUse& use : survey_.axes) {
    if (wanted_split_ && use.obstacle) wanted_split_->held.push_back(use.axis);
    of(use).ends_whole = gains_from_ending_whole(use) && may_repeat_elements(parallel, use.axis, facts_);
    of(use).may_start_early = use.kind == AxisUse::Kind::whole && survey_.dots.empty() && of(use).tile >= 256;
  }
}

BlockSchedule Planner::schedule() const {
  BlockSchedule whole = schedule_;
  // Blocks that start early land on cores in the order that those fall free, and persistent neighbours then share less.
  const auto loses_little = [&] {
    const Estimate expected = estimate();
    const auto is_unshared = [&](const MemoryTask& move) { return readers_of(move) == 1; };
    return expected.seconds < kBriefSeconds ||
           (expected.bound == Estimate::Bound::memory && std::ranges::any_of(work_->moves, is_unshared));
  };
  whole.starts_early = outcome_ && target_.starts_early && (!whole.persistent || loses_little());
  if (whole.specialize) spare_the_cache(whole);
  for (const AxisUse& use : survey_.axes) {
    // With more runs than this, few hang over the end, and their boxes are not worth shortening.
    AxisSchedule& axis = whole.axes.at(use.axis);
    axis.ignores_overhang = use.may_ignore_overhang() && facts_.peek(use.length) <= kFewRuns * axis.tile;
  }
  return whole;
}

bool Planner::wants_flattening() const {
  if (is_pinned("flatten")) return may_flatten_ && survey_.dots.empty();
  return survey_.dots.empty() && schedule_.order.empty() && !is_pinned("group") &&
         std::none_of(survey_.axes.begin(), survey_.axes.end(),
                      [&](const AxisUse& use) { return is_pinned(use.axis->name + ".tile"); });
}

/// Memory is contiguous along two of the block's variables, and both need long stretches.
bool Planner::is_transpose() const {
  const auto is_contiguous = [](const AxisUse& use) {
    return use.kind == AxisUse::Kind::parallel && use.contiguous_bytes != 0;
  };
  return survey_.dots.empty() && std::count_if(survey_.axes.begin(), survey_.axes.end(), is_contiguous) >= 2;
}

/// Whether a transpose shifts its stores, for which each thread needs a square as wide as a vector.
bool Planner::takes_squares() {
  bool shifts = false;
  for (const AxisUse& use : survey_.axes) shifts |= use.is_shifted() && splits_sectors(use);
  return shifts && survey_.loads == 1 &&
         std::ranges::all_of(survey_.axes, [&](const AxisUse& use) { return is_likely_longer(use, 128); });
}

/// An encoded tensor's blocks lie far apart, so runs need long sides.
bool Planner::repacks() const {
  return is_transpose() && std::ranges::any_of(survey_.axes, [](const AxisUse& use) { return use.least_tile > 1; });
}

/// Memory takes stores best in its own order, above all those that share a sector. Loads that share one must still meet
/// in the cache.
void Planner::walk_along_stores() {
  for (const bool stores : {true, false}) {
    for (const AxisUse& use : survey_.axes) {
      if (use.kind == AxisUse::Kind::parallel && use.contiguous_bytes != 0 && use.is_stored_along == stores)
        schedule_.order.push_back(use.axis->name);
    }
  }
  schedule_.group = 128;
}

/// Whether neighbouring runs of a transpose each store a part of the sector between them.
bool Planner::splits_sectors(const AxisUse& use) {
  return use.is_stored_along && use.least_tile == 1 && is_transpose() &&
         facts_.likely(less(integer(0), use.length % (32 / use.contiguous_bytes)));
}

/// Only operands that TMA brings trip after trip matter, and runs must still start on 16 bytes.
bool Planner::gains_from_ending_whole(const AxisUse& use) {
  const auto streams_along_it = [&](const Symbol& operand) {
    return contains(operand->axes, use.axis) &&
           std::any_of(operand->axes.begin(), operand->axes.end(),
                       [&](const Axis& axis) {
                         const AxisUse& other = survey_.use_of(axis);
                         return other.kind != AxisUse::Kind::parallel && !of(other).held;
                       }) &&
           std::count(survey_.loaded.begin(), survey_.loaded.end(), operand) != 0;
  };
  const int vector = use.contiguous_bytes == 0 ? 1 : 16 / use.contiguous_bytes;
  // Quotients are cheap only in runs that start on multiples.
  return schedule_.specialize && use.kind == AxisUse::Kind::parallel && !use.is_divided && of(use).tile % vector == 0 &&
         std::any_of(survey_.operands.begin(), survey_.operands.end(), streams_along_it) &&
         bounds_.multiple_of(Linear(use.length), vector);
}

bool Planner::only_merges() const {
  return made_by_ && std::ranges::count(survey_.axes, made_by_->axis, &AxisUse::axis) == 0;
}

bool Planner::is_adjustable(const AxisUse& use) {
  return use.given_tile == 0 && !of(use).held && !is_pinned(use.axis->name + ".tile");
}

bool Planner::is_likely_longer(const AxisUse& use, int64_t length) {
  if (facts_.knows(use.length)) return facts_.likely(less(integer(length), use.length));
  return static_bound(use).value_or(kLongestTile) > length;
}

bool Planner::is_likely_larger(double elements) {
  Expr all = cast(Scalar::f64, work_->scalar_runs);
  for (const Workload::Extent& extent : work_->extents) all = all * cast(Scalar::f64, extent.length);
  return facts_.likely(less(real(elements, Scalar::f64), all));
}

/// A length that only the device knows counts as a few runs.
bool Planner::fills_the_card(int64_t blocks_per_core, const Expr& parts) {
  Expr runs = cast(Scalar::f64, parts);
  const auto times = [&](const Expr& length, int64_t tile) {
    runs = runs * (facts_.knows(length) ? cast(Scalar::f64, cdiv(length, integer(tile))) : real(4, Scalar::f64));
  };
  for (const Expr& length : survey_.scalar_runs) times(length, 1);
  for (const AxisUse& use : survey_.axes) {
    if (use.kind == AxisUse::Kind::parallel) times(use.length, of(use).tile);
  }
  return facts_.likely(at_most(real(0.7 * static_cast<double>(blocks_per_core * target_.cores), Scalar::f64), runs));
}

int Planner::size_for(const AxisUse& use, int64_t tile, bool is_held) const {
  const bool suits_matrices = use.is_in_dot() && tile > 1;
  const bool is_scattered = made_by_ && use.axis == made_by_->scattered;
  const int64_t step = std::max<int64_t>(kMatrixSide, use.instruction_depth);
  const bool may_be_uneven =
      !use.is_scanned && !use.is_sorted && !is_scattered &&
      (suits_matrices ? tile % step == 0
                      : (is_held || use.is_misaligned) && tile % 8 == 0 && tile / (tile & -tile) < 8);
  return static_cast<int>(may_be_uneven ? tile
                                        : std::max(round_up_to_power(tile), suits_matrices || is_scattered ? step : 1));
}

void Planner::set_tile(const AxisUse& use, int64_t tile) {
  if (tile > kLongestTile) {
    throw Error(use.axis->where, "runs of {} elements along '{}' do not fit on chip", tile, use.axis->name)
        .help("use a shorter tile, or a whole axis, which the compiler may loop over");
  }
  of(use).tile = tile;
  of(use).size = size_for(use, tile, of(use).held);
}

int64_t Planner::tile_elements(const Axes& axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count = std::min(count * schedule_.axes[axis].size, int64_t{1} << 40);
  return count;
}

void Planner::choose_warps() {
  if (is_pinned("warps") || !survey_.dots.empty()) return;
  int64_t largest = 1;
  for (const Axes& shape : survey_.shapes) largest = std::max(largest, tile_elements(shape));
  // A held axis gives each thread a few vectors; only its powers of two can be shared out.
  const int64_t vector = 16 / survey_.narrowest_bytes;
  const bool is_fixed = std::ranges::none_of(survey_.axes, [&](const AxisUse& use) { return is_adjustable(use); });
  // What a loop carries leaves a core room for only one large block, which would idle at every reduction.
  const int64_t least = is_fixed && !schedule_.loops.empty() ? 128 : 256;
  int64_t threads = std::clamp<int64_t>(round_up_to_power(largest) / kMostElementsPerThread, least, 1024);
  if (largest > 1024 || is_fixed) threads = std::clamp<int64_t>((largest & -largest) / vector, target_.lanes, threads);
  // Blocks that wait for each other's phases do better as many small ones.
  for (const AxisUse& use : survey_.axes) {
    const int64_t kept_bytes = of(use).kept * least_breadth() * survey_.narrowest_bytes;
    const int64_t fewest = least_breadth() > 1 ? 256 : target_.lanes;
    if (kept_bytes != 0)
      threads = std::clamp<int64_t>(round_up_to_power(kept_bytes / kKeptBytesPerThread), fewest,
                                    survey_.loads > 1 ? 512 : 256);
    if (use.is_scanned && !of(use).held) threads = 256;
  }
  if (largest <= 1024 && largest != (largest & -largest)) threads = 128;
  if (takes_squares()) threads = 4 * int64_t{target_.lanes};
  if (repacks() && target_.shared_bytes > 128 << 10 && fills_the_card(1 << 16)) threads = 512;
  if (survey_.axes.empty()) threads = target_.lanes;
  schedule_.warps = static_cast<int>(threads) / target_.lanes;
}

/// A short, misaligned row is one run, with little to spare.
void Planner::fit_short_rows() {
  for (const AxisUse& use : survey_.axes) {
    const int64_t longest = use.kind == AxisUse::Kind::whole ? 256 : 128;
    if (!use.is_misaligned || use.kind == AxisUse::Kind::serial || !is_adjustable(use) || of(use).tile > 1 ||
        survey_.axes.size() == 1 || is_likely_longer(use, longest))
      continue;
    set_tile(use, least_size(use, longest, 4, [&](int64_t size) { return !is_likely_longer(use, size); }));
    settled_.push_back(use.axis);
  }
}

/// Doubles the axes that no dot has sized, contiguous ones first, until each thread has enough loads in flight.
void Planner::grow(const Parallel& parallel) {
  const int64_t threads = int64_t{schedule_.warps} * target_.lanes;
  // Sweeps over what is on chip need few loads in flight, and short tiles waste less at their ends.
  const bool is_kept = std::any_of(survey_.axes.begin(), survey_.axes.end(), [&](const AxisUse& use) {
    return of(use).kept != 0 && (survey_.loads == 1 || use.is_shifted() || least_breadth() > 1);
  });
  const bool is_ragged =
      std::any_of(survey_.axes.begin(), survey_.axes.end(), [&](const AxisUse& use) { return splits_sectors(use); });
  // With no loop or reduction to share out, further vectors for a thread only make the last wave longer.
  const bool only_maps = survey_.loops.empty() && std::ranges::none_of(survey_.axes, [](const AxisUse& use) {
                           return use.is_misaligned || use.least_tile > 1;
                         });
  const int64_t budget = is_transpose() ? threads * std::min((is_ragged && !takes_squares() ? 2
                                                              : repacks() && threads > 256  ? 8
                                                                                            : 4) *
                                                                 kBytesPerThread / survey_.narrowest_bytes,
                                                             64)
                                        : threads * std::min(kBytesPerThread / survey_.narrowest_bytes, 16) /
                                              (is_kept || only_maps || survey_.loads > 4 ? 2 : 1);
  // Where a split can fill the card, runs need not be cut thin to do it.
  const bool can_split = std::any_of(survey_.axes.begin(), survey_.axes.end(), [&](const AxisUse& use) {
    return may_split(use, parallel) && is_likely_longer(use, 512);
  });
  const int64_t least_bytes = can_split ? 512 : 64;
  std::vector<const Axes*> all_shapes;
  std::unordered_map<Axis, std::vector<const Axes*>> shapes_with;
  for (const Axes& shape : survey_.shapes) {
    all_shapes.push_back(&shape);
    for (const Axis& axis : shape) shapes_with[axis].push_back(&shape);
  }
  const auto doubles = [&](const AxisUse& use) {
    const int64_t tile = of(use).tile;
    // A launch that only merges parts is brief, and not worth a variant for each number of rows.
    if (only_merges() && use.kind == AxisUse::Kind::parallel && use.contiguous_bytes == 0) return false;
    if (use.is_in_dot() || use.is_beside || contains(settled_, use.axis) || !is_adjustable(use) ||
        !is_likely_longer(use, tile))
      return false;
    // Shifts and arithmetic cost as much for elements past the end as for those before it.
    if ((use.is_misaligned || (only_maps && !is_flattened_)) && use.kind == AxisUse::Kind::parallel &&
        survey_.axes.size() > 1 && tile * use.contiguous_bytes >= 128 && !is_transpose() &&
        facts_.likely(less(cdiv(use.length, integer(tile)) * 8, cdiv(use.length, integer(2 * tile)) * 15)))
      return false;
    std::unordered_map<Axis, AxisSchedule> before{{use.axis, of(use)}};
    for (const Axis& follower : followers_) before.emplace(follower, schedule_.axes[follower]);
    std::vector<std::pair<const Axes*, int64_t>> sizes;
    const bool heeds_all = use.kind == AxisUse::Kind::parallel || !followers_.empty();
    for (const Axes* shape : heeds_all ? all_shapes : shapes_with[use.axis])
      sizes.emplace_back(shape, tile_elements(*shape));
    set_tile(use, 2 * tile);
    resize_held();
    bool is_good = true;
    int64_t largest = 0;
    for (const auto& [shape, earlier] : sizes) {
      const int64_t size = tile_elements(*shape);
      // Only powers of two can be shared out, and each thread should get whole vectors.
      is_good &= size == earlier || size <= budget ||
                 (survey_.dots.empty() && (size & -size) * survey_.narrowest_bytes <= threads * 16);
      largest = std::max(largest, size);
    }
    const bool has_loop = std::any_of(survey_.axes.begin(), survey_.axes.end(), [&](const AxisUse& other) {
      return other.kind != AxisUse::Kind::parallel && !of(other).held;
    });
    const bool is_too_small = (use.contiguous_bytes != 0 && tile * use.contiguous_bytes < least_bytes) ||
                              tile < use.least_tile || (!has_loop && largest <= threads);
    is_good =
        is_good && (use.kind != AxisUse::Kind::parallel || is_too_small ||
                    (only_merges() ? largest <= 4 * threads : fills_the_card(made_by_ && use.is_shifted() ? 12 : 3)));
    for (const auto& [axis, earlier] : before) {
      if (!is_good) schedule_.axes[axis] = earlier;
    }
    return is_good;
  };
  fit_short_rows();
  for (const AxisUse& use : survey_.axes) {
    const int64_t least = only_merges() && use.kind == AxisUse::Kind::whole ? threads : use.least_tile;
    while (of(use).tile < least && doubles(use)) {
    }
  }
  std::vector<const AxisUse*> contiguous;
  for (auto use = survey_.axes.rbegin(); use != survey_.axes.rend(); ++use) {
    if (use->contiguous_bytes != 0) contiguous.push_back(&*use);
  }
  std::set<std::pair<int64_t, size_t>> shortest_first;
  const auto queue = [&](size_t i) {
    const AxisUse& use = *contiguous[i];
    shortest_first.emplace(splits_sectors(use) ? of(use).tile * use.contiguous_bytes / 16 : of(use).tile, i);
  };
  for (size_t i = 0; i < contiguous.size(); ++i) queue(i);
  while (!shortest_first.empty()) {
    const size_t i = shortest_first.extract(shortest_first.begin()).value().second;
    if (doubles(*contiguous[i])) queue(i);
  }
  for (auto use = survey_.axes.rbegin(); use != survey_.axes.rend(); ++use) {
    while (doubles(*use)) {
    }
  }
}

/// Of equals, a loop's axis goes first, and then the later one. Many equals go at once, since each step is a run of the
/// passes.
bool Planner::halve_largest(int64_t floor) {
  constexpr size_t kMostSingly = 4;
  std::vector<const AxisUse*> largest;
  const auto rank = [&](const AxisUse& use) { return std::pair{of(use).tile, use.kind != AxisUse::Kind::parallel}; };
  // A dot's axis is padded to an instruction's side, so below that only a tile of 1 saves anything.
  const auto halved = [&](const AxisUse& use) {
    const int64_t half = round_up_to_power(of(use).tile) / 2;
    return size_for(use, half, false) < of(use).size ? half : 1;
  };
  for (const AxisUse& use : survey_.axes) {
    if (!is_adjustable(use) || of(use).tile <= 1 || (use.is_in_dot() && halved(use) < floor)) continue;
    if (!largest.empty() && rank(use) > rank(*largest[0])) largest.clear();
    if (largest.empty() || rank(use) == rank(*largest[0])) largest.push_back(&use);
  }
  if (largest.empty()) return false;
  if (largest.size() <= kMostSingly) largest = {largest.back()};
  for (const AxisUse* use : largest) set_tile(*use, halved(*use));
  resize_held();
  return true;
}

bool Planner::shrink(Lack lack, int64_t excess) {
  const auto fewer_stages = [&](int least) {
    if (lack != Lack::shared_memory || schedule_.stages <= least) return false;
    const int64_t each = needs_of(*work_, tiling(), target_).stage_bytes;
    const int64_t fewer = each == 0 ? 1 : (excess + each - 1) / each;
    schedule_.stages = static_cast<int>(std::max<int64_t>(schedule_.stages - fewer, least));
    return true;
  };
  for (const AxisUse& use : survey_.axes) {
    if (lack != Lack::shared_memory || of(use).kept == 0 || is_pinned(use.axis->name + ".place")) continue;
    of(use).kept = 0;
    return true;
  }
  const auto stores_directly = [&] {
    const size_t before = schedule_.copies.size();
    if (lack != Lack::shared_memory || !schedule_.specialize ||
        excess > needs_of(*work_, tiling(), target_).staging_bytes * std::ssize(survey_.written))
      return false;
    for (const std::string& tensor : survey_.written) schedule_.copies.emplace(tensor, Via::direct);
    return schedule_.copies.size() > before;
  };
  const bool keeps_operands =
      !is_pinned("keep") && std::ranges::any_of(work_->products, &ProductTask::has_lasting_rows);
  if (lack == Lack::registers && keeps_operands && std::exchange(schedule_.keeps_operands, false)) return true;
  // Where the author has fixed more sums than fit, a shorter depth would only slow what spills anyway.
  if (const Needs needs = needs_of(*work_, tiling(), target_);
      lack == Lack::registers && needs.registers > needs.register_budget && is_pinned("warps") &&
      !survey_.dots.empty() && std::ranges::none_of(survey_.axes, [&](const AxisUse& use) {
        return (use.is_free || use.is_beside) && is_adjustable(use);
      })) {
    return false;
  }
  if (fewer_stages(2) || stores_directly() || take_smaller_tiling(lack, excess) || halve_largest(4 * kMatrixSide))
    return true;
  if (halve_largest(kMatrixSide) || fewer_stages(1)) return true;
  // More warps cost less than tiles too small for the matrix units.
  if (lack == Lack::registers && uses_matrix_units_ && !is_pinned("warps") && schedule_.warps * target_.lanes < 256) {
    schedule_.warps *= 2;
    return true;
  }
  // So does a spill, where the author has chosen the tiles.
  const auto is_pinned_side = [&](const AxisUse& use) { return use.is_free && is_pinned(use.axis->name + ".tile"); };
  if (lack == Lack::registers && uses_matrix_units_ && excess < target_.registers_per_thread &&
      std::ranges::any_of(survey_.axes, is_pinned_side)) {
    return false;
  }
  for (const AxisUse& use : survey_.axes) {
    if (!of(use).held || use.obstacle || is_pinned(use.axis->name + ".place") || of(use).size <= kMatrixSide) continue;
    of(use).held = false;
    std::erase(followers_, use.axis);
    set_tile(use, round_up_to_power(of(use).tile) / 2);
    return true;
  }
  return halve_largest(1);
}

bool Planner::accepts(const Launch& launch) {
  const auto refusal = [&](const std::string& need) {
    std::vector<std::string> tiles;
    for (const AxisUse& use : survey_.axes) tiles.push_back(text("{} = {}", use.axis->name, of(use).tile));
    return Error(where_, "this block needs {}", need)
        .note({}, "with {} warps, and on chip at once: {}", schedule_.warps, join(tiles))
        .help("use smaller tiles, 'temp's or bounds, or fewer stages");
  };
  // What suited a split's first launch may be too much for a later one.
  const auto drops_inherited = [&] {
    return std::erase_if(pinned_, [&](const std::string& knob) { return inherited_.contains(knob); }) != 0;
  };
  const Outcome& outcome = outcome_.emplace(launch, schedule_, made_by_.has_value());
  // A producer that went on to a further run would keep its cluster waiting.
  if (schedule_.cluster_axis && outcome.deals_runs && std::exchange(schedule_.specialize, false)) return false;
  if (is_pinned("specialize") && !outcome.has_producers && std::exchange(schedule_.specialize, false)) return false;
  if (launch.shared_bytes > target_.shared_bytes) {
    if (shrink(Lack::shared_memory, launch.shared_bytes - target_.shared_bytes) || drops_inherited()) return false;
    const Error error = refusal(
        text("{} bytes of shared memory, and {} has {}", launch.shared_bytes, target_.name, target_.shared_bytes));
    const int64_t each = needs_of(*work_, tiling(), target_).stage_bytes;
    const int64_t fitting =
        each == 0 ? 0 : tiling().stages - (launch.shared_bytes - target_.shared_bytes + each - 1) / each;
    throw fitting < 1 ? error : error.help("with these tiles there is room for {} stages", fitting);
  }
  if (launch.registers + kSpareRegisters <= register_budget(launch, target_)) return true;
  // Overlap goes first, and is tried again with whatever is cut next.
  if (!is_pinned("overlap") && std::exchange(schedule_.overlaps, false) && uses_matrix_units_ && target_.tma)
    return false;
  if (shrink(Lack::registers, launch.registers + kSpareRegisters - register_budget(launch, target_))) {
    schedule_.overlaps |= !is_pinned("overlap");
    return false;
  }
  // What the author has fixed may spill, slowly but rightly, within reason.
  if (launch.registers <= kMostSpilledRegisters) return true;
  if (drops_inherited()) return false;
  throw refusal(text("about {} registers a thread, and {} has {}", launch.registers, target_.name,
                     register_budget(launch, target_)));
}

}  // namespace tilec
