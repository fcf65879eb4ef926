// Lets a launcher choose between variants for sizes that none of them was scheduled for.
#pragma once

#include "schedule/translate.h"

namespace tilec {

/// The condition under which a variant has runs for more than half of the cores, which can then draw all that memory
/// gives. Null if something else than memory bounded its sample, or if only the device can count its runs.
Expr streams_at_full_rate(const Variant& variant);

/// Adds to each variant's assumptions that none after it would end sooner, going by the waves of runs that each would
/// need, and by what a wave took in its sample. The samples must differ only in how many runs they make. A variant is
/// dropped if it repeats a later one's schedule, or if only the device can count its runs; the last one always stays.
void choose_by_waves(std::vector<Variant>& series, const Target& target);

}  // namespace tilec
