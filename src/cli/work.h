// How much a launch has to do, whatever its schedule.
#pragma once

#include "jit/run.h"

namespace tilec::cli {

struct Work {
  std::map<Scalar, double> operations;  // of dots, a multiplication and an addition a term, by the operands' type
  double bytes = 0;                     // each tensor once, and an `inout` twice
};

/// `values` binds the kernel's arguments, whose integer inputs may decide its ranges. A `while` counts as one trip, and
/// a range that depends on what the kernel computes as empty.
Work work_of(const Kernel& checked, const Values& values, const jit::HostArguments& arguments);

}  // namespace tilec::cli
