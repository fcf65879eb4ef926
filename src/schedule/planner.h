// Picks one `parallel` block's schedule by the cost model and a few rules, round whatever the author has pinned.
#pragma once

#include <set>

#include "passes/restructure.h"
#include "passes/schedule.h"
#include "schedule/cost.h"
#include "schedule/outcome.h"

namespace tilec {

constexpr int64_t kLongestTile = 1 << 18;
constexpr int64_t kMatrixSide = 16;  // the least that any matrix instruction takes

constexpr int64_t kSplitGrain = 128;  // parts of a product's depth start on multiples of this

constexpr int64_t kAlwaysHeld = 256;  // an axis no longer than this is not worth a loop
constexpr int kKeptSteps = 8;         // from one power of two to the next: room to spare keeps other blocks off a core
constexpr int64_t kPartGrain = 64;    // parts start on whole lines

class Planner {
 public:
  /// `knobs` are the block's own. `split` is the one that made the block, if one did. With `lists_all`, there are
  /// runners-up even where the choice is plain.
  Planner(const Parallel& parallel, const Span& where, const std::vector<Knob>& knobs,
          const std::optional<Split>& split, bool is_flattened, const Target& target, Bounds& bounds, bool lists_all);

  /// Whether to try to walk two axes as one, and whether to share an axis between blocks. Either makes new blocks, each
  /// of which needs a planner of its own.
  bool wants_flattening() const;
  const std::optional<Split>& wanted_split() const { return wanted_split_; }

  /// What only the last passes read is settled once a Launch is accepted.
  BlockSchedule schedule() const;

  /// Judges the Launch that the schedule gave. If that is over a budget, makes the schedule smaller and returns false;
  /// if it cannot run and nothing is left to give up, throws.
  bool accepts(const Launch& launch);

  /// As the lines of a `schedule`.
  std::string to_string(int number) const;
  /// The sizes that it chose, for the later launches of a split block, so that one schedule describes them all.
  std::vector<Knob> sizes_to_share() const;
  bool is_pinned(const std::string& knob) const { return pinned_.contains(knob); }
  /// Of a pinned knob, once a Launch is accepted.
  std::optional<Unmet> unmet(const Knob& knob) const;

  Estimate estimate() const;
  std::vector<RunnerUp> runners_up(int number, size_t count) const;

 private:
  enum class Lack : uint8_t { shared_memory, registers };
  struct Candidate {
    Tiling tiling;
    Needs needs;
    double seconds = 0;
    // What the model prices too roughly to weigh against the rest.
    enum class Flaw : uint8_t { none, stores_directly, passes_rows, is_synchronous, is_too_large } flaw = Flaw::none;
  };

  // products.cpp
  Workload workload(const Parallel& parallel);
  Tiling tiling() const;
  Lengths exact_lengths() const;
  Lengths rounded_lengths();
  bool is_exact_in_any_tiles(const Parallel& parallel);
  bool takes_three_steps(const AxisUse& use) const;
  int decoded_depth(const AxisUse& use);
  std::vector<int> tile_options(const AxisUse& use, double length, bool is_exact);
  std::vector<Tiling> pairing_options() const;
  std::vector<Tiling> split_options(const Parallel& parallel);
  double fit_stages(Tiling& tiling, const Needs& needs, double runs) const;
  std::vector<Candidate> ranking(const Lengths& lengths, const std::vector<Tiling>& splits);
  void apply(const Tiling& tiling);
  void guard_fitted_lengths(const std::vector<Tiling>& pairings);
  void size_dots(const Parallel& parallel);
  bool take_smaller_tiling(Lack lack, int64_t excess);

  // streams.cpp
  std::optional<size_t> axis_to_sweep();
  std::vector<Tiling> sharings(const Parallel& parallel, Tiling tiling, double length);
  std::vector<Tiling> placings(Tiling tiling, double length);
  bool is_short_row(const AxisUse& use);
  AxisNumbers axes_to_vary(Way way);
  void descend(Tiling start, const Lengths& lengths);
  void apply_to_stream(const Tiling& tiling);
  void share_as(const Tiling& tiling);
  bool is_sharing_pinned(const Axis& axis) const;
  bool has_stream_to_size();
  void size_stream(const Parallel& parallel, bool lists_all);

