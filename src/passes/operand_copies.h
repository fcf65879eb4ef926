// How a load gets into shared memory: by TMA, by cp.async or through the threads' registers.
#pragma once

#include "passes/passes.h"
#include "passes/producer.h"
#include "passes/stage.h"

namespace tilec {

class OperandCopier {
 public:
  OperandCopier(const Launch& launch, const Context& context, Bounds& bounds);

  void copy(const Expr& source, const Buffer& buffer, bool producer_follows, const Span& where, Block& out);

  /// Whether `fetch` can bring a load while the threads do something else.
  bool can_fetch(const Expr& source);
  /// Copies a load to shared memory as it is stored, and returns an expression that reads it from there.
  Expr fetch(const Symbol& symbol, const Expr& source, bool producer_follows, const Span& where, Block& out);

  const ProducerView& producer() const { return producer_; }

 private:
  bool can_copy_async(const Expr& source, const Axis& innermost);
  Expr tma_is_exact(const Expr& source, const Buffer& buffer, Expr& residue);
  Expr as_bytes(const Expr& source, const Axis& axis);

  const Context& context_;
  const BlockSchedule& schedule_;
  Bounds& bounds_;
  ProducerView producer_;
};

/// For the 4-bit elements that `fetch` returns: the tile that has each one's whole byte. Null for anything else.
Expr bytes_under(const Expr& nibbles);

}  // namespace tilec
