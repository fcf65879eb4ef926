// Random encodings and shapes: the packed bytes follow the formula, and unpacking gives the input back.
#include <algorithm>
#include <random>

#include "support/check.h"

namespace tilec::test {
namespace {

constexpr int pad = -7;

/// `index / divisor % modulus`, XORed with another digit where there is one.
struct Entry {
  int index, divisor, modulus;
  int xor_index = -1;

  std::string spelling() const {
    const auto digit = [&](int of, int by) {
      return text("{} / {}{}", "ij"[of], by, modulus == 0 ? "" : text(" % {}", modulus));
    };
    return xor_index < 0 ? digit(index, divisor) : digit(index, divisor) + " ^ " + digit(xor_index, 1);
  }
  int at(const std::array<int, 2>& point) const {
    const int own = point.at(index) / divisor;
    return modulus == 0 ? own : own % modulus ^ (xor_index < 0 ? 0 : point.at(xor_index) % modulus);
  }
};

void check_encoding(std::mt19937& random, int tile_i, int tile_j, int rows, int columns) {
  std::array<Entry, 4> entries{{{0, tile_i, 0}, {1, tile_j, 0}, {0, 1, tile_i}, {1, 1, tile_j}}};
  if (tile_j > 1 && tile_j != 3 && tile_i % tile_j == 0 && random() % 2 == 0) entries[3].xor_index = 0;
  if (random() % 2 == 0) std::swap(entries[0], entries[1]);
  if (random() % 2 == 0) std::swap(entries[2], entries[3]);
  std::vector<std::string> spellings;
  Extents stored;
  for (const Entry& entry : entries) {
    spellings.push_back(entry.spelling());
    stored.push_back(entry.modulus != 0 ? entry.modulus
                                        : ((entry.index == 0 ? rows : columns) + entry.divisor - 1) / entry.divisor);
  }
  const std::string encoding = text("encoding E(i, j) = [{}];\n", join(spellings));
  INFO(encoding, rows, " x ", columns);

  const Array x = whole(i32, {rows, columns}, 0, 1 << 20, random());
  std::vector<Array::Element> packed(stored[0] * stored[1] * stored[2] * stored[3], pad);
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) {
      int64_t place = 0;
      for (size_t d = 0; d < entries.size(); ++d) place = place * stored[d] + entries.at(d).at({i, j});
      packed.at(place) = x(i, j);
    }
  }
  const Array y(i32, stored, packed);
  const std::string copy = " { parallel m in tiles(M), n in tiles(N) { y[m, n] = x[m, n]; } }";
  check(kernel(encoding + text("kernel pack(x: i32[M, N]) -> (y: i32[M, N] as E pad {})", pad) + copy), {{"x", x}},
        {{"y", y}});
  check(kernel(encoding + "kernel unpack(x: i32[M, N] as E, M: index, N: index) -> (y: i32[M, N])" + copy),
        {{"x", y}, {"M", int64_t{rows}}, {"N", int64_t{columns}}}, {{"y", x}});
}

TEST_CASE("random encodings pack by their formula and unpack again") {
  std::mt19937 random(4);
  constexpr std::array tiles{1, 3, 4, 16, 32};
  for (int trial = 0; trial < 10; ++trial) {
    const std::array draws{random(), random(), random(), random()};
    check_encoding(random, tiles.at(draws[0] % tiles.size()), tiles.at(draws[1] % tiles.size()),
                   1 + static_cast<int>(draws[2] % 150), 1 + static_cast<int>(draws[3] % 150));
  }
}

TEST_CASE("an encoding of huge blocks is packed a piece at a time") {
  std::mt19937 random(5);
  check_encoding(random, 256, 256, 300, 260);
}

TEST_CASE("one encoding becomes another") {
  const Function recode = kernel(R"(
    encoding Rows(i, j) = [i / 4, j / 8, i % 4, j % 8];
    encoding Columns(i, j) = [j / 4, i / 16, j % 4, i % 16];
    kernel recode(x: i32[M, N] as Rows, M: index, N: index) -> (y: i32[M, N] as Columns pad 9) {
      parallel m in tiles(M), n in tiles(N) { y[m, n] = x[m, n]; }
    })");
  const auto value = [](int i, int j, int padding) { return i < 30 && j < 21 ? 100 * i + j : padding; };
  check(
      recode,
      {{"x", table(i32, {8, 3, 4, 8}, [&](int a, int b, int c, int d) { return value(4 * a + c, 8 * b + d, -1); })},
       {"M", int64_t{30}},
       {"N", int64_t{21}}},
      {{"y", table(i32, {6, 2, 4, 16}, [&](int a, int b, int c, int d) { return value(16 * b + d, 4 * a + c, 9); })}});
}

}  // namespace
}  // namespace tilec::test
