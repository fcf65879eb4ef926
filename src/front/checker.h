// Checks one kernel and builds its checked form, in one walk that inlines every call. The walk is spread over the
// files that head its members below.
#pragma once

#include "front/needs.h"
#include "front/value.h"

namespace tilec::front {

/// `NAME = value` lines that fix parameters which the tuner may pick.
using Pins = std::map<std::string, KnobSyntax>;

Pins pins_among(const std::vector<std::string>& settings);
std::vector<std::string> knob_names();
Error unknown_knob(const KnobSyntax& knob, const std::vector<std::string>& known);
std::vector<std::string> builtin_names();

bool reads_variable(const Expr& expr);
void refuse_extra_axes(const Expr& value, const Axes& axes, const std::string& owner, const Span& where);

/// Greater than the serial of every symbol and axis so far, and less than that of any to come.
int64_t serial_now();

/// A look-up passes over names of other kinds, so that a value may be called `max` or `index`.
enum class Wanted : uint8_t { anything, function, type };

/// Ends the check at once, past every statement's recovery.
struct GiveUp : Error {
  using Error::Error;
};

class Checker {
 public:
  /// Checks the kernel's parameters and arguments. All four must outlive the checker.
  Checker(const ParsedModule::Contents& module, const KernelSyntax& syntax, const Instance& instance, const Pins& pins);

  /// What the first schedule that may apply pins.
  Pins scheduled_pins();

  std::vector<FixedParameter> fixed_parameters();
  Kernel pinning_conditions();

  Kernel check();

 private:
  friend struct Builtins;

  /// One inlined call.
  struct Frame {
    const Function* function;
    const Frame* caller;
    Block* block;  // where its statements go, outside its loops
    size_t first_condition;
    int64_t loop_starts = 0;                           // the serial at which its outermost open loop began
    std::vector<std::pair<Expr, Value>> returns = {};  // each with where it is taken
    std::vector<Symbol> loop_exits = {};               // the flags of the returns inside its open loops
  };

  /// Where in the program the walk is.
  struct Place {
    Block* block = nullptr;
    Scope* scope = nullptr;
    Frame* frame = nullptr;
    Conditions conditions;
    std::optional<size_t> loop;  // how many of the conditions are outside the innermost loop
    int parallel = 0;            // the number of the enclosing block
    bool on_host = true;
    bool is_precise = false;
  };

  /// Goes back to the present place at the end of a C++ block.
  class Excursion {
   public:
    explicit Excursion(Checker& checker) : checker_(checker), saved_(checker.place_) {}
    ~Excursion() { checker_.place_ = std::move(saved_); }

   private:
    Checker& checker_;
    Place saved_;
  };

  /// One step of work and one level of depth, for as long as it lives.
  class Descent {
   public:
    Descent(Checker& checker, const Span& where);
    ~Descent() { --checker_.depth_; }

   private:
    Checker& checker_;
  };

  struct Call {
    std::string name;
    std::vector<Value> axes, arguments;
    Span where;
  };

  /// An element of a tensor, for each element of the indices' axes.
  struct Access {
    Tensor tensor;
    std::vector<Expr> indices;
    Span where;
  };

  /// A load or a reindexing, which `??` may follow.
  struct Lookup {
    Scalar type;
    bool takes_fill;  // `read` itself gives the fill where a requirement fails
    Requirements requirements;
    std::function<Numeric(const Requirements&, const Expr& fill)> read;

    Numeric checked() const { return read(requirements, zero(type)); }
  };

  /// What the knobs of one `parallel` block can name.
  struct Subjects {
    std::set<std::string> axes, tensors, values;
  };

  // ---- names.cpp: scopes, errors and the block being built.
  void open_scope();
  Scope* file_scope(const Unit* unit);
  void define(const std::string& name, Value value);
  Value look_up(const std::string& name, const Span& where, Wanted wanted = Wanted::anything);
  Scalar element_type(const TypeSyntax& type);
  Value item_value(const std::string& name, const Item& item, const Span& where);
  Error unknown_name(const std::string& name, const Span& where, Wanted wanted) const;
  bool attempt(const std::function<void()>& work);
  void report(const Error& error);
  void warn(const Span& where, const std::string& message, const std::string& help);
  void throw_reported() const;
  void step(const Span& where);
  void step_through(const Value& value);
  void emit(Stmt::Node node, const Span& where);
  void emit_where_needed(Block block, const Span& where);
  Expr let(const std::string& name, const Expr& value, const Span& where, const Axes& more_axes = {});
  Expr shared(const std::string& name, const Expr& value, const Span& where);
  Expr frozen(const std::string& name, const Expr& value, const Span& where);
  void assume(const Expr& condition, const Span& where);
  Value pure(const std::string& what, bool keeps_lets, Block& rest, const std::function<Value()>& work);
  Value written_out(const Expression& expression, const std::string& what);
  Value constant_value(const Expression& expression, const std::string& what);
  int64_t constant_integer(const Expression& expression, const std::string& what, int64_t least);

