// Deals the runs of a `parallel` block out to the blocks of a launch.
#pragma once

#include "passes/host_values.h"
#include "passes/passes.h"

namespace tilec {

/// What the grid leaves to its caller: all that depends on the sizes of axes.
struct GridClient {
  std::function<Expr(const Expr&)> convert;
  std::function<void(const Block&, Block& out)> convert_block;
  /// Binds a range's variable to its run of this number, until the end of the block.
  std::function<void(const Range&, const Expr& run, Block& out)> enter;
};

/// The length of a range's runs.
int64_t run_length(const Range& range, const BlockSchedule& schedule);

Launch build_grid(const Parallel& parallel, const Span& where, const Symbol& cores, const Context& context,
                  Bounds& bounds, HostValues& host, const GridClient& client);

}  // namespace tilec
