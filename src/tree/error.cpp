#include "tree/error.h"

#include <algorithm>

namespace tilec {
namespace {

bool starts_code_point(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) != 0x80; }

}  // namespace

std::string source_line(const Span& where) {
  if (!where.file) return {};
  const std::string& source = where.file->text;
  size_t start = 0;
  for (int line = 1; line < where.line && start < source.size(); ++line) {
    start = std::min(source.find('\n', start), source.size() - 1) + 1;
  }
  return source.substr(start, source.find_first_of("\r\n", start) - start);
}

std::string render_diagnostic(const Span& where, const std::string& severity, const std::string& message) {
  if (!where.file) return text("{}: {}\n", severity, message);
  // A long line is shown only round the caret.
  constexpr int kReach = 120;
  std::string shown;
  std::string caret;
  int column = 0;
  for (const char byte : source_line(where)) {
    const bool fresh = starts_code_point(byte);
    column += fresh ? 1 : 0;
    if (column < where.column - kReach) continue;
    if (column > where.column + kReach) break;
    const bool is_control = static_cast<unsigned char>(byte) < ' ' && byte != '\t';
    shown += is_control ? '?' : byte;
    if (fresh && column < where.column) caret += byte == '\t' ? '\t' : ' ';
  }
  caret += '^' + std::string(std::clamp(where.length - 1, 0, kReach), '~');
  return text("{}:{}:{}: {}: {}\n  {}\n  {}\n", where.file->path, where.line, where.column, severity, message, shown,
              caret);
}

Error::Error(const std::vector<Error>& errors) {
  for (const Error& error : errors) rendered_ += error.rendered_;
}

Error Error::followed_by(const std::string& lines) const {
  Error longer = *this;
  longer.rendered_ += lines;
  return longer;
}

}  // namespace tilec
