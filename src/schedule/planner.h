// Picks one `parallel` block's schedule by a few rules, round whatever the author has pinned.
#pragma once

#include <set>

#include "passes/schedule.h"
#include "schedule/survey.h"

namespace tilec {

class Planner {
 public:
  Planner(const Parallel& parallel, const Span& where, const std::vector<Knob>& knobs, const Target& target,
          Bounds& bounds);

  const BlockSchedule& schedule() const { return schedule_; }

  /// Judges the Launch that the schedule gave. If that is over a budget, makes the schedule smaller and returns false;
  /// if it cannot run and nothing is left to give up, throws.
  bool accepts(const Launch& launch);

  /// As the lines of a `schedule`.
  std::string to_string() const;

 private:
  enum class Lack : uint8_t { shared_memory, registers };

  // knobs.cpp
  void pin(const Knob& knob, const Parallel& parallel);
  void pin_block(const Knob& knob, const Parallel& parallel);

  // planner.cpp
  AxisSchedule& of(const AxisUse& use) { return schedule_.axes[use.axis]; }
  bool is_pinned(const std::string& knob) const { return pinned_.contains(knob); }
  bool is_adjustable(const AxisUse& use);
  bool is_likely_longer(const AxisUse& use, int64_t length);
  bool fills_the_card(int64_t blocks_per_core);
  std::optional<int64_t> static_bound(const AxisUse& use);
  std::optional<int64_t> dynamic_bound(const AxisUse& use, int64_t limit);
  void hold_axes();
  void set_tile(const AxisUse& use, int64_t tile);
  void resize_held();
  int64_t elements(const Axes& axes);
  int64_t sum_elements();
  int64_t operand_bytes();
  void size_dots();
  void choose_warps();
  void grow();
  bool halve_largest(int64_t floor, bool only_parallel);
  bool shrink(Lack lack);

  int number_;
  Span where_;
  const Target& target_;
  Bounds& bounds_;
  Facts& facts_;
  Survey survey_;
  BlockSchedule schedule_;
  std::set<std::string> pinned_;  // such as `warps` and `m.tile`
  Axes followers_;                // held axes whose length is another axis's tile
  bool uses_matrix_units_ = false;
};

}  // namespace tilec
