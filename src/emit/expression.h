// Scalar expressions as C++ that means what the language says.
#pragma once

#include <optional>

#include "emit/emit.h"
#include "emit/names.h"

namespace tilec {

/// Whether an Array of this type is read a word at a time, and so must fill whole words.
bool is_packed(Scalar type);

/// Whether a node calls a function that is not in runtime/device/.
bool brings_function(const Expr& expr);

class ExprPrinter {
 public:
  ExprPrinter(Platform platform, const PrintOptions& options, Names& names)
      : platform_(platform), options_(options), names_(&names) {}
  /// It calls the functions that another has defined.
  ExprPrinter(const ExprPrinter& outer, Names& names)
      : platform_(outer.platform_), options_(outer.options_), names_(&names), native_names_(outer.native_names_) {}

  /// C++ of exactly the expression's type.
  std::string typed(const Expr& expr);

  /// For where C++ converts to that type by itself, so that `0` will do for `0ll`.
  std::string loose(const Expr& expr);

  /// As an operand of `&&`.
  std::string conjunct(const Expr& expr) { return print(expr).within(Level::logical_and); }

  /// `target = value`, or `target += ...` where the value allows it.
  std::string assignment(const Expr& target, const Expr& value);

  /// Takes note of the function that a node brings with it. Call it before anything local is named.
  void define_function(const Expr& expr);
  const std::vector<std::string>& definitions() const { return definitions_; }

 private:
  // clang-format off
  enum class Level : uint8_t {
    conditional, logical_or, logical_and, bit_or, bit_xor, bit_and, comparison, shift, sum, product, unary, postfix,
  };
  // clang-format on

  struct Code {
    std::string text;
    Level level = Level::postfix;

    std::string within(Level outer) const { return level < outer ? "(" + text + ")" : text; }
  };

  struct Infix {
    std::string_view sign;
    Level level;
    Expr left, right;
  };

  Code print(const Expr& expr);
  std::string place(const Expr& target);
  Code print_loosely(const Expr& expr);
  static Code literal(Scalar type, Number value);
  static Code float_literal(Scalar type, double value);
  std::optional<Infix> as_infix(const Expr& expr) const;
  static std::optional<Infix> as_integer_infix(const Expr& expr);
  Code infix(const Infix& parts);
  Code prefix(char sign, const Expr& operand);
  Code conditional(const Expr& expr);
  Code call(std::string_view function, const std::vector<Expr>& arguments);
  Code integer_function(const Expr& expr);
  Code float_function(const Expr& expr);
  Code conversion(Scalar to, const Expr& value);
  Code reinterpretation(Scalar to, const Expr& value);
  Code pointer(const Expr& expr);
  Code primitive_call(const Expr& expr);
  std::string native_signature(const Expr& expr) const;
  bool is_precise(const Expr& expr) const;

  Platform platform_;
  PrintOptions options_;
  Names* names_;
  std::vector<std::string> definitions_;
  std::unordered_set<std::string> defined_;
  std::unordered_map<std::string, std::string> native_names_;  // by `native_signature`
};

}  // namespace tilec
