// Launches as `__global__` functions.
#pragma once

#include <future>

#include "emit/writer.h"

namespace tilec {

class DevicePrinter {
 public:
  /// The policy says whether each function is printed on a thread of its own.
  DevicePrinter(Vendor vendor, const PrintOptions& options, std::launch policy = std::launch::deferred)
      : vendor_(vendor), policy_(policy), outside_(platform_of(vendor), options) {}

  /// Prints a function whose name starts with the stem, and returns the name. With a `guard`, which is a condition for
  /// the preprocessor, the function is otherwise an empty one for blocks of a single thread. The launch must last until
  /// `source` is called.
  std::string add(const Launch& launch, const Target& target, const std::string& stem, const std::string& guard = "");

  void comment(const std::string& words);

  /// All the functions after what they use, in `namespace tilec_device`. Call it once.
  std::string source();

 private:
  Vendor vendor_;
  std::launch policy_;
  Writer outside_;  // the global names, and the comments since the last function
  std::vector<std::future<std::string>> functions_;
};

}  // namespace tilec
