// What an expression stands for while a kernel is checked, and the wording of messages about it.
#pragma once

#include "front/numbers.h"
#include "front/unit.h"

namespace tilec::front {

struct Value;
struct Scope;

/// The result of a call that returns nothing.
struct Nothing {};

/// A name whose definition has an error. Thrown when it is used, so that one mistake gives one message.
struct Broken {};

/// A `var`. The numbers are positions among the enclosing conditions.
struct Mutable {
  Symbol symbol;
  size_t function_starts, declared_at;
};

/// Null when the tensor is optional and absent.
struct TensorValue {
  Tensor tensor;
  std::string name;
};

/// Several axes stand together only as the one axis parameter of a function.
struct AxisValue {
  Axes axes;
  Expr lo = nullptr;
  int64_t tile = 0;
};

/// With no `function`, a built-in one or one from the library.
struct Callable {
  std::string name;
  std::shared_ptr<const Function> function = nullptr;
  const Scope* scope = nullptr;
};

struct Sequence {
  std::shared_ptr<const std::vector<Value>> members;
  bool is_list;  // else a tuple
};

struct EncodingValue {
  const EncodingSyntax* syntax;
  const Scope* scope;
  std::shared_ptr<const std::vector<Value>> arguments;
};

struct Value {
  using Held = std::variant<Nothing, Broken, Numeric, Mutable, Scalar, TensorValue, AxisValue, Callable, Sequence,
                            EncodingValue, std::string>;
  Held held;
  Span where;

  // Out of line: the variant's own are slow to compile.
  Value(Held held = {}, Span where = {});
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  template <class T>
  const T* as() const {
    return std::get_if<T>(&held);
  }
};

/// Names that are not found in the outermost scope are its file's, then the library's.
struct Scope {
  const Scope* parent;
  const Unit* unit;  // null inside the library
  std::unordered_map<std::string, Value> names = {};
};

Value tuple_of(std::vector<Value> members, const Span& where);

/// A tuple's members, or else the value alone.
std::vector<Value> members_of(const Value& value);

/// Changes each number in a value, through tuples and lists.
Value map_numbers(const Value& value, const std::function<Numeric(const Numeric&)>& change);

/// Whether two types, functions or constants are the same one.
bool same_value(const Value& a, const Value& b);

// Each of these throws unless the value is of its kind. An axis serves as a number, and a tensor as a condition.
Numeric number_of(const Value& value);
Expr condition_of(const Value& value);
Expr index_of(const Value& value);
Scalar type_of(const Value& value);
Tensor tensor_of(const Value& value);
Axes axes_in(const Value& value);
Axis axis_of(const Value& value);

/// "a tensor", "a value of type f32", ...
std::string describe(const Value& value);

/// "the axis m" or "the axes m, n".
std::string describe(const Axes& axes);

/// "1 index", "2 indices".
std::string counted(size_t count, const std::string& one, const std::string& several = {});

Error wrong_kind(const Value& value, const std::string& wanted);

/// Adds "did you mean", if one of the known names is close.
Error suggesting(const Error& error, const std::string& name, const std::vector<std::string>& known);

}  // namespace tilec::front
