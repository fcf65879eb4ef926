// Rewrites of a checked `parallel` block that a schedule asks for, and that leave new blocks to be scheduled.
#pragma once

#include "analysis/effects.h"
#include "analysis/facts.h"

namespace tilec {

/// A whole axis, shared between blocks.
struct Split {
  Axis axis;
  Expr span, parts;  // on the host: each part's length, and how many cover the axis
  bool in_cluster;
  Axis scattered = nullptr;  // in a cluster, if not null: each block finishes its own share of this axis's run
  int64_t grain = 1;         // that each part's start is a multiple of
  Axes held = {};            // that some launch must hold, and so no knob may cut
  Symbol part = make_symbol("part", Scalar::index);  // a block's own
  Axis all_parts = make_axis("parts");
};

/// Why an axis cannot be split, as words that complete "the axis ...", or null.
const char* obstacle_to_splitting(const Parallel& parallel, const Axis& axis, bool in_cluster, const Facts& facts);

/// Whether the blocks of a cluster can share out all that follows their reductions, along any of the tiled axes.
bool may_scatter(const Parallel& parallel, const Axis& split, const Facts& facts);

/// The host statements that take the block's place. The last is a Parallel with its number; others count on down from
/// `last_number`.
Block split_axis(const Stmt& parallel, const Split& split, Facts& facts, int& last_number);

/// Where a block's axes run, for those that the host can size.
std::unordered_map<Axis, Range> host_ranges(const Parallel& parallel, const Facts& facts);

/// Whether runs along an axis may overlap, since working an element out twice, at any place in a run, changes nothing.
bool may_repeat_elements(const Parallel& parallel, const Axis& axis, Facts& facts);

/// Has a block's dots read aligned copies of misaligned operands. Returns the host statements that make the copies.
Block realign_operands(Stmt& stmt, Facts& facts, int& last_number);

/// Walks two variables as one, if every access does so too and every tensor is dense across them.
bool flatten_axes(Parallel& parallel, Facts& facts);

/// Writes out the whole axes of a few elements, but for those that a knob names. Returns whether there were any.
bool unroll_short_axes(Kernel& kernel, const std::vector<Knob>& knobs, Facts& facts);

/// Where dots over these axes are added up, gives one the rest of the sum as a third operand, which only `sweep` takes.
void chain_dots(Block& body, const AxisSet& looped);

/// Makes one reduction of `max[n](x)` and `sum[n](exp(x - that))`, for each of these axes.
void fuse_running_maxima(Block& block, const AxisSet& axes);

}  // namespace tilec