  // ---- expressions.cpp
  Value evaluate(const Expression& expression);
  Value::Held evaluate_node(const Expression& expression);
  std::vector<Value> evaluate_all(const std::vector<Expression>& expressions, size_t first = 0);
  Value evaluate_if(const Expr& condition, const Expression& expression);
  Numeric unary(const Expression& expression);
  Numeric binary(const Expression& expression);
  Numeric logical(const Expression& expression);
  Numeric arithmetic(const std::string& spelling, const Value& left, const Value& right, const Span& where);
  Numeric compute(Op op, std::vector<Numeric> operands, const Span& where);
  Value either_value(const Expr& condition, const Value& then, const Value& otherwise, const Span& where);
  Numeric member(const Expression& expression);

  // ---- accesses.cpp: whatever stands in square brackets and is not called.
  Value::Held indexed(const Expression& expression);
  Numeric with_fallback(const Expression& expression);
  Lookup lookup(const Value& base, const Expression& expression);
  Lookup load_of(const Access& access);
  Lookup reindexing(const Value& base, const Expression& expression);
  Lookup picking(const Value& list, const Value& index, const Span& where);
  Access access(const Value& base, const Expression& expression);
  Access destination(const Expression& expression);
  Expr stored_value(const Access& access, const Value& value);
  Expr prepare_write(const Access& access);

  // ---- calls.cpp
  Value call(const Expression& expression);
  Value apply(const Value& callee, Call call);
  Value inline_call(const Function& function, const Scope* scope, const Call& call);
  Value run_function(const Function& function, const Call& call);
  Value native_call(const Function& function, const Call& call);
  Value as_declared(const Value& value, const TypeSyntax& type, const std::string& name);
  void leave_function(const Value& value, const Span& where);
  Combiner combiner(const Value& function, const std::vector<Expr>& values, const Span& where);

  // ---- builtins.cpp
  std::optional<Value> builtin(const Call& call);
  std::optional<Value> special_form(const std::string& name, const Expression& call);

  // ---- statements.cpp. `run` is true if what follows cannot be reached.
  bool run(const std::vector<Statement>& statements);
  bool run(const Statement& statement);
  bool run_into(Block& block, const std::vector<Statement>& statements);
  void refuse_misplaced(const Statement& statement) const;
  Value operand(const Expression& expression);
  void declare_temp(const Statement& statement);
  std::pair<Expr, Expr> bounds(const Expression& range);
  AxisValue whole_axis(const Expression& binding);
  Range range(const Expression& binding);
  void parallel(const Statement& statement);
  void loop(const Statement& statement, size_t level);
  bool conditional(const Statement& statement);
  void require(const Statement& statement);

  // ---- variables.cpp
  void declare(const Statement& statement);
  Value bind(const Name& name, const Value& value);
  Mutable declare_variable(const Variable& variable, const Value& value);
  Axes declared_axes(const TypeSyntax& type);
  void assign(const Statement& statement);
  Value assigned_name(const Expression& name);
  void assign_variable(const Mutable& variable, const Value& value, const Span& where);
  void declare_function(const Statement& statement);

  // ---- parameters.cpp
  void bind_parameters(const std::map<std::string, int64_t>& sizes);
  Value parameter_value(const ParameterSyntax& parameter, const std::map<std::string, int64_t>& sizes);
  Value like_default(const ParameterSyntax& parameter, const Value& fallback, const Value& given);

  // ---- signature.cpp
  std::map<std::string, int64_t> inferred_sizes();
  bool is_present(const SlotSyntax& slot) const;
  TensorInfo tensor_without_shape(const SlotSyntax& slot);
  Encoding encoding_of(const Value& value, size_t rank);
  IndexDigit digit_of(const Expression& expression, const EncodingSyntax& encoding);
  Argument scalar_argument(const SlotSyntax& slot);
  Tensor tensor_argument(const SlotSyntax& slot, TensorInfo tensor);
  bool is_unbound(const Expression& expression) const;
  std::optional<std::pair<std::string, int64_t>> size_with_offset(const Expression& size);
  void bind_arguments();
  void check_size(const TensorInfo& tensor, size_t dimension, const Span& where);
  void check_extents(const TensorInfo& tensor);

  // ---- schedules.cpp
  Expr schedule_condition(const ScheduleSyntax& schedule);
  void add_schedule(const ScheduleSyntax& schedule, const Expr& when);
  bool agrees_with(const KnobSyntax& pin);
  void check_subjects(const Knob& knob);

  const ParsedModule::Contents& module_;
  const KernelSyntax& syntax_;
  const Instance& instance_;
  const Pins& pins_;

  Kernel kernel_;
  Place place_;
  Needs needs_;
  std::deque<Scope> scopes_;
  std::map<const ConstantSyntax*, Value> constants_;
  std::vector<const ConstantSyntax*> open_constants_;
  std::set<std::string> assigned_by_functions_;  // a call may change these variables in the middle of an expression
  std::map<int, Subjects> subjects_;             // 0: the host's
  std::map<Symbol, Symbol> size_extents_;  // each size that a shape binds, with the extent that it equals, if one does
  std::vector<Error> errors_;
  size_t failures_ = 0;  // pieces of work that were dropped
  int steps_ = 0, depth_ = 0, conditions_made_ = 0;
};

}  // namespace tilec::front
