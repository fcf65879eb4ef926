// Whether tensors share memory, and whether a kernel would notice.
#pragma once

#include <set>

#include "jit/tensor.h"
#include "tree/stmt.h"

namespace tilec::jit {

/// From a view's lowest byte to its highest.
Region region_of(const TensorView& view);

// Both are exact, but for strides so tangled that a short search cannot tell, which count as overlapping.
bool overlaps_itself(const TensorView& view);
bool overlap(const TensorView& a, const TensorView& b);

/// Whether the two are the same elements in the same order.
bool coincide(const TensorView& a, const TensorView& b);

/// The positions of each input and written tensor that may coincide, and leave the checked kernel's result the same.
std::set<std::pair<size_t, size_t>> harmless_aliases(const Kernel& kernel);

}  // namespace tilec::jit
