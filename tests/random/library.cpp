// The functions, constants and encodings that random programs may use.
#include <cctype>
#include <ranges>

#include "random/program.h"

namespace tilec::test {
namespace {

// An item may use those before it.
constexpr std::pair<const char*, const char*> items[] = {
    {"Pairs", "encoding Pairs(i) = [i % 2, i / 2];"},
    {"Fours", "encoding Fours(i) = [i / 4, i % 4];"},
    {"Blocked", "encoding Blocked<A = 2, B = 8>(i, j) = [j / B, i / A, j % B, i % A];"},
    {"Swizzled", "encoding Swizzled(i, j) = [i / 8, j / 8, i % 8, j % 8 ^ i % 8];"},
    {"larger", "fn larger(a, b) { return max(a, b); }"},
    {"parity", "fn parity(a, b) { return a ^ b; }"},
    {"spread",
     "fn join(a, s, b, t) { return (min(a, b), s + t); }\n"
     "fn spread[n](x) { let (a, s) = reduce[n](join, (x, x), (highest(i32), 0)); return s - a; }"},
    {"recur",
     "fn compose(a, s, b, t) { return (a * b, s * b + t); }\n"
     "fn recur[n](x) { let (a, s) = scan[n](compose, (x | 1, x)); return s; }"},
    {"ties", "fn ties[n](x) { return round(sum[n](exp(x - max[n](x)))); }"},
    {"share", "fn share[n](x) { return round(softmax[n](x) * sum[n](exp(x - max[n](x)))); }"},
    {"total", "fn total[n](x) { return n.size > 0 ? round(mean[n](x) * n.size) : 0; }"},
    {"TABLE", "const TABLE = [3, 0, 2, 1, 2];"},
    {"fold", "fn fold(x) { if x > 1 { return x / 2 * 2 - 2; } return x; }"},
    {"steps", "fn steps(x) { var y = x; for i in 3 { if i == 2 { return y; } y += like(x, i); } return x; }"},
    {"twice", "fn twice(f, x) { return f(f(x)); }"},
    {"ordered", "fn ordered(a, b) { return (min(a, b), max(a, b)); }"},
    {"next", R"(@cuda("x + 1.0f") @hip("1.0f + x") fn next(x: f32) -> f32 { return x + 1; })"},
    {"THREE", "const THREE = steps(0x2);"},
    {"halves", "fn halves(x: i32) -> (i32, i64) { return (x >> 1, x - (x >> 1)); }"},
    {"rejoin", "fn rejoin(x) -> i32 { var (a, b) = halves(x); b += a; return max(b, lowest(i32)); }"},
    {"capped",
     "fn capped[n](x, cap) {\n"
     "  fn add(a, b) { if a + b > cap { return cap; } var c = a; for i in 2 { c += (b + i32(i)) >> 1; } return c; }\n"
     "  return reduce[n](add, abs(x), 0);\n"
     "}"},
    {"fetch", "fn fetch(T, x, i) { return T(x[i] ?? x[i - 2] ?? like(x, 1)); }"},
    {"put", "fn put(y, i, v) { y[i] = v; return; }"},
};

}  // namespace

bool mentions(const std::string& source, const std::string& name) {
  const auto is_boundary = [&](size_t at) {
    return at >= source.size() || (!std::isalnum(source[at]) && source[at] != '_');
  };
  for (size_t at = source.find(name); at != std::string::npos; at = source.find(name, at + 1)) {
    if (is_boundary(at - 1) && is_boundary(at + name.size())) return true;
  }
  return false;
}

std::string library_for(const std::string& kernel) {
  std::string library;
  for (const auto& [name, item] : std::views::reverse(items)) {
    if (mentions(kernel, name) || mentions(library, name)) library.insert(0, text("{}\n", item));
  }
  return library;
}

}  // namespace tilec::test
