// Whether statements of the laid-out form may change places.
#pragma once

#include "analysis/effects.h"

namespace tilec {

/// Effects in which a binding counts as an assignment, a declaration as a store, and a ring's Sync as changing its
/// slot.
struct Hazards : Effects {
  bool is_ordered = false;  // a barrier, a wait, a report or a jump: what touches memory stays on its side
  bool multiplies = false;

  Hazards() = default;
  explicit Hazards(const Stmt& stmt) { include(stmt); }
  explicit Hazards(const Block& block);
  void include(const Stmt& stmt);

  /// Whether either writes what the other touches.
  bool shares_data_with(const Hazards& other) const;
  bool may_pass(const Hazards& other) const;
};

}  // namespace tilec
