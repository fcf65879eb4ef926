// A kernel's host program, flattened so that a launch walks no tree and looks nothing up.
#pragma once

#include "jit/device.h"
#include "schedule/translate.h"

namespace tilec::jit {

/// What the host binds: `cores`, then for each argument its value, or its address, extents and strides.
std::vector<Symbol> input_symbols(const Kernel& kernel);

/// The values of `input_symbols`, in their order.
using Inputs = std::vector<Number>;

/// Scalar expressions as straight-line code over numbered slots, the first of which hold the inputs.
class Formulas {
 public:
  using Slot = uint32_t;
  using Frame = std::vector<Number>;

  Formulas() = default;
  explicit Formulas(const std::vector<Symbol>& inputs);

  /// Gives a symbol a value, which is computed only if something reads it.
  void define(const Symbol& symbol, const Expr& value);
  /// Gives a symbol a slot for the caller to fill.
  Slot reserve(const Symbol& symbol);
  /// Appends whatever code the expression still needs.
  Slot add(const Expr& expr);
  std::vector<Slot> add(const std::vector<Expr>& exprs);
  size_t size() const { return code_.size(); }

  Frame frame(const Inputs& inputs) const;
  void restart(Frame& frame, const Inputs& inputs) const;
  void run(Frame& frame, size_t from, size_t to) const;

  /// What is loaded can be run, but not added to.
  void serialize(auto& archive) { archive(code_, initial_); }

 private:
  struct Instruction {
    Op op;
    Scalar type, operand_type;
    Slot result;
    std::array<Slot, 3> operands;
  };

  static Number compute(const Instruction& instruction, const Number* frame);
  Slot new_slot(Number value = {});

  std::vector<Instruction> code_;
  Frame initial_;
  ExprMap<Slot> slots_;
  std::unordered_map<Symbol, Expr> definitions_;
};

/// One Launch with the values of its parameters.
struct Prepared {
  Invocation invocation;
  std::vector<uint64_t> words;
  std::vector<EncodedMap> maps;
  std::vector<void*> pointers;  // to those
};

class Plan {
 public:
  using Frame = Formulas::Frame;

  Plan() = default;
  /// The checks of a checked kernel.
  explicit Plan(const Kernel& checked);
  /// The launches of a variant of it.
  Plan(const Kernel& checked, const Variant& variant);

  /// Throws the first Check that fails.
  void check(const Inputs& inputs) const;
  int count_failures(const Inputs& inputs) const;

  /// Whether translating for these inputs would give this variant. Starts a frame for `run`.
  bool serves(const Inputs& inputs, Frame& frame) const;
  /// `regions` are the arguments' memory; the scratch tensors' is added. Leaves the launches in `made`, and returns
  /// whether they can be made again as they are, which is so if they needed no scratch.
  bool run(Frame& frame, Device& device, const Program& program, std::vector<Region>& regions, Stream stream,
           std::vector<Prepared>& made) const;

  void serialize(auto& archive) { archive(formulas_, guards_, steps_); }

 private:
  using Slot = Formulas::Slot;

  /// All that a variant asks of one value. Most conditions are bounds and alignments, which so need no code.
  struct Guard {
    Slot value;
    size_t ready;
    int64_t least = INT64_MIN, greatest = INT64_MAX;
    int64_t clear_bits = 0;
  };
  struct CheckStep {
    Slot holds;
    std::string message;
    Span where;
    std::vector<std::pair<Scalar, Slot>> shown;
  };
  struct ScratchStep {
    std::string name;
    Span where;
    int element_bytes;
    Slot address;
    std::vector<Slot> extents;
  };
  struct ParameterStep {
    Parameter::Kind kind;
    Scalar type = Scalar::index;
    Slot value = 0;  // the scalar, or the tensor's address
    TensorMapValue map = {};
    std::vector<Slot> extents = {}, strides = {}, box = {};
  };
  struct LaunchStep {
    size_t number;
    Slot blocks;
    std::vector<ParameterStep> parameters;
    size_t maps;
  };
  /// Runs the code up to `ready`, then acts if `active` holds. All code runs, since every operation is total.
  struct Step {
    std::variant<CheckStep, ScratchStep, LaunchStep> action;
    Slot active;
    size_t ready;
  };

  void add_guard(const Expr& condition);
  Guard& guard_of(const Expr& value);
  void add(const Block& block, const Expr& active);
  void add_scratch(const Tensor& tensor, const Expr& active);
  ParameterStep describe(const Parameter& parameter);
  template <class Visitor>
  void walk(Frame& frame, const Visitor& visitor) const;
  static void require(const CheckStep& check, const Frame& frame);
  static void prepare(const LaunchStep& step, const Frame& frame, const Program& program, Prepared& prepared);

  Formulas formulas_;
  bool launches_ = false;
  size_t launch_count_ = 0;
  std::vector<Guard> guards_;
  std::vector<Step> steps_;
};

}  // namespace tilec::jit
