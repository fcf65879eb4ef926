// Expressions: immutable, typed as they are built, and free of effects.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "tree/error.h"
#include "tree/scalar.h"

namespace tilec {

// Symbols, axes and tensors are identities. Their names are only for people.
struct SymbolInfo;
struct AxisInfo;
struct TensorInfo;
struct ExprNode;
using Symbol = std::shared_ptr<const SymbolInfo>;
using Axis = std::shared_ptr<const AxisInfo>;
using Tensor = std::shared_ptr<const TensorInfo>;
using Expr = std::shared_ptr<const ExprNode>;

/// A set of axes, in order of declaration.
using Axes = std::vector<Axis>;
Axes unite(const Axes& a, const Axes& b);
Axes without(const Axes& a, const Axes& b);
bool contains(const Axes& axes, const Axis& axis);

struct SymbolInfo {
  std::string name;
  Scalar type;
  Axes axes;
  bool is_mutable;
  bool is_named;   // the author chose the name
  int64_t serial;  // orders identities by creation, so that no result depends on an address
};

Symbol make_symbol(std::string name, Scalar type, Axes axes = {}, bool is_mutable = false, bool is_named = false);

struct AxisInfo {
  std::string name;
  Symbol start, stop;  // checked form: the current run's bounds, bound together with the axis; stop >= start
  int size;            // tiled form: the axis is simply 0..size
  Span where;
  int64_t serial;
  bool ignores_overhang = false;  // tiled form: nothing depends on what is loaded along it from past a tensor's end
};

Axis make_axis(std::string name, Span where = {}, int size = 0, bool ignores_overhang = false);

/// `indices[index] / divisor % modulus`. A modulus of 0 is none.
struct IndexDigit {
  int index = 0;
  int64_t divisor = 1, modulus = 0;
};

/// For each stored dimension, the digits whose XOR indexes it; the first gives its extent. Empty: stored as indexed.
using Encoding = std::vector<std::vector<IndexDigit>>;

enum class Role : uint8_t { input, inout, output, scratch, on_chip };

/// What a pass made an on-chip tensor for.
enum class Contents : uint8_t {
  tile,
  kept_row,    // a value between sweeps, stored in order
  short_rows,  // end to end, as they lie in memory
};

struct TensorInfo {
  std::string name;
  Scalar type = Scalar::f32;
  Role role = Role::input;
  std::vector<Expr> shape;  // as indexed; constants when on chip
  Encoding encoding;
  Expr fill;  // null, or the scalar that an output or a `temp` starts as
  Expr pad;   // an encoded output's padding, else null
  Span where;
  // What the host binds, for each stored dimension; nothing when on chip. All are of type `index`. Strides count
  // elements; a 4-bit tensor is a tensor of bytes here.
  std::vector<Symbol> extents, strides;
  Symbol address;
  int copies = 1;  // on chip: the blocks of a cluster, each of whose own copy gets every store
  Contents contents = Contents::tile;
};

/// Completes a tensor by making its `extents`, `strides` and `address`.
Tensor make_tensor(TensorInfo tensor);

/// Where an element is stored, and the shape that the argument must have. For a 4-bit tensor the last stored index
/// counts halves of bytes, and the last stored extent bytes.
std::vector<Expr> stored_indices(const TensorInfo& tensor, const std::vector<Expr>& indices);
std::vector<Expr> stored_shape(const TensorInfo& tensor);

/// A scalar function with `@cuda` or `@hip` text. An empty text is none.
struct Native {
  std::string name, cuda, hip;
  std::vector<std::string> parameters;
};

/// A device function from runtime/device/, or one that brings its own definition. A name may carry template arguments.
/// For `printf`, the definition is the format.
struct Primitive {
  std::string name, definition;
};

// Operations that are not arithmetic, with their payload and operands. `load`, `reindex`, `dot` and `argsort` stand
// only as the whole value of a Let.
//   constant    Number
//   ref         Symbol
//   axis_index  Axis
//   native      Native (portable value, arguments...)
//   load        Tensor (indices..., mask, fill)  The fill where an index is out of range. Where the mask is false the
//                                                value is never used, and from the tiled form on it is the fill too.
//   reindex     Axis (value, index, fill)        The fill where the index is outside the axis's run.
//   dot         Axes (a, b)                      Both operands have every one of the axes. In the tiled form, a third
//                                                operand may start the sum, and an Assign may hold the dot.
//   argsort     Axis (value)                     Positions in the whole range. The value has the axis, and a wide type.
// In the threads form:
//   element     Symbol (position)                An element of an Array.
//   address     Symbol or Tensor (position)      A pointer into an Array or a tensor.
//   primitive   Primitive (arguments...)
struct ExprNode {
  using Payload = std::variant<std::monostate, Number, Symbol, Axis, Axes, Tensor, std::shared_ptr<const Native>,
                               std::shared_ptr<const Primitive>>;
  Op op;
  Scalar type;
  // A float division or math function inside `precise(...)`. From the tiled form on, also integer arithmetic that is
  // proved not to overflow, or to divide or shift by nothing negative or out of range.
  bool precise;
  Axes axes;
  std::vector<Expr> args;
  Payload payload;
  size_t hash;  // of the structure
  int size;     // the nodes below and with this one, a shared one counted at each use; saturates

