// The ahead-of-time file: kernels with a launcher that C can call, which need nothing but the vendor's toolkit.
#pragma once

#include <set>

#include "emit/emit.h"

namespace tilec {

/// One translation of a kernel, and where the launcher may pick it.
struct Alternative {
  const Target* target;
  Kernel kernel;                 // a Variant's
  std::vector<Expr> conditions;  // its assumptions, and its choices if a later one should win elsewhere
  std::string schedule;          // shown in a comment
  /// Positions of an input and of a written tensor that the caller may pass the very same view for.
  std::set<std::pair<size_t, size_t>> harmless_aliases = {};
};

struct StandaloneOptions {
  PrintOptions print;
  std::string prefix;  // of every external name, so that one program can hold two instances of a kernel
};

struct Standalone {
  std::string source;  // does not include the header
  std::string header;
  std::string flags;  // for nvcc or hipcc: the architectures that the targets ask for
};

/// Each kernel has its alternatives. The launcher tries later targets before earlier ones, and those of one target in
/// the order given; the last of a target should have no conditions. Throws an Error if the vendors are mixed.
Standalone print_standalone(const std::vector<std::vector<Alternative>>& kernels, const StandaloneOptions& options);

}  // namespace tilec
