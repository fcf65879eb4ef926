// What the scheduler must know about looping over whole axes.
#pragma once

#include "analysis/effects.h"

namespace tilec {

/// A sweep along a misaligned row starts on a boundary of so many bytes, so that no two warps store to one sector.
constexpr int kSweepBoundaryBytes = 32;

/// An axis that cannot be looped over, and the statement that is the reason.
struct Obstacle {
  std::string reason;  // completes "the axis ..."
  Span where;
};

std::unordered_map<Axis, Obstacle> obstacles_to_looping(const Parallel& parallel);

/// Takes away each branch, with no loop or branch in it, that assigns to a variable with a long whole axis.
void flatten_branches(Block& body);

/// Gives a reduction an axis of its own where a sweep over the one that it has may need its result.
void separate_nested_sweeps(Parallel& parallel);

/// With those of the bounds of its axes among `declared`, which a statement reads without naming them.
Effects effects_with_bounds(const Block& block, const std::unordered_map<Axis, WholeAxis>& declared);

}  // namespace tilec
