// The samples, with sizes small enough for the emulator.
#pragma once

#include "jit/run.h"

namespace tilec::test {

/// All but those whose results depend on the order of atomics, or of stores that random indices make collide.
const std::vector<jit::Function>& repeatable_samples();

/// Several tiles and an edge along each axis, and no more.
jit::Recipe recipe_for(const jit::Function& function);

}  // namespace tilec::test
