#include "tree/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace tilec {

std::string vtext(fmt::string_view format, fmt::format_args arguments) { return fmt::vformat(format, arguments); }

std::string join(const std::vector<std::string>& parts, const std::string& separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

}  // namespace tilec
