// What names mean at one point of a run, and the values of expressions there.
#pragma once

#include "interpret/buffer.h"
#include "interpret/value.h"

namespace tilec::interpreter {

/// Each thread has its own copy. Copies share the buffers.
class Frame {
 public:
  void bind(const Symbol& symbol, Value value) { values_[symbol.get()] = std::move(value); }
  void bind(const Axis& axis, int64_t start, int64_t stop);
  void bind(const Tensor& tensor, std::shared_ptr<Buffer> buffer) { buffers_[tensor.get()] = std::move(buffer); }

  const Value& value_of(const Symbol& symbol) const;
  Buffer& buffer_of(const Tensor& tensor) const { return *buffers_.at(tensor.get()); }
  Extent extent_of(const Axis& axis) const;
  Box box_of(const Axes& axes) const;

  /// The value of a Let.
  Value evaluate(const Expr& expr, const Span& where) const;
  /// Arithmetic. The result may lack axes along which it does not vary.
  Value evaluate(const Expr& expr) const;
  std::vector<Value> evaluate(const std::vector<Expr>& exprs) const;
  int64_t integer_of(const Expr& expr) const { return evaluate(expr).scalar().i; }

  /// Binds the results.
  void fold(const Fold& fold);

  void start_run(int64_t run) { run_ = run; }
  int64_t run() const { return run_; }
  void synchronize() const;

 private:
  using Memo = std::unordered_map<const ExprNode*, Value>;

  Value arithmetic(const ExprNode& node, Memo& memo) const;
  Value load(const ExprNode& node, const Span& where) const;

  std::unordered_map<const SymbolInfo*, Value> values_;
  std::unordered_map<const TensorInfo*, std::shared_ptr<Buffer>> buffers_;
  int64_t run_ = 0;
};

}  // namespace tilec::interpreter
