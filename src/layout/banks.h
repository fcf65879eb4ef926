// Shared-memory addresses and their bank conflicts.
#pragma once

#include <cstdint>
#include <vector>

#include "tree/placement.h"

namespace tilec {

/// The byte offset of an on-chip tensor's element, before its swizzle.
Expr plain_offset(const TensorInfo& tensor, const Storage& storage, const std::vector<Expr>& indices);

int bytes_on_chip(const TensorInfo& tensor);

/// The storage that TMA and warpgroup products call a swizzle of this width: 32, 64 or 128 bytes.
Storage hardware_swizzle(int bytes);

/// The widest such swizzle that rows of so many bytes can have, or 0.
int widest_hardware_swizzle(int row_bytes);

inline int64_t swizzled(int64_t offset, const Storage& storage) {
  return offset ^ (offset >> storage.shift & storage.mask);
}

/// How many turns the banks need for each one that they would need at best. Each lane moves `bytes`, and setting bit i
/// of the lane's number XORs its offset with `lane_offsets[i]`.
int conflict_degree(const std::vector<int64_t>& lane_offsets, int bytes, int banks);

}  // namespace tilec
