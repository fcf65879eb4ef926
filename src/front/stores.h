// The two mistakes in a `parallel` block that show in its text: a store that every run of some variable makes to the
// same place, and a stored result that depends on where the schedule cuts an axis.
#pragma once

#include "tree/stmt.h"

namespace tilec::front {

/// `step` is called for each statement that has to be looked at more often than usual.
std::vector<Error> find_bad_stores(const Parallel& parallel, const std::function<void(const Span&)>& step);

}  // namespace tilec::front
