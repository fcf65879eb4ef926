// DLPack's description of a tensor.
#pragma once

#include <dlpack/dlpack.h>

#include "jit/tensor.h"

namespace tilec::jit {

/// Throws an Error that names the argument if tilec has no such element type or device.
TensorView view_of(const DLTensor& tensor, const std::string& name);

}  // namespace tilec::jit