  // reuse.cpp
  double readers_of(const MemoryTask& move) const;
  void walk_sharers_together(const Parallel& parallel);
  void spare_the_cache(BlockSchedule& whole) const;

  // knobs.cpp
  void pin_all(std::vector<Knob> knobs, const Parallel& parallel);
  void pin(const Knob& knob, const Parallel& parallel);
  void pin_block(const Knob& knob);
  void pin_split(const Knob& knob, const Parallel& parallel);
  void pin_place(const Knob& knob);

  // outcome.cpp
  bool takes_no_knobs(const AxisUse& use) const;
  bool has_loop(const std::string& name) const;
  int stages_of(const std::string& loop) const;
  std::vector<std::string> with_walked_first(std::vector<std::string> order) const;
  bool may_group() const { return variables_.size() >= walked_ + 2 && !schedule_.cluster_axis; }
  bool is_held_by_choice(const AxisUse& use) const;
  bool takes_hints(const std::string& tensor, Via via) const;
  bool could_share(const AxisUse& use) const;
  std::optional<Unmet> unmet_by_block(const Knob& knob) const;

  // whole_axes.cpp
  std::optional<int64_t> static_bound(const AxisUse& use);
  int64_t least_size(const AxisUse& use, int64_t limit, int steps, const std::function<bool(int64_t)>& is_enough) const;
  std::optional<int64_t> dynamic_bound(const AxisUse& use, int64_t limit, int steps = 4);
  std::optional<int64_t> tightest_bound(const AxisUse& use, bool is_kept = false, int64_t limit = INT64_MAX);
  int64_t least_breadth();
  void widen_across();
  void keep_on_chip(const AxisUse& use, std::optional<int64_t> bound, const Parallel& parallel);
  void hold_axes(const Parallel& parallel);
  void resize_held();
  bool may_split(const AxisUse& use, const Parallel& parallel);
  Axis axis_to_scatter(const AxisUse& split, const Parallel& parallel);
  void want_split(const AxisUse& use, int parts, bool in_cluster, const Axis& scattered = nullptr);
  void want_span(const AxisUse& use, int64_t span);
  void split_to_fill_the_card(const Parallel& parallel);

  // planner.cpp
  AxisSchedule& of(const AxisUse& use) { return schedule_.axes[use.axis]; }
  bool is_transpose() const;
  bool takes_squares();
  bool repacks() const;
  void walk_along_stores();
  bool splits_sectors(const AxisUse& use);
  bool gains_from_ending_whole(const AxisUse& use);
  bool only_merges() const;  // the parts of a split axis
  bool is_adjustable(const AxisUse& use);
  bool is_likely_longer(const AxisUse& use, int64_t length);
  bool is_likely_larger(double elements);
  bool fills_the_card(int64_t blocks_per_core, const Expr& parts = integer(1));
  int size_for(const AxisUse& use, int64_t tile, bool is_held) const;
  void set_tile(const AxisUse& use, int64_t tile);
  int64_t tile_elements(const Axes& axes);
  void choose_warps();
  void fit_short_rows();
  void size_for_reuse();
  void thin_out_warps(const Parallel& parallel);
  void grow(const Parallel& parallel);
  bool halve_largest(int64_t floor);
  bool shrink(Lack lack, int64_t excess);

  Span where_;
  const Target& target_;
  Bounds& bounds_;
  Facts& facts_;
  Survey survey_;
  BlockSchedule schedule_;
  std::shared_ptr<const Workload> work_;
  std::optional<size_t> swept_;        // see Tiling
  std::vector<Candidate> ranked_;      // the best first
  bool overrules_ = false;             // the model has changed what the rules proposed
  bool is_exact_ = false;              // whatever the tiles, the bits are the same
  std::set<std::string> pinned_;       // such as `warps` and `m.tile`
  std::set<std::string> inherited_;    // those of them that an earlier launch has pinned, and not the author
  Axes followers_;                     // held axes whose length is another axis's tile
  Axes settled_;                       // that must grow no further
  bool is_bound_by_decoding_ = false;  // and so needs many small blocks on each core
  bool uses_matrix_units_ = false;
  bool may_flatten_ = true, is_flattened_;
  std::vector<std::string> variables_;
  size_t walked_ = 0;  // how many of those come before the last range that only the device knows
  std::optional<Outcome> outcome_;
  std::optional<Split> made_by_, wanted_split_;
};

}  // namespace tilec
