// Turns statements into straight-line arithmetic, for the places that can hold nothing else: constants, sizes, the
// host's values, combiners and native functions.
//
//   var r = 1; for i in 2 { if c { r *= x; } }   ->   let a = c ? x : 1;  let r = c ? a * x : a;
#pragma once

#include "tree/stmt.h"

namespace tilec::front {

struct Flattened {
  Block block;          // Lets and Checks
  Substitution values;  // of the original symbols, at the end
};

/// `what` names the place in errors. Without `keeps_lets`, every value is written out in full. `step` is called for
/// each statement that is run.
Flattened flatten(const Block& block, const std::string& what, bool keeps_lets,
                  const std::function<void(const Span&)>& step);

}  // namespace tilec::front
