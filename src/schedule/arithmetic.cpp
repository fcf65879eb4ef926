// Sizes the blocks that have no dot, and yet compute much more than they move.
#include <algorithm>

#include "schedule/planner.h"

namespace tilec {

/// Where every pair of two operands' elements meets, as in a dot, each thread takes a square of the results.
void Planner::size_for_reuse() {
  constexpr int64_t kVector = 4, kMostTerms = 64, kEnoughTerms = 16;  // for each thread
  if (!survey_.dots.empty() || made_by_) return;
  const auto doubles = [&](const Axis& axis, bool is_parallel, int64_t terms) {
    const AxisUse& use = survey_.use_of(axis);
    const int64_t tile = of(use).tile;
    if ((use.kind == AxisUse::Kind::parallel) != is_parallel || !is_adjustable(use) || !is_likely_longer(use, tile) ||
        2 * tile_elements(survey_.outer_product) > terms)
      return false;
    set_tile(use, 2 * tile);
    if (is_parallel && !fills_the_card(1)) set_tile(use, tile);
    resize_held();
    return of(use).tile != tile;
  };
  const int64_t threads = int64_t{schedule_.warps} * target_.lanes;
  for (const auto& [is_parallel, terms] :
       {std::pair{false, kVector}, {true, kMostTerms * threads}, {false, kEnoughTerms * threads}}) {
    for (bool grew = true; std::exchange(grew, false);) {
      for (const Axis& axis : survey_.outer_product) grew |= doubles(axis, is_parallel, terms);
    }
  }
  settled_.insert(settled_.end(), survey_.outer_product.begin(), survey_.outer_product.end());
}

/// Each step of a loop costs a thread the same in addresses and shuffles, however few elements it has. So threads get
/// more, for as long as every core keeps some warps.
void Planner::thin_out_warps(const Parallel& parallel) {
  constexpr int64_t kEnoughElements = 16, kWarpsPerCore = 8;
  const auto takes_steps = [](const Stmt& stmt) { return stmt.as<For>() && !stmt.as<For>()->range.axis; };
  const auto is_held = [&](const AxisUse& use) { return of(use).held; };
  if (is_pinned("warps") || !survey_.dots.empty() || std::ranges::none_of(parallel.body, takes_steps) ||
      std::ranges::none_of(survey_.axes, is_held))
    return;
  int64_t largest = 1;
  for (const Axes& shape : survey_.shapes) largest = std::max(largest, tile_elements(shape));
  while (schedule_.warps > 1 && largest < kEnoughElements * schedule_.warps * target_.lanes &&
         fills_the_card(kWarpsPerCore, integer(schedule_.warps / 2)))
    schedule_.warps /= 2;
}

}  // namespace tilec
