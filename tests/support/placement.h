// The ways in which a test lays a tensor out in memory. Every byte around its elements has all bits set, which is a
// NaN in the float types: reading one spoils a result, and writing one is seen afterwards.
#pragma once

#include "jit/tensor.h"

namespace tilec::test {

enum class Placement : uint8_t {
  dense,       // row after row, from an aligned address
  pitched,     // each row aligned to 16 bytes, with a gap after it and after each matrix
  misaligned,  // from one element past an aligned address, with an odd pitch
  transposed,  // pitched, with the last dimension but one innermost
  strided,     // every second element of each row, and the rows in reverse
};

const char* name_of(Placement placement);

/// A tensor whose own elements have all bits set too.
jit::HostTensor place(Scalar type, const jit::Extents& shape, Placement placement);

/// How many of the bytes around a placed tensor's elements have changed.
int64_t stray_bytes(const jit::HostTensor& tensor);

}  // namespace tilec::test
