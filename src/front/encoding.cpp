#include "front/encoding.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <map>
#include <set>

namespace tilec::front {
namespace {

/// An index, and the place value at which the piece starts.
using Piece = std::pair<int, int64_t>;

/// The pieces whose XOR is one piece of a stored index.
using Row = std::set<Piece>;

bool covers(const IndexDigit& digit, const Piece& piece) {
  return piece.first == digit.index && piece.second >= digit.divisor &&
         (digit.modulus == 0 || piece.second < digit.divisor * digit.modulus);
}

Row operator^(const Row& a, const Row& b) {
  Row sum;
  std::set_symmetric_difference(a.begin(), a.end(), b.begin(), b.end(), std::inserter(sum, sum.end()));
  return sum;
}

std::set<Piece> pieces_of(const Encoding& encoding, const EncodingSyntax& syntax) {
  std::set<Piece> pieces;
  for (size_t i = 0; i < syntax.indices.size(); ++i) pieces.emplace(i, 1);
  for (size_t e = 0; e < encoding.size(); ++e) {
    const bool is_mixed = encoding[e].size() > 1;
    for (const auto& [index, divisor, modulus] : encoding[e]) {
      if (is_mixed && !std::has_single_bit(static_cast<uint64_t>(modulus))) {
        throw Error(syntax.entries[e].where, "each digit of an XOR needs a modulus that is a power of two")
            .help("write it as i % 8 or i / 4 % 8");
      }
      pieces.emplace(index, divisor);
      if (modulus != 0) pieces.emplace(index, divisor * modulus);
      for (int64_t bit = 2; is_mixed && bit < modulus; bit *= 2) pieces.emplace(index, divisor * bit);
    }
  }
  for (auto low = pieces.begin(), high = low; low != pieces.end() && ++high != pieces.end(); ++low) {
    if (low->first != high->first || high->second % low->second == 0) continue;
    throw Error(syntax.name.where,
                "'{}' is not one to one: it cuts '{}' at {} and at {}, and neither divides the other", syntax.name.text,
                syntax.indices[low->first].text, low->second, high->second);
  }
  return pieces;
}

std::vector<Row> rows_of(const std::vector<IndexDigit>& digits, const std::set<Piece>& pieces) {
  std::vector<Row> rows;
  for (const IndexDigit& digit : digits) {
    size_t position = 0;
    for (const Piece& piece : pieces) {
      if (!covers(digit, piece)) continue;
      if (position == rows.size()) rows.emplace_back();
      rows[position] = rows[position] ^ Row { piece };
      ++position;
    }
  }
  return rows;
}

std::string digit_text(const std::set<Piece>::const_iterator& piece, const std::set<Piece>& pieces,
                       const EncodingSyntax& syntax) {
  std::string digit = syntax.indices[piece->first].text;
  if (piece->second > 1) digit += text(" / {}", piece->second);
  const auto next = std::next(piece);
  return next != pieces.end() && next->first == piece->first ? text("{} % {}", digit, next->second / piece->second)
                                                             : digit;
}

}  // namespace

Encoding checked_encoding(Encoding encoding, const EncodingSyntax& syntax) {
  const std::set<Piece> pieces = pieces_of(encoding, syntax);
  std::map<Piece, Row> pivots;
  std::optional<size_t> redundant;
  for (size_t e = 0; e < encoding.size(); ++e) {
    for (Row row : rows_of(encoding[e], pieces)) {
      while (!row.empty() && pivots.contains(*row.begin())) row = row ^ pivots[*row.begin()];
      if (row.empty()) redundant = e;
      if (!row.empty()) pivots[*row.begin()] = row;
    }
  }
  for (auto piece = pieces.begin(); piece != pieces.end(); ++piece) {
    if (pivots.contains(*piece)) continue;
    const std::string lost = digit_text(piece, pieces, syntax);
    throw Error(syntax.name.where, "'{}' is not one to one: it loses {}", syntax.name.text, lost)
        .help("add {} as an entry", lost);
  }
  if (redundant) {
    throw Error(syntax.entries[*redundant].where, "'{}' is not one to one: this entry repeats what the others hold",
                syntax.name.text);
  }
  // Among equally wide digits, the first is one that no plain entry holds: the digit that the others scramble.
  const auto rank = [&](const IndexDigit& digit) {
    const bool is_held = std::any_of(encoding.begin(), encoding.end(), [&](const std::vector<IndexDigit>& entry) {
      return entry.size() == 1 && covers(entry[0], {digit.index, digit.divisor});
    });
    return std::pair(-digit.modulus, is_held);
  };
  for (std::vector<IndexDigit>& digits : encoding) {
    std::iter_swap(digits.begin(), std::min_element(digits.begin(), digits.end(),
                                                    [&](const auto& a, const auto& b) { return rank(a) < rank(b); }));
  }
  return encoding;
}

}  // namespace tilec::front
