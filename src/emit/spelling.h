// C++ as text: identifiers, and users' words made harmless inside comments and strings.
#pragma once

#include <string>
#include <string_view>

#include "tree/error.h"

namespace tilec {

/// Takes the next identifier off the front of some code, skipping comments, strings and numbers. Empty at the end.
std::string_view next_identifier(std::string_view& code);

/// The nearest thing to a name that has only ASCII letters, digits and single underscores, and starts with a letter.
std::string as_identifier(std::string_view name);

/// Text that can follow `//` and stay on its line.
std::string as_comment(std::string_view words);

/// A string literal, with its quotes.
std::string as_literal(std::string_view words);

/// `file:line`, without the file's folder, so that the output does not depend on where the source lies.
std::string position_of(const Span& where);

std::vector<std::string_view> lines_of(std::string_view words);

std::string replaced(std::string subject, std::string_view from, std::string_view to);

}  // namespace tilec
