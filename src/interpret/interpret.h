// The reference interpreter: what a checked kernel means.
#pragma once

#include "tree/stmt.h"

namespace tilec {

struct InterpretOptions {
  int cores = 4;  // what `cores()` returns
  /// Run lengths of the tile axes that have none of their own. Knobs other than `tile` are ignored.
  std::vector<Knob> knobs;
  /// Also fail on races between runs and on outputs that are never written.
  bool find_mistakes = true;
  /// Takes each printed line, without its newline. Unset: standard output.
  std::function<void(const std::string&)> print;
};

/// Runs a kernel on host memory. `arguments` binds every argument's extents, strides and address, and every scalar.
/// Throws an Error where a Check fails.
void interpret(const Kernel& checked, const Values& arguments, const InterpretOptions& options = {});

}  // namespace tilec
