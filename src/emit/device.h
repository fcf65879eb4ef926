// Launches as `__global__` functions.
#pragma once

#include "emit/writer.h"

namespace tilec {

class DevicePrinter {
 public:
  DevicePrinter(Vendor vendor, const PrintOptions& options) : vendor_(vendor), outside_(platform_of(vendor), options) {}

  /// Prints a function whose name starts with the stem, and returns the name. With a `guard`, which is a condition for
  /// the preprocessor, the function is otherwise an empty one for blocks of a single thread. The launch must last until
  /// `source` is called.
  std::string add(const Launch& launch, const Target& target, const std::string& stem, const std::string& guard = "");

  void comment(const std::string& words);

  /// All the functions after what they use, in `namespace tilec_device`. Call it once.
  std::string source();

 private:
  struct Function {
    const Launch* launch;
    const Target* target;
    std::string entry, guard;
    std::string text;  // at first, the comments before it
  };

  Vendor vendor_;
  Writer outside_;  // the global names, and the comments since the last function
  std::vector<Function> functions_;
};

}  // namespace tilec
