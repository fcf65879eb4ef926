#include "emit/writer.h"

#include <array>
#include <climits>

#include "emit/spelling.h"

namespace tilec {
namespace {

constexpr size_t page_width = 120;
constexpr size_t indent_width = 2;
constexpr size_t longest_quote = 160;

bool continues_a_character(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

/// NVRTC copies the path of a `#line` into PTX with no escapes.
std::string plain_path(std::string path) {
  std::erase_if(path, [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; });
  return path;
}

/// The last of the least nested spaces after a comma or an operator that leaves at most `room` characters before it.
size_t best_break(std::string_view code, size_t room) {
  constexpr std::array<std::string_view, 6> signs{",", " ||", " &&", " :", " ?", " +"};
  size_t best = std::string_view::npos;
  std::pair best_cost{INT_MAX, signs.size()};
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < code.size() && (i <= room || best == std::string_view::npos); ++i) {
    if (code[i] == '"') in_string = !in_string;
    if (in_string) {
      if (code[i] == '\\') ++i;
      continue;
    }
    if (code[i] == '(' || code[i] == '[' || code[i] == '{') ++depth;
    if (code[i] == ')' || code[i] == ']' || code[i] == '}') --depth;
    for (size_t rank = 0; code[i] == ' ' && rank < signs.size(); ++rank) {
      if (!code.substr(0, i).ends_with(signs[rank]) || std::pair(depth, rank) > best_cost) continue;
      best = i;
      best_cost = {depth, rank};
    }
  }
  return best;
}

}  // namespace

void Writer::line(std::string_view content) {
  const bool is_directive = content.starts_with('#');
  const bool may_break = !is_directive && !content.starts_with("//");
  size_t indent = content.empty() || is_directive ? 0 : indent_;
  do {
    const size_t room = page_width - std::min(indent, page_width / 2);
    const size_t end = may_break && content.size() > room ? best_break(content, room) : std::string_view::npos;
    if (has_line_info_ && cited_.file && may_break)
      code_ += text("#line {} {}\n", cited_.line, as_literal(plain_path(cited_.file->path)));
    code_.append(indent, ' ').append(content.substr(0, end)) += '\n';
    content.remove_prefix(end == std::string_view::npos ? content.size() : end + 1);
    indent = indent_ + 2 * indent_width;
  } while (!content.empty());
}

void Writer::open() {
  names_.open();
  indent_ += indent_width;
}

void Writer::close() {
  names_.close();
  indent_ -= indent_width;
}

void Writer::cite(const Span& where) {
  if (!where.file || (where.file == cited_.file && where.line == cited_.line)) return;
  cited_ = where;
  std::string quote = source_line(where);
  quote.erase(0, quote.find_first_not_of(" \t"));
  if (quote.size() > longest_quote) {
    size_t end = longest_quote;
    while (end > 0 && continues_a_character(quote[end])) --end;
    quote.replace(end, std::string::npos, "...");
  }
  line(as_comment(text("// {}: {}", position_of(where), quote)));
}

void Writer::end_citing() {
  if (!has_line_info_ || !cited_.file) return;
  cited_ = {};
  line("#line 1 \"<generated>\"");
}

void Writer::let(const Let& let) {
  const std::string value = exprs_.loose(let.value);  // while the symbol still means what it did before
  line(text("{}{} {} = {};", let.symbol->is_mutable ? "" : "const ", type_name(let.symbol->type),
            names_.declare(let.symbol), value));
}

}  // namespace tilec
