// NumPy's .npy files, and .safetensors files.
#pragma once

#include "jit/run.h"

namespace tilec::cli {

jit::HostTensor read_npy(const std::string& path);
/// A narrow float becomes an f32.
std::string npy_bytes(const jit::HostTensor& tensor);

/// Those of the named tensors that the file holds.
jit::Results read_safetensors(const std::string& path, const std::set<std::string>& names);
std::string safetensors_bytes(const jit::Results& tensors);

}  // namespace tilec::cli
