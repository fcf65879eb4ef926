// Kernels that compile themselves on first use.
//
//   const Function matmul = Module::from_file("matmul.tile").kernel("matmul");
//   matmul.launch({{a, b, c}}, stream);
#pragma once

#include "jit/device.h"
#include "jit/module.h"
#include "schedule/translate.h"

namespace tilec::jit {

/// One argument. With no value, an optional tensor is absent and a scalar takes its default.
using Value = std::variant<std::monostate, TensorView, int64_t, double, uint64_t>;

struct Options {
  std::map<std::string, std::string> defines;  // `-D NAME=VALUE`
  std::vector<std::string> settings;           // `--set` lines, such as `m.tile=128`
  PrintOptions print;
  TranslateOptions::Assume assume = TranslateOptions::Assume::sizes;
  std::optional<double> tuning_seconds;  // on first use; 0: never. Unset: as TILEC_TUNE says

  // Each of these is called if set, and then no translation is taken from the disk cache.
  std::function<void(const Kernel& kernel, double seconds)> checked;
  decltype(TranslateOptions::observe) observe;
  std::function<void(const Variant& variant, const DeviceSource& source, double print_seconds)> printed;
  std::function<void(const std::string& line)> interpreter_print;
};

/// A kernel of a Module. Copies share their compiled variants, and every method is thread-safe.
class Function {
 public:
  Function(Module module, const std::string& name, Options options = {});

  const Module& module() const;
  const Declaration& declaration() const;
  const Options& options() const;

  /// Arguments are in the order of the declaration's slots; those left off the end have no value. Checks them, and
  /// starts the work without waiting for it. Throws an Error, having written nothing, if they do not fit.
  void launch(Device& device, std::span<const Value> arguments, Stream stream = nullptr) const;
  /// On the GPU that holds the tensors, or on the interpreter if the host does.
  void launch(std::span<const Value> arguments, Stream stream = nullptr) const;

  /// Gives each required output that has no value a dense view, with no `data` yet, of the type and shape that it
  /// needs. An optional output gets one if it holds a view of rank -1. There must be a Value for every slot.
  void shape_outputs(Device& device, std::span<Value> arguments) const;

  /// The checked kernel that these arguments select.
  const Kernel& checked(Device& device, std::span<const Value> arguments) const;

  /// What a launch would bind, after the same checks.
  Values bind(Device& device, std::span<const Value> arguments) const;

  // The steps to a variant, with this function's options and observers. Nothing is cached.
  Kernel check(const Instance& instance) const;
  Variant translate(const Kernel& checked, const Target& target, Values sample, TranslateOptions::Assume assume) const;
  DeviceSource print(const Variant& variant, const Target& target) const;

  /// The schedule of each variant that launches have needed, oldest first.
  std::vector<std::string> schedules() const;
  size_t variant_count() const { return schedules().size(); }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// The GPU that holds the first tensor, or else the interpreter.
Device& device_holding(std::span<const Value> arguments);

}  // namespace tilec::jit
