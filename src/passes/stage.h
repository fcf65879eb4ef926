// Passing a tile through shared memory, which is how any thread gets at any of its elements.
#pragma once

#include "tree/stmt.h"

namespace tilec {

/// An on-chip tensor with one dimension for each of a tile's axes.
struct Buffer {
  Tensor tensor;
  Axes order;  // outermost first

  /// Declares it in `out`.
  Buffer(const std::string& name, Scalar type, Axes order, const Span& where, Block& out, int copies = 1,
         Contents contents = Contents::tile);

  /// Each axis's own index, except where it has a replacement.
  std::vector<Expr> indices(const std::unordered_map<Axis, Expr>& replacements = {}) const;
  Store store(const Expr& value) const { return {tensor, indices(), value, boolean(true)}; }
};

/// The axes with one of them moved to the end.
Axes with_innermost(const Axes& axes, const Axis& innermost);

/// For each place along an axis, the position of the key that a stable sort puts there. The axis's size is a power of
/// two, and only its first `length` keys exist.
Expr sorted_positions(const Expr& keys, const Axis& axis, const Expr& length, const Span& where, Block& out);

/// The same buffer with a leading dimension of slots, in every access of some statements.
Tensor with_slots(const Tensor& tensor, int slots);
void use_slot(Stmt& stmt, const Tensor& plain, const Tensor& slotted, const Expr& slot);

}  // namespace tilec
