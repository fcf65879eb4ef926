// Sizes a block that has dots: lists the tilings that the target suits, and takes the one that the cost model prefers.
//
// Whatever may change a result's bits is chosen from rounded lengths, so that it is the same for a whole class of
// arguments. What cannot is then fitted to the very lengths, and to how their runs fill the card's last wave.
#include <algorithm>
#include <bit>
#include <cmath>

#include "passes/passes.h"
#include "schedule/planner.h"
#include "target/matrix.h"

namespace tilec {
namespace {

constexpr int kUsualSide = 128, kLongestSide = 256;
constexpr double kAsGood = 1.03;        // times the best time
constexpr size_t kMostTilings = 4096;   // before they are judged
constexpr int kDecodedDepth = 512;      // whose decoding hides the waits of a trip
constexpr int kMostDecodingBlocks = 4;  // on a core
constexpr int kSplitDepth = 512;        // the least that is worth sharing
constexpr int kGreatDepth = 4096;       // beside which even large tiles' sums are quick to trade
constexpr int kFewSumsPerCore = 7936;   // with more than these, tiles alone can fill the card
constexpr double kManyWaves = 12;       // after which the last one hardly matters
constexpr int kStepsPerDoubling = 2;    // of a rounded length
constexpr int64_t kAlikeWithin = 4;     // times a length, a fitted tiling is good enough for one launch

}  // namespace

Workload Planner::workload(const Parallel& parallel) {
  Axes held;
  for (const AxisUse& use : survey_.axes) {
    if (of(use).held && !(swept_ && &use == &survey_.axes[*swept_])) held = unite(held, {use.axis});
  }
  return {parallel, survey_, held, target_, facts_};
}

Tiling Planner::tiling() const {
  Tiling tiling{{}, schedule_.warps, schedule_.stages, schedule_.specialize, schedule_.persistent, schedule_.pairs};
  for (const AxisUse& use : survey_.axes) {
    const AxisSchedule& axis = schedule_.axes.at(use.axis);
    tiling.sizes.push_back(axis.size);
    tiling.kept_bytes += axis.kept * survey_.narrowest_bytes;
    const auto loop = schedule_.loops.find(use.axis->name);
    if (loop != schedule_.loops.end() && loop->second.stages != 0) tiling.stages = loop->second.stages;
  }
  tiling.in_cluster = schedule_.cluster_axis != nullptr;
  if (tiling.in_cluster) {
    tiling.parts = schedule_.axes.at(schedule_.cluster_axis).size;
    tiling.across_cluster =
        std::ranges::find(survey_.axes, schedule_.cluster_axis, &AxisUse::axis) - survey_.axes.begin();
  }
  if (tiling.swept = swept_; swept_) {
    const AxisSchedule& axis = schedule_.axes.at(survey_.axes[*swept_].axis);
    tiling.way = axis.held ? Way::held : axis.kept != 0 ? Way::kept : Way::looped;
    tiling.bound = axis.held ? axis.tile : axis.kept;
  }
  return tiling;
}

Lengths Planner::exact_lengths() const {
  return work_->lengths([&](const Expr& length, int64_t) { return std::max<int64_t>(facts_.peek(length), 1); });
}

/// The first axis mostly counts tokens, and changes from call to call, while the others are a layer's own and can go in
/// short steps at no cost in variants. Attention's keys change too.
Lengths Planner::rounded_lengths() {
  return work_->lengths([&](const Expr& length, int64_t floor) {
    const bool is_first = work_->extents.empty() || same(length, work_->extents[0].length);
    const bool may_change = is_first || (!is_exact_ && !survey_.dots.empty());
    // A plain product only needs to know whether to split, which turns on its rows mostly where they outgrow one tile.
    const int64_t value = facts_.peek(length);
    const bool is_coarse = is_exact_ && (value <= kUsualSide || value > kLongestSide);
    return facts_.rounded(length, floor, !may_change ? 2 * kStepsPerDoubling : is_coarse ? 1 : kStepsPerDoubling);
  });
}

Estimate Planner::estimate() const {
  Tiling built = tiling();
  if (outcome_ && !outcome_->has_producers) built.specialize = false;
  if (outcome_ && !outcome_->has_rings) built.stages = std::min(built.stages, 2);
  return tilec::estimate(*work_, exact_lengths(), built, target_);
}

/// Whether every tiling of asynchronous products gives the same bits. Each sum then goes in order along its depth,
/// which must be the innermost of its loops.
bool Planner::is_exact_in_any_tiles(const Parallel& parallel) {
  const Symbols read = Effects(Stmt(parallel)).read;
  bool is_exact = schedule_.specialize && std::ranges::all_of(work_->products, [](const ProductTask& product) {
                    return product.instruction != nullptr && product.instruction->is_asynchronous();
                  });
  for (const AxisUse& use : survey_.axes) {
    is_exact &= !is_adjustable(use) || (use.kind != AxisUse::Kind::serial && !read.contains(use.axis->start) &&
                                        !read.contains(use.axis->stop));
  }
  each_stmt(parallel.body, [&](const Stmt& stmt) {
    const bool is_dot = stmt.as<Let>() && stmt.as<Let>()->value->op == Op::dot;
    const Axes combined = combined_axes(stmt);
    is_exact &= combined.empty() || combined == Axes{schedule_.cluster_axis} ||
                (is_dot && survey_.use_of(combined.back()).is_depth &&
                 std::ranges::none_of(combined, [&](const Axis& axis) { return survey_.use_of(axis).is_free; }));
  });
  return is_exact;
}

/// Between two chained synchronous products, three steps of depth often fit the registers where four would spill.
bool Planner::takes_three_steps(const AxisUse& use) const {
  return !target_.tma && target_.matrix_loads && use.is_free && use.is_depth && !use.is_divided &&
         use.kind == AxisUse::Kind::serial && use.instruction_depth == kMatrixSide && followers_.empty();
}

/// The longest tile that divides the depth. A ragged last trip would need masks, and registers for them, all through
/// its decoding.
int Planner::decoded_depth(const AxisUse& use) {
  int depth = schedule_.specialize ? kDecodedDepth : kSplitGrain;
  if (made_by_ && use.axis == made_by_->axis) return std::clamp<int>(made_by_->grain, kSplitGrain, depth);
  while (depth > kSplitGrain && !facts_.likely(equals(use.length % depth, integer(0)))) depth /= 2;
  return depth;
}

std::vector<int> Planner::tile_options(const AxisUse& use, double length, bool is_exact) {
  if (!use.is_in_dot() || !is_adjustable(use)) return {of(use).size};
  const bool is_asynchronous = std::ranges::any_of(work_->products, [](const ProductTask& product) {
    return product.instruction != nullptr && product.instruction->is_asynchronous();
  });
  const int line = uses_matrix_units_ ? 128 / use.operand_bytes : 32;
  const bool truncates = std::ranges::any_of(work_->products, [](const ProductTask& product) {
    return product.instruction != nullptr && product.instruction->truncates_sums;
  });
  const bool is_even =
      !is_asynchronous || (use.is_divided && !truncates) || (made_by_ && use.axis == made_by_->scattered);
  // Promoted sums have no room for the next power of two, and their scales are mostly shared by 64 or more. A side that
  // is no multiple of that makes the instruction's columns, and each thread would load a quarter of its scales.
  const bool is_scaled = truncates && std::ranges::any_of(work_->moves, [&](const MemoryTask& move) {
                           return !move.is_operand && !move.loops.empty() && has(move.axes, &use - survey_.axes.data());
                         });
  const int step = std::max<int>(use.is_divided || is_scaled ? 64
                                 : is_exact                  ? kMatrixSide
                                                             : 2 * kMatrixSide,
                                 use.instruction_depth);
  const int longest = is_bound_by_decoding_    ? (use.is_free ? 64 : decoded_depth(use))
                      : use.is_free            ? (uses_matrix_units_ && !use.is_depth ? kLongestSide : kUsualSide)
                      : is_exact && !truncates ? (made_by_ ? 2 : 4) * line
                                               : line;
  std::vector<int> options;
  for (int tile = std::max<int>(kMatrixSide, use.instruction_depth);;
       tile += is_even || !use.is_free ? tile : std::min(tile, step)) {
    const bool is_last = tile >= longest || tile >= length;
    const int shortest = is_bound_by_decoding_ ? 128 : use.is_free ? 0 : is_asynchronous ? line : line / 2;
    if (is_last || tile >= shortest) options.push_back(tile);
    if (!is_last && takes_three_steps(use) && tile == 2 * kMatrixSide) options.push_back(3 * kMatrixSide);
    // A short side may still be padded to make an instruction's rows.
    if (is_last && use.is_free && is_asynchronous && !is_bound_by_decoding_ && tile % 64 != 0)
      options.push_back((tile + 63) / 64 * 64);
    if (is_last) return options;
  }
}

/// Blocks on their own, and in pairs that share their loads, as tilings that say only that.
std::vector<Tiling> Planner::pairing_options() const {
  std::vector<Tiling> options{tiling()};
  if (!is_exact_ || schedule_.pairs || !schedule_.persistent || walked_ != 0 || is_bound_by_decoding_ ||
      target_.max_cluster < 2 || !facts_.may_rely_on_sizes())
    return options;
  options.push_back(options[0]);
  options[0].pairs = false, options[1].pairs = true;
  return options;
}

/// Likewise, each way of sharing a reduction between blocks.
std::vector<Tiling> Planner::split_options(const Parallel& parallel) {
  std::vector<Tiling> options;
  if (is_bound_by_decoding_ && !schedule_.specialize) return options;
  Expr sums = cast(Scalar::f64, work_->scalar_runs);
  for (const Workload::Extent& extent : work_->extents) {
    if (extent.is_parallel) sums = sums * cast(Scalar::f64, extent.length);
  }
  for (size_t number = 0; number < survey_.axes.size(); ++number) {
    const AxisUse& use = survey_.axes[number];
    // A part's sums go to scratch whole, along any side that a run loops over too.
    Expr own = sums;
    for (const ProductTask& product : work_->products) {
      for (const size_t side : {product.rows, product.columns}) {
        if (product.depth == number && has(product.loops, side))
          own = own * cast(Scalar::f64, work_->extents[side].length);
      }
    }
    const auto has_few = [&](int each) { return facts_.likely(at_most(own, real(each * target_.cores, Scalar::f64))); };
    if (!use.is_in_dot() || !may_split(use, parallel) || !is_likely_longer(use, kSplitDepth) ||
        !has_few(is_likely_longer(use, kGreatDepth) ? 2 * kFewSumsPerCore : kFewSumsPerCore)) {
      continue;
    }
    const bool may_cluster = schedule_.specialize && use.is_depth && axis_to_scatter(use, parallel);
    for (int parts = 2; parts <= 2 * target_.cores; parts *= 2) {
      for (const bool in_cluster : {true, false}) {
        if (in_cluster && (!may_cluster || parts > target_.max_cluster)) continue;
        Tiling& option = options.emplace_back(tiling());
        option.split = number, option.parts = parts, option.in_cluster = in_cluster;
        option.persistent &= !in_cluster;
      }
    }
  }
  return options;
}

/// Gives a tiling as many stages as fit, and returns how many times over the budgets it is.
double Planner::fit_stages(Tiling& tiling, const Needs& needs, double runs) const {
  const bool is_pinned = std::ranges::any_of(schedule_.loops, [](const auto& loop) { return loop.second.stages != 0; });
  if (!is_pinned && needs.stage_bytes != 0) {
    int most = !tiling.specialize ? tiling.stages : survey_.dots.size() > 1 && !is_exact_ ? 4 : 12;
    int64_t share = target_.shared_bytes - needs.staging_bytes;
    if (is_bound_by_decoding_) {
      // One block's decoding runs under another's products, and each has a little more than its rings. They need few
      // stages, but a core with room for more than its share of busy blocks would take more.
      const int64_t blocks = std::llround(std::ceil(runs / target_.cores));
      share = target_.shared_bytes / std::clamp<int64_t>(blocks, 2, kMostDecodingBlocks) - 4096;
      if (blocks == 1 || tiling.sizes[work_->products[0].depth] <= kSplitGrain) most = std::min(most, 3);
    }
    const int64_t room = (share - needs.fixed_bytes) / needs.stage_bytes;
    tiling.stages = static_cast<int>(std::clamp<int64_t>(room, std::min(most, 2), most));
  }
  return std::max(static_cast<double>(needs.shared_bytes(tiling.stages)) / target_.shared_bytes,
                  static_cast<double>(needs.registers) / needs.register_budget);
}

std::vector<Planner::Candidate> Planner::ranking(const Lengths& lengths, const std::vector<Tiling>& splits) {
  std::vector<std::vector<int>> options;
  size_t count = 1;
  for (size_t number = 0; number < survey_.axes.size(); ++number) {
    const double length = lengths.axes[number] * (work_->extents[number].varies ? 2 : 1);
    options.push_back(tile_options(survey_.axes[number], length, is_exact_));
    if (count * options.back().size() > kMostTilings) options.back().resize(1);
    count *= options.back().size();
  }
  std::vector<int> warps{128 / target_.lanes, 256 / target_.lanes};
  if (schedule_.specialize && !is_exact_) warps.push_back(16);
  if (is_pinned("warps") || !uses_matrix_units_) warps = {schedule_.warps};
  if (is_bound_by_decoding_ && !is_pinned("warps")) warps.pop_back();

  // Padding a few rows out to an asynchronous product's may cost more than that saves.
  const bool wants_asynchronous =
      is_exact_ || (schedule_.specialize && std::ranges::all_of(work_->products, [&](const ProductTask& product) {
                      return lengths.axes[product.rows] > 2 * kMatrixSide || work_->extents[product.rows].grows_with;
                    }));
  const size_t first_side = std::ranges::find_if(survey_.axes, &AxisUse::is_free) - survey_.axes.begin();
  // Each doubling of the depth past a line must leave one more stage, or the ring is too often empty.
  const auto is_too_deep = [&](const Tiling& tiling) {
    const size_t depth = work_->products[0].depth;
    const auto lines = static_cast<unsigned>(tiling.sizes[depth] * survey_.axes[depth].operand_bytes / kLineBytes);
    return is_exact_ && !survey_.converts_operands && lines > 1 && options[depth].size() > 1 &&
           std::cmp_less_equal(tiling.stages, std::bit_width(lines));
  };
  std::vector<Candidate> ranked;
  Tiling tiling = splits[0];
  for (size_t choice = 0; choice < count * warps.size(); ++choice) {
    tiling.warps = warps[choice % warps.size()];
    std::vector<int>& sizes = tiling.sizes;
    for (size_t number = 0, rest = choice / warps.size(); number < options.size(); rest /= options[number++].size())
      sizes[number] = options[number][rest % options[number].size()];
    for (const Axis& axis : followers_) {
      const size_t number = &survey_.use_of(axis) - survey_.axes.data();
      if (const auto leader = work_->extents[number].grows_with) sizes[number] = sizes[*leader];
    }
    // Only asynchronous products take sides that are not powers of two at no cost.
    const bool is_even = std::ranges::all_of(work_->products, [&](const ProductTask& product) {
      return std::ranges::all_of(std::array{product.rows, product.columns}, [&](size_t side) {
        return options[side].size() == 1 || takes_three_steps(survey_.axes[side]) ||
               std::has_single_bit<unsigned>(sizes[side]);
      });
    });
    const Needs plain = needs_of(*work_, tiling, target_);
    if (!plain.is_asynchronous && (!is_even || (tiling.warps > 8 && warps.size() > 1))) continue;
    const double runs = runs_of(*work_, lengths, tiling, target_);
    const int most_runs = (is_bound_by_decoding_               ? kMostDecodingBlocks
                           : schedule_.specialize && is_exact_ ? 1
                                                               : 2) *
                          target_.cores;
    for (const Tiling& split : splits) {
      if (split.pairs == true && !schedule_.pairs && std::fmod(runs, 2) != 0) continue;
      if (split.split && (runs * split.parts > most_runs || lengths.axes[*split.split] < split.parts * kSplitGrain ||
                          (sizes[*split.split] > kSplitGrain && !is_bound_by_decoding_) ||
                          (split.in_cluster && !std::has_single_bit<unsigned>(sizes[first_side])))) {
        continue;
      }
      Candidate candidate{split};
      candidate.tiling.sizes = sizes, candidate.tiling.warps = tiling.warps;
      candidate.needs = needs_of(*work_, candidate.tiling, target_);
      const double excess = fit_stages(candidate.tiling, candidate.needs, split.split ? runs * split.parts : runs);
      if (excess > 1 && !ranked.empty()) break;
      if (is_too_deep(candidate.tiling) && !ranked.empty()) continue;
      candidate.seconds = tilec::estimate(*work_, lengths, candidate.tiling, target_).seconds;
      using enum Candidate::Flaw;
      candidate.flaw =
          excess > 1                                     ? is_too_large
          : wants_asynchronous && !plain.is_asynchronous ? is_synchronous
          : plain.passes_rows                            ? passes_rows
          : candidate.needs.shared_bytes(candidate.tiling.stages) + plain.staging_bytes * (split.in_cluster ? 0 : 1) >
                  target_.shared_bytes
              ? stores_directly
              : none;
      ranked.push_back(std::move(candidate));
    }
  }
  std::ranges::stable_sort(ranked, {}, [](const Candidate& c) { return std::pair{c.flaw, c.seconds}; });
  return ranked;
}

void Planner::apply(const Tiling& tiling) {
  if (survey_.dots.empty()) return apply_to_stream(tiling);
  for (size_t number = 0; number < survey_.axes.size(); ++number) {
    const AxisUse& use = survey_.axes[number];
    if (use.is_in_dot() && is_adjustable(use)) set_tile(use, tiling.sizes[number]);
  }
  resize_held();
  schedule_.warps = tiling.warps;
  schedule_.stages = tiling.stages;
  schedule_.pairs = tiling.pairs;
}

/// The variant suits longer lengths that make no more runs, and shorter ones for which nothing is much faster. It
/// serves for a launch those that are not far off.
void Planner::guard_fitted_lengths(const std::vector<Tiling>& pairings) {
  const Lengths exact = exact_lengths();
  const bool has_many_waves = estimate().waves > kManyWaves;
  const auto first_of_step = [](double length, int64_t step) {
    return (static_cast<int64_t>(length) - 1) / step * step + 1;
  };
  Lengths shorter = exact;
  for (size_t number = 0; number < survey_.axes.size(); ++number) {
    if (work_->extents[number].is_parallel && std::fmod(exact.axes[number], kUsualSide) != 0)
      shorter.axes[number] = static_cast<double>(first_of_step(exact.axes[number], kUsualSide));
  }
  if (shorter.axes != exact.axes && ranking(shorter, pairings)[0].seconds * kAsGood < ranked_[0].seconds)
    shorter = exact;

  const auto guard = [&](const Expr& length, double value, int64_t least, int64_t tile, bool is_parallel) {
    const int64_t most = first_of_step(value, tile) + tile - 1;
    const bool is_large = has_many_waves && value > kLongestSide;
    if (most > kAlikeWithin * kMatrixSide) facts_.likely(at_most(integer(least / kAlikeWithin), length));
    if (!is_large) facts_.likely(at_most(length, integer(kAlikeWithin * most)));
    const bool is_close = is_parallel && !is_large;
    facts_.prefer(at_most(integer(is_close ? least : least * 2 / 3), length));
    if (!is_large) facts_.prefer(at_most(length, integer(is_close ? most : most * 3 / 2)));
  };
  guard(work_->scalar_runs, exact.scalar_runs, static_cast<int64_t>(exact.scalar_runs), 1, true);
  for (size_t number = 0; number < survey_.axes.size(); ++number) {
    const Workload::Extent& extent = work_->extents[number];
    guard(extent.length, exact.axes[number], first_of_step(shorter.axes[number], kMatrixSide),
          of(survey_.axes[number]).size, extent.is_parallel);
  }
}

void Planner::size_dots(const Parallel& parallel) {
  if (survey_.dots.empty() || wanted_split_) return;
  is_exact_ = is_exact_in_any_tiles(parallel);
  const std::vector<Tiling> pairings = pairing_options();
  if (std::vector<Tiling> splits = split_options(parallel); !is_exact_ || !splits.empty()) {
    splits.insert(splits.begin(), pairings.begin(), pairings.end());
    ranked_ = ranking(rounded_lengths(), splits);
    const Tiling& best = ranked_[0].tiling;
    if (best.split) {
      const AxisUse& use = survey_.axes[*best.split];
      return want_split(use, best.parts, best.in_cluster, best.in_cluster ? axis_to_scatter(use, parallel) : nullptr);
    }
  }
  if (is_exact_) ranked_ = ranking(exact_lengths(), pairings);
  apply(ranked_[0].tiling);
  // What surely cannot fit is not tried.
  if (const Needs& needs = ranked_[0].needs; needs.is_asynchronous && needs.due_registers != 0) {
    if (!is_pinned("keep")) schedule_.keeps_operands = needs.keeps();
    const int kept = schedule_.keeps_operands ? needs.kept_registers : 0;
    if (!is_pinned("overlap"))
      schedule_.overlaps = needs.registers + kept + needs.due_registers <= needs.register_budget;
  }
  if (is_exact_) guard_fitted_lengths(pairings);
}

/// Takes the best of the tilings that would fit if the model were half as far out about them as about the present one.
bool Planner::take_smaller_tiling(Lack lack, int64_t excess) {
  if (ranked_.empty() || (survey_.dots.empty() && !overrules_)) return false;
  const Needs present = ranked_[0].needs;
  const int64_t unforeseen = present.register_budget + (excess + 1) / 2 - present.registers;
  std::erase_if(ranked_, [&](const Candidate& other) {
    const bool fits = lack == Lack::registers ? other.needs.registers + unforeseen <= other.needs.register_budget
                                              : other.needs.shared_bytes(2) + excess <= present.shared_bytes(2);
    return !fits || other.flaw == Candidate::Flaw::is_too_large || other.tiling.split;
  });
  if (ranked_.empty()) return false;
  apply(ranked_[0].tiling);
  schedule_.keeps_operands = true;
  return true;
}

std::vector<RunnerUp> Planner::runners_up(int number, size_t count) const {
  std::vector<RunnerUp> others;
  const Lengths lengths = exact_lengths();
  const bool is_stream = survey_.dots.empty();
  const Tiling own = tiling();
  for (size_t i = 0; i < ranked_.size() && others.size() < count && ranked_[i].flaw == ranked_[0].flaw; ++i) {
    const Tiling& tiling = ranked_[i].tiling;
    const bool is_own =
        tiling.sizes == own.sizes && tiling.warps == own.warps && tiling.way == own.way && tiling.pairs == own.pairs;
    if (tiling.split ? !is_stream : is_own) continue;
    Planner other = *this;
    other.apply(tiling);
    if (is_stream) other.share_as(tiling), other.outcome_.reset();
    others.push_back({other.to_string(number), tilec::estimate(*work_, lengths, tiling, target_).seconds});
  }
  std::ranges::stable_sort(others, {}, &RunnerUp::seconds);
  return others;
}

}  // namespace tilec
