// The printer: threads form in, CUDA or HIP out. It decides nothing.
#pragma once

#include "target/target.h"
#include "tree/stmt.h"

namespace tilec {

struct PrintOptions {
  bool precise = false;  // as if every expression stood in `precise(...)`
  bool fma = true;
  bool line_info = false;  // `#line` directives give device code the positions of its source
};

struct DeviceSource {
  std::string text;
  std::vector<std::string> entries;  // the `extern "C"` name of each Launch, in the order of `each_stmt`
};

/// Every Launch of the kernel, after the primitives that they use. Includes no header.
DeviceSource print_device(const Kernel& kernel, const Target& target, const PrintOptions& options);

}  // namespace tilec
