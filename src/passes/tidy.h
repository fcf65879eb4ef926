// Clean-ups that several passes end with.
#pragma once

#include "analysis/effects.h"

namespace tilec {

/// Drops values that nothing reads, and control flow with nothing inside.
void remove_dead(Block& block);

/// Moves out of each For what its trips all compute alike. `stored` are the tensors that may change.
void hoist_invariants(Block& block, const Tensors& stored);

/// Writes an unnamed value that is read once into its reader. With `into_dots`, `x + dot(a, b)` becomes a dot that
/// starts from x.
void fuse_statements(Block& block, bool into_dots);

/// A copy that binds symbols of its own, with some others replaced.
Block cloned(Block block, Substitution values);

}  // namespace tilec
