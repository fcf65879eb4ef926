// Matches a caller's arguments with one checked kernel.
#pragma once

#include "jit/function.h"
#include "jit/plan.h"

namespace tilec::jit {

/// What the front end needs to know of these arguments.
Instance instance_for(const Declaration& declaration, const Options& options, const Target* target,
                      std::span<const Value> arguments);

/// A scalar argument in its parameter's type.
Number scalar_number(const Kernel& kernel, const Argument& argument, const Value& value);

/// Each of `input_symbols` with its value.
Values values_of(const Kernel& kernel, const Inputs& inputs);

class Signature {
 public:
  /// `kernel` was checked for `arguments`.
  Signature(const Declaration& declaration, Kernel kernel, std::span<const Value> arguments);

  const Kernel& kernel() const { return kernel_; }

  /// Whether checking for these arguments would give the same kernel.
  bool selects(std::span<const Value> arguments) const;

  /// Throws unless the kernel may run on the arguments. Adds the tensors' memory to `regions`.
  Inputs bind(const Device& device, std::span<const Value> arguments, std::vector<Region>& regions) const;

  /// See `Function::shape_outputs`.
  void shape_outputs(const Device& device, std::span<Value> arguments) const;

 private:
  /// What one slot held, as far as it could decide the compile-time parameters.
  struct Selector {
    size_t slot;
    bool present;
    std::optional<TensorView> input;
    std::vector<int> constant_dimensions;
  };

  Inputs read(const Device& device, std::span<const Value> arguments, bool with_outputs) const;
  void refuse_overlaps(std::span<const Value> arguments, const std::vector<Region>& regions) const;

  Kernel kernel_;
  Plan checks_;
  size_t input_count_;
  std::vector<Selector> selectors_;
  // For each of the kernel's arguments:
  std::vector<size_t> slots_;
  std::vector<std::vector<Formulas::Slot>> output_extents_;
  Formulas shapes_;
  std::set<std::pair<size_t, size_t>> harmless_aliases_;
};

}  // namespace tilec::jit
