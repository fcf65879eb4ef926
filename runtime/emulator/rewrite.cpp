#include "emulator/rewrite.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <string_view>

#include "tree/error.h"

namespace tilec::emulator {
namespace {

struct Token {
  std::string space;  // what precedes it, line markers included
  std::string text;
};

bool in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || static_cast<unsigned char>(c) > 127;
}

std::vector<Token> tokenize(const std::string& source) {
  std::vector<Token> tokens;
  for (std::size_t at = 0; at < source.size();) {
    const std::size_t space = at;
    while (at < source.size() && (source[at] == '#' || std::isspace(static_cast<unsigned char>(source[at])) != 0))
      at = source[at] == '#' ? std::min(source.find('\n', at), source.size()) : at + 1;
    const std::size_t start = at;
    const char first = source[at++];
    const bool number = first >= '0' && first <= '9';
    if (first == '"' || first == '\'') {
      while (at < source.size() && source[at] != first) at += source[at] == '\\' ? 2 : 1;
      ++at;
    } else if (in_word(first)) {
      while (in_word(source[at]) || (number && source[at] == '\'')) ++at;
    }
    tokens.push_back({source.substr(space, start - space), source.substr(start, at - start)});
  }
  return tokens;
}

std::string unquoted(const std::string& literal) {
  std::string result;
  for (std::size_t i = 1; i + 1 < literal.size(); ++i) {
    const bool escaped = literal[i] == '\\';
    i += escaped ? 1 : 0;
    result += escaped && (literal[i] == 'n' || literal[i] == 't') ? ' ' : literal[i];
  }
  return result;
}

class Rewriter {
 public:
  explicit Rewriter(const std::string& source) : tokens_(tokenize(source + "\n;")) {}

  HostSource run() {
    for (std::size_t i = 0; i < tokens_.size(); ++i) {
      if (at(i) == "__attribute__") rewrite_attributes(i);
      // g++ first tries `if (f32(f(i64(x), i64(x))) > 1)` as a declaration of f, and refuses its two parameters x.
      if (at(i) == "if" && at(i + 1) == "(" && at(i + 3) == "(") tokens_[i + 2].space += "(void)0, ";
    }
    // Backwards, so that a statement among another's operands is done first.
    for (std::size_t i = tokens_.size(); i-- > 0;) {
      if (at(i) == "asm" || at(i) == "__asm__" || at(i) == "__asm") rewrite_asm(i);
    }
    for (const Token& token : tokens_) result_.text += token.space + token.text;
    return std::move(result_);
  }

 private:
  const std::string& at(std::size_t i) const {
    if (i >= tokens_.size()) throw Error({}, "the source ends in the middle of a declaration or statement");
    return tokens_[i].text;
  }

  /// The first token from `i` on that is one of `stops` and stands outside brackets, or that closes a bracket around.
  std::size_t find(std::size_t i, std::string_view stops = "") const {
    for (int depth = 0; i < tokens_.size(); ++i) {
      if (at(i).size() != 1) continue;
      const char c = at(i)[0];
      if (depth == 0 && stops.find(c) != std::string_view::npos) break;
      if (c == '(' || c == '[' || c == '{') ++depth;
      if ((c == ')' || c == ']' || c == '}') && depth-- == 0) break;
    }
    return i;
  }

  std::string spelling(std::size_t from, std::size_t to) const {
    std::string result;
    for (std::size_t i = from; i < to; ++i) result += (tokens_[i].space.empty() ? "" : " ") + at(i);
    return result;
  }

  void replace(std::size_t from, std::size_t to, const std::string& replacement) {
    for (std::size_t i = from; i < to; ++i) tokens_.at(i).text = i == from ? replacement : "";
  }

  std::string take_strings(std::size_t& i) const {
    std::string result;
    while (at(i).starts_with('"')) result += unquoted(at(i++));
    return result;
  }

  struct Declaration {
    std::size_t first, last;                        // `last` is its `;`, its `{` or the `(` of its parameters
    std::map<std::string, std::string> attributes;  // with their arguments
    std::vector<std::size_t> rest;                  // the other tokens
  };

  Declaration declaration_around(std::size_t i) const {
    while (i > 0 && at(i - 1) != ";" && at(i - 1) != "{" && at(i - 1) != "}") --i;
    Declaration result{.first = i};
    for (; at(i) != ";" && at(i) != "(" && at(i) != "{"; ++i) {
      if (at(i) == "__attribute__") {
        for (i += 2; at(i) != ")"; i = find(i + 1, ","))
          result.attributes[at(i + 1)] = at(i + 2) == "(" ? spelling(i + 3, find(i + 3)) : "";
        ++i;
      } else {
        result.rest.push_back(i);
        if (at(i) == "[") i = find(i + 1);
      }
    }
    result.last = i;
    return result;
  }

