#include "emit/spelling.h"

#include <algorithm>

namespace tilec {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) { return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
bool is_control(char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7F'; }

/// Unicode's line separators and changes of direction, which make code look like what it is not.
bool starts_with_separator(std::string_view words) {
  const std::string_view first = words.substr(0, 3);
  const auto between = [&](char plane, char low, char high) {
    return first.size() == 3 && first[0] == '\xE2' && first[1] == plane && first[2] >= low && first[2] <= high;
  };
  return between('\x80', '\xA8', '\xAE') || between('\x81', '\xA6', '\xA9');
}

}  // namespace

std::string_view next_identifier(std::string_view& code) {
  while (!code.empty()) {
    size_t length = 1;
    if (is_word(code[0])) {
      while (length < code.size() && is_word(code[length])) ++length;
    } else if (code[0] == '/' && code.starts_with("//")) {
      length = code.find('\n');
    } else if (code[0] == '"') {
      while (length < code.size() && code[length] != '"') length += code[length] == '\\' ? 2 : 1;
      ++length;
    }
    const std::string_view token = code.substr(0, length);
    code.remove_prefix(token.size());
    if (is_word(token[0]) && !is_digit(token[0])) return token;
  }
  return {};
}

std::string as_identifier(std::string_view name) {
  std::string result;
  for (const char c : name) {
    if (!is_ascii(c)) {
      result += text("x{:02x}", static_cast<unsigned char>(c));
    } else if (is_word(c) && c != '_') {
      result += c;
    } else if (!result.empty() && result.back() != '_') {
      result += '_';
    }
  }
  return result.empty() || is_digit(result[0]) ? "v" + result : result;
}

std::string as_comment(std::string_view words) {
  std::string result;
  while (!words.empty()) {
    const bool is_separator = starts_with_separator(words);
    result += is_separator || is_control(words[0]) ? ' ' : words[0];
    words.remove_prefix(is_separator ? 3 : 1);
  }
  result.erase(result.find_last_not_of(' ') + 1);
  // A backslash at the end, or its trigraph, would pull the next line into the comment.
  if (result.ends_with('\\') || result.ends_with("?\?/")) result += " //";
  return result;
}

std::string as_literal(std::string_view words) {
  std::string result = "\"";
  for (const char c : words) {
    if (c == '\n') {
      result += "\\n";
    } else if (is_control(c) || !is_ascii(c)) {
      result += text("\\{:03o}", static_cast<unsigned char>(c));
    } else {
      if (c == '"' || c == '\\' || (c == '?' && result.back() == '?')) result += '\\';
      result += c;
    }
  }
  return result + '"';
}

std::string position_of(const Span& where) {
  const std::string& path = where.file->path;
  return text("{}:{}", path.substr(path.rfind('/') + 1), where.line);
}

std::vector<std::string_view> lines_of(std::string_view words) {
  std::vector<std::string_view> lines;
  while (!words.empty()) {
    lines.push_back(words.substr(0, words.find('\n')));
    words.remove_prefix(std::min(lines.back().size() + 1, words.size()));
  }
  return lines;
}

std::string replaced(std::string subject, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = subject.find(from, at)) != std::string::npos; at += to.size()) {
    subject.replace(at, from.size(), to);
  }
  return subject;
}

}  // namespace tilec
