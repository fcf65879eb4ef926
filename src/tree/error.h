// Source positions, and the two kinds of failure: the author's (Error) and the compiler's (InternalError).
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "tree/text.h"

namespace tilec {

struct SourceFile {
  std::string path, text;
};

/// A run of characters on one line. Lines and columns count from 1, in code points. No file: no position.
struct Span {
  std::shared_ptr<const SourceFile> file;
  int line = 0, column = 0, length = 1;
};

/// The line that a span lies on, without its line ending.
std::string source_line(const Span& where);

/// `file:line:col: severity: message`, the source line and a caret, each ending in a newline.
std::string render_diagnostic(const Span& where, const std::string& severity, const std::string& message);

/// The program, its arguments or the machine is at fault. `what()` is ready to print.
class Error : public std::exception {
 public:
  template <class... A>
  Error(const Span& where, fmt::format_string<A...> format, A&&... arguments)
      : rendered_(render_diagnostic(where, "error", vtext(format.get(), fmt::make_format_args(arguments...)))) {}

  /// Several errors as one.
  explicit Error(const std::vector<Error>& errors);

  template <class... A>
  Error note(const Span& where, fmt::format_string<A...> format, A&&... arguments) const {
    return followed_by(render_diagnostic(where, "note", vtext(format.get(), fmt::make_format_args(arguments...))));
  }

  template <class... A>
  Error help(fmt::format_string<A...> format, A&&... arguments) const {
    return followed_by(render_diagnostic({}, "help", vtext(format.get(), fmt::make_format_args(arguments...))));
  }

  const char* what() const noexcept override { return rendered_.c_str(); }

 private:
  Error followed_by(const std::string& lines) const;

  std::string rendered_;
};

/// An invariant of tilec is broken.
class InternalError : public std::logic_error {
 public:
  template <class... A>
  explicit InternalError(fmt::format_string<A...> format, A&&... arguments)
      : std::logic_error(vtext(format.get(), fmt::make_format_args(arguments...))) {}
};

}  // namespace tilec