  void rewrite_attributes(std::size_t i) {
    for (std::size_t name = i + 3; at(name - 1) != ")"; name = find(name, ",") + 1) {
      if (at(name) == "global") record_kernel(declaration_around(i));
      if (at(name) == "shared") {
        rewrite_shared(declaration_around(i));
        return;
      }
    }
  }

  void record_kernel(Declaration kernel) {
    const std::size_t body = find(kernel.last + 1) + 1;
    if (at(body) != "{") return;
    tokens_.at(find(body + 1) + 1)
        .space.insert(0, text(R"( extern "C" __attribute__((visibility("default"))) emu_record )"
                              "emu_kernel_{0} = {{emu_launcher<{0}>::run, {{{1}}}, {{{2}}}, {{{3}}}}};",
                              at(kernel.last - 1), kernel.attributes["cluster_dims"],
                              kernel.attributes["launch_bounds"], kernel.attributes["amdgpu_flat_work_group_size"]));
  }

  void rewrite_shared(const Declaration& declaration) {
    std::string type;
    std::size_t name = 0;
    for (const std::size_t i : declaration.rest) {
      if (at(i) == "[") break;
      if (name != 0 && at(name) != "extern" && at(name) != "static") type += spelling(name, name + 1);
      name = i;
    }
    const std::string identifier = at(name);
    std::string extents;
    for (const std::size_t i : declaration.rest) extents += at(i) == "[" ? spelling(i, find(i + 1) + 1) : "";
    const std::string alias = text("emu_shared_{}", ++shared_declarations_);
    const std::string use = text("(*({}*)emu_shared({}, {}))", alias, shared_declarations_,
                                 extents.starts_with("[]") ? "0" : "sizeof(" + alias + ")");
    replace(declaration.first, declaration.last, text("typedef {} {}{}", type, alias, extents));
    for (std::size_t i = declaration.last, end = find(i); i < end; ++i) {
      if (at(i) == "__attribute__") i = find(i + 2);
      if (at(i) == identifier && at(i - 1) != ".") tokens_[i].text = use;
    }
  }

  void rewrite_asm(std::size_t first) {
    std::size_t i = find(first, "(") + 1;
    const std::size_t end = find(i);
    AsmStatement statement{.text = take_strings(i)};
    std::string words;
    for (int colons = 0; i < end && colons < 3;) {
      if (at(i) == ":" || at(i) == ",") {
        colons += at(i++) == ":" ? 1 : 0;
        continue;
      }
      const std::string constraint = take_strings(i);
      if (constraint.empty() || at(i) != "(") throw Error({}, "cannot read '{}'", spelling(first, end + 1));
      const std::size_t close = find(i + 1);
      words += ", (emu_word)" + bind(statement, constraint.back(), colons == 1, spelling(i, close + 1));
      i = close + 1;
    }
    if (statement.text.empty()) {
      replace(first, end + 1, "(void)0");
      return;
    }
    std::string prelude;
    if (statement.text.find("wgmma.mma_async") != std::string::npos) {  // it goes on reading its operands' registers
      prelude = text("emu_execute({}), ", result_.statements.size());
      result_.statements.push_back({.text = "watch_operands;"});
    }
    replace(first, end + 1, text("({}emu_execute({}, 0, 0, 0, 0, 0{}))", prelude, result_.statements.size(), words));
    result_.statements.push_back(std::move(statement));
  }

  static std::string bind(AsmStatement& statement, char kind, bool is_output, const std::string& operand) {
    const int bytes = kind == 'h' ? 2 : kind == 'r' || kind == 'f' ? 4 : 8;
    statement.bindings.push_back({bytes, is_output});
    if (is_output) return "&" + operand;
    if (kind == 'f') return "__builtin_bit_cast(unsigned, (float)" + operand + ")";
    if (kind == 'd') return "__builtin_bit_cast(emu_word, (double)" + operand + ")";
    return (bytes == 2 ? "(unsigned short)" : bytes == 4 ? "(unsigned)" : "") + operand;
  }

  std::vector<Token> tokens_;
  HostSource result_;
  int shared_declarations_ = 0;
};

}  // namespace

HostSource rewrite_for_host(const std::string& preprocessed) { return Rewriter(preprocessed).run(); }

}  // namespace tilec::emulator
