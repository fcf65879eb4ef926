// Indented lines of C++, with the names that are in scope at each.
#pragma once

#include <utility>

#include "emit/expression.h"

namespace tilec {

class Writer {
 public:
  Writer(Platform platform, const PrintOptions& options)
      : names_(platform), exprs_(platform, options, names_), has_line_info_(options.line_info) {}
  /// For a function, which may use what `outer` has named.
  explicit Writer(const Writer* outer)
      : names_(&outer->names_), exprs_(outer->exprs_, names_), has_line_info_(outer->has_line_info_) {}
  Writer(const Writer&) = delete;
  Writer(Writer&&) = delete;
  Writer& operator=(const Writer&) = delete;
  Writer& operator=(Writer&&) = delete;
  ~Writer() = default;

  Names& names() { return names_; }
  ExprPrinter& exprs() { return exprs_; }
  const std::string& code() const { return code_; }
  std::string take_code() { return std::exchange(code_, {}); }

  /// A statement that is too long for the page goes on over further lines.
  void line(std::string_view content);

  /// Indents what follows, in a scope of its own.
  void open();
  void close();

  /// Quotes the source line in a comment, unless it was the last one quoted.
  void cite(const Span& where);

  /// What follows has no source line.
  void end_citing();

  /// Declares the symbol, `const` unless it is mutable.
  void let(const Let& let);

 private:
  Names names_;
  ExprPrinter exprs_;
  std::string code_;
  size_t indent_ = 0;
  Span cited_;
  bool has_line_info_;
};

}  // namespace tilec
