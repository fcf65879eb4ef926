// What a variant knows of its arguments. Every question that is asked of the sample becomes part of the variant's
// guard, and nothing else does.
#pragma once

#include "tree/stmt.h"

namespace tilec {

enum class Assume : uint8_t {
  nothing,  // the sample only guides the schedule
  layout,   // the sample's unit strides, alignment and 32-bit sizes may be relied on
  sizes,    // and bounds on its sizes too, as at run time
};

class Facts {
 public:
  /// Sizes, strides and host-side indices up to this are computed in 32 bits, with room left for sums.
  static constexpr int64_t kSmall = (int64_t{1} << 29) - 1;
  /// No launch has a longer dimension.
  static constexpr int64_t kLongest = int64_t{1} << 40;

  Facts(const Kernel& kernel, const Values& sample, Assume assume);

  /// Takes note of a host-side Let or scratch tensor.
  void learn(const Stmt& stmt);

  /// Whether the host can compute this before the launch.
  bool knows(const Expr& expr) const;

  /// Whether code may rely on a condition about the arguments' layout, or about how large they are.
  bool holds(const Expr& condition) { return ask(condition, Assume::layout); }
  bool holds_of_size(const Expr& condition);
  bool may_rely_on_sizes() const { return assume_ == Assume::sizes; }

  /// Whether the sample meets a condition. Only a choice between right programs may follow from the answer.
  bool likely(const Expr& condition);

  /// The sample's value of a size, rounded up to one of so many steps in each doubling, and to at least `floor`.
  int64_t rounded(const Expr& size, int64_t floor, int steps);

  /// The sample's very value. Nothing that could change a result may follow from it.
  int64_t peek(const Expr& size) const;

  /// Notes a condition outside which the variant gives the same results as another one would, but later.
  void prefer(const Expr& condition);

  /// The last dimension of a tensor in memory whose stride is likely 1.
  std::optional<size_t> unit_dimension(const Tensor& tensor);

  /// The first argument whose elements lie just as this tensor's do against 16-byte boundaries.
  Tensor first_aligned_like(const Tensor& tensor);

  /// The least and greatest value of a symbol that the host knows.
  std::pair<int64_t, int64_t> range_of(const Symbol& symbol);

  const std::vector<Expr>& assumptions() const { return assumptions_; }
  const std::vector<Expr>& choices() const { return choices_; }
  const std::vector<Expr>& preferences() const { return preferences_; }
  const std::vector<Expr>& useful_sizes() const { return useful_sizes_; }

 private:
  bool ask(const Expr& condition, Assume needed);
  bool answer(const Expr& closed, bool is_assumed);

  std::vector<Tensor> tensors_;
  const Values& sample_;
  Assume assume_;
  Substitution definitions_;  // over the arguments alone
  std::unordered_map<Symbol, bool> is_extent_;
  std::unordered_map<Symbol, std::pair<int64_t, int64_t>> ranges_;
  std::unordered_map<Tensor, std::optional<size_t>> unit_dimensions_;
  ExprMap<bool> assumed_, chosen_;
  std::vector<Expr> assumptions_, choices_, preferences_, useful_sizes_;
};

}  // namespace tilec
