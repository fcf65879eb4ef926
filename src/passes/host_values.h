// Values that the host works out once, where every block would otherwise.
#pragma once

#include "analysis/bounds.h"

namespace tilec {

class HostValues {
 public:
  HostValues(Bounds& bounds, Block& host) : bounds_(bounds), host_(host) {}

  /// A name for the value if the host knows it, and otherwise the value.
  Expr named(const std::string& name, const Expr& value, const Span& where);

 private:
  Bounds& bounds_;
  Block& host_;
  ExprMap<Expr> named_;
};

/// Edits each statement of the host, which may name values just before it.
void each_with_host_values(Kernel& kernel, Bounds& bounds, const std::function<void(Stmt&, HostValues&)>& edit);

}  // namespace tilec
