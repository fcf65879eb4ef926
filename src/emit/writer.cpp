#include "emit/writer.h"

#include "emit/spelling.h"

namespace tilec {
namespace {

constexpr size_t page_width = 120;
constexpr size_t indent_width = 2;
constexpr size_t longest_quote = 160;

bool continues_a_character(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

}  // namespace

void Writer::line(std::string_view content) {
  if (!content.empty() && content[0] != '#') code_.append(indent_, ' ');
  code_ += content;
  code_ += '\n';
}

void Writer::list(const std::string& head, const std::vector<std::string>& items, std::string_view tail,
                  std::string_view separator) {
  std::string current = head + '(';
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0 && indent_ + current.size() + items[i].size() + tail.size() + separator.size() + 2 > page_width) {
      line(text("{}{}", current, separator));
      current.assign(2 * indent_width, ' ');
    } else if (i > 0) {
      current += text("{} ", separator);
    }
    current += items[i];
  }
  line(text("{}){}", current, tail));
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

void Writer::let(const Let& let) {
  const std::string value = exprs_.loose(let.value);  // while the symbol still means what it did before
  line(text("{}{} {} = {};", let.symbol->is_mutable ? "" : "const ", type_name(let.symbol->type),
            names_.declare(let.symbol), value));
}

}  // namespace tilec
