// Formatting, behind {fmt}'s lightest header so that every file compiles quickly.
#pragma once

#include <fmt/base.h>

#include <string>
#include <vector>

namespace tilec {

std::string vtext(fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
std::string text(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return vtext(format.get(), fmt::make_format_args(arguments...));
}

std::string join(const std::vector<std::string>& parts, const std::string& separator = ", ");

}  // namespace tilec