  Number number() const;
  const Symbol& symbol() const;
  const Axis& axis() const;
  const Axes& contracted() const;
  const Tensor& tensor() const;  // null for the address of an Array
  const Native& native() const;
  const Primitive& primitive() const;

  std::vector<Expr> indices() const { return {args.begin(), args.end() - 2}; }
  const Expr& mask() const { return args[args.size() - 2]; }
  const Expr& fill() const { return args.back(); }
};

Expr constant(Scalar type, Number value);
Expr integer(int64_t value, Scalar type = Scalar::index);
Expr real(double value, Scalar type = Scalar::f32);  // rounds to the type
Expr boolean(bool value);
Expr zero(Scalar type);  // all bits clear
/// An object, so that lookup by argument never finds `std::ref`.
inline constexpr struct Reference {
  Expr operator()(const Symbol& symbol) const;
} ref;
std::vector<Expr> refs(const std::vector<Symbol>& symbols);
Expr axis_index(const Axis& axis);

/// Arithmetic. Constant operands fold, and so do identities that drop no axis (`x + 0`, `true && c`).
Expr make(Op op, std::vector<Expr> args, bool precise = false);
Expr cast(Scalar type, const Expr& value);
Expr bitcast(Scalar type, const Expr& value);
Expr select(const Expr& condition, const Expr& then, const Expr& otherwise);

Expr native(Native function, const Expr& portable, const std::vector<Expr>& arguments);
Expr load(const Tensor& tensor, std::vector<Expr> indices, Expr mask = nullptr, Expr fill = nullptr);
Expr reindex(const Expr& value, const Axis& axis, const Expr& index, const Expr& fill);
Expr dot(const Axes& axes, const Expr& a, const Expr& b);
Expr argsort(const Axis& axis, const Expr& value);
Expr element(const Symbol& array, const Expr& position);
Expr address(const Symbol& array, const Expr& position);
Expr address(const Tensor& tensor, const Expr& position);
Expr primitive(Scalar type, std::string name, std::vector<Expr> args = {}, std::string definition = {});

/// The same operation on other operands.
Expr with_args(const Expr& expr, std::vector<Expr> args);

// Shorthands for `make`. A number takes the other operand's type.
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
Expr operator+(const Expr& a, int64_t b);
Expr operator-(const Expr& a, int64_t b);
Expr operator*(const Expr& a, int64_t b);
Expr operator/(const Expr& a, int64_t b);
Expr operator%(const Expr& a, int64_t b);
Expr less(const Expr& a, const Expr& b);
Expr at_most(const Expr& a, const Expr& b);
Expr equals(const Expr& a, const Expr& b);
Expr both(const Expr& a, const Expr& b);
Expr either(const Expr& a, const Expr& b);
Expr negation(const Expr& a);
Expr minimum(const Expr& a, const Expr& b);
Expr maximum(const Expr& a, const Expr& b);
Expr cdiv(const Expr& a, const Expr& b);

/// The value of an integer or boolean constant.
std::optional<int64_t> integer_value(const Expr& expr);
inline bool is_true(const Expr& expr) { return integer_value(expr) == 1; }
inline bool is_false(const Expr& expr) { return integer_value(expr) == 0; }

Axes axes_of(const std::vector<Expr>& exprs);
std::vector<Expr> conjuncts(const Expr& condition);

/// Structural equality.
bool same(const Expr& a, const Expr& b);
struct ExprHash {
  size_t operator()(const Expr& expr) const { return expr->hash; }
  bool operator()(const Expr& a, const Expr& b) const { return same(a, b); }
};
template <class Value>
using ExprMap = std::unordered_map<Expr, Value, ExprHash, ExprHash>;

/// Whether the test holds for any node.
bool any_node(const Expr& expr, const std::function<bool(const Expr&)>& test);
void each_node(const Expr& expr, const std::function<void(const Expr&)>& action);

/// Rewrites from the leaves up, sharing what does not change. The rule returns null to keep a node.
Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& rule);

using Substitution = std::unordered_map<Symbol, Expr>;
Expr substitute(const Expr& expr, const Substitution& values);

/// The value of scalar arithmetic over symbols, all of which have a value.
using Values = std::unordered_map<Symbol, Number>;
Number evaluate(const Expr& expr, const Values& values);

/// In the language's syntax, for dumps and messages.
std::string to_string(const Expr& expr);

}  // namespace tilec
