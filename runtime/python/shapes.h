// The shapes of a kernel's outputs, from inputs that have no data and whose sizes may be PyTorch's symbols.
#pragma once

#include "jit/function.h"
#include "python/arrays.h"

namespace tilec::python {

/// `objects` has an entry for each slot. Returns a (sizes, dtype name) for each output that a call would return.
nb::list output_shapes(const jit::Function& function, jit::Device& device, const std::vector<nb::object>& objects);

}  // namespace tilec::python
