#include "front/habits.h"

#include <algorithm>
#include <span>

namespace tilec::front {
namespace {

/// Words stand between spaces, and no words stand for any.
bool is_among(const std::string& word, std::string_view words) {
  return words.empty() || (" " + std::string(words) + " ").find(" " + word + " ") != std::string::npos;
}

struct NameHabit {
  std::string_view names;
  const char* help;
};

constexpr const char* kReduction = "a reduction names its axis in brackets, as in sum[n](v)";
constexpr const char* kNoMasks = "x[n] loads and y[n] = v stores, with no mask; x[n - 1] ?? 0 gives a value outside x";
constexpr const char* kVariance = "with 'let c = v - mean[n](v);', the variance is mean[n](c * c)";
constexpr const char* kSizes = "sizes have the names that the signature gives them, as N has in x: f32[N]";
constexpr const char* kNoReshaping =
    "values match by the names of their axes, so none is reshaped or transposed: "
    "write the indices in another order, as in x[n, m]";

constexpr NameHabit kNames[] = {
    {"tl triton np numpy torch math jnp", "functions have no prefix, as in exp(x); x[n] loads, and y[n] = v stores"},
    {"load store make_block_ptr", kNoMasks},
    {"program_id num_programs blockIdx threadIdx",
     "'parallel n in tiles(N) { }' deals out the work, and n is the index"},
    {"arange", "an axis is its own index: declare it with 'axis n in N;', and use n"},
    {"range", "a range is written N, lo..hi or tiles(N), as in 'for i in 0..N'"},
    {"len", kSizes},
    {"zeros ones full empty zeros_like ones_like", "a number broadcasts, as in 'var acc: f32[m, n] = 0;'"},
    {"where select", "write condition ? a : b"},
    {"maximum fmax fmaxf", "write max(a, b)"},
    {"minimum fmin fminf", "write min(a, b)"},
    {"clip", "write clamp(x, low, high)"},
    {"sign", "write f32(x > 0) - f32(x < 0)"},
    {"square", "write x * x"},
    {"tan", "write sin(x) / cos(x)"},
    {"log10", "write log(x) / log(10.0)"},
    {"isinf isfinite", "compare abs(x) with inf"},
    {"std", kVariance},
    {"matmul einsum", "write dot[k in K](a[m, k], b[k, n])"},
    {"trans transpose reshape permute expand_dims broadcast_to", kNoReshaping},
    {"cast astype", "a cast is written like a call, as in f16(x)"},
    {"True", "write 'true'"},
    {"False", "write 'false'"},
    {"None newaxis", "values broadcast along the axes that they lack, and an optional tensor is tested with 'if bias'"},
    {"float", "write 'f32'; infinity is 'inf'"},
    {"float32 fp32", "write 'f32'"},
    {"float64 fp64 double", "write 'f64'"},
    {"float16 fp16 half", "write 'f16'"},
    {"bfloat16", "write 'bf16'"},
    {"int", "write 'index' for a size or a position, or else 'i32'"},
    {"int8 int16 int32 int64 uint8 uint16 uint32 uint64", "integer types are spelled like i32 and u8"},
    {"constexpr", "compile-time parameters stand in angle brackets, as in kernel f<BLOCK = 128>(...)"},
    {"continue", "put the rest of the loop's body under an 'if'"},
    {"num_warps", "write 'warps'"},
    {"num_stages", "'stages' is a knob of one loop, as in k.stages = 3"},
    {"BLOCK BLOCK_SIZE BLOCK_M BLOCK_N BLOCK_K",
     "the compiler picks the length of tiles(N), and a schedule may pin it, as in n.tile = 128"},
};

constexpr NameHabit kMembers[] = {
    {"shape size numel ndim", kSizes},
    {"T mT transpose reshape view permute", kNoReshaping},
    {"astype to", "a cast is written like a call, as in f16(x)"},
    {"dtype", "like(x, v) casts v to the type of x"},
    {"sum max min mean prod any all argmax argmin cumsum", kReduction},
    {"", "only an axis has members, and there are no methods: write exp(v)"},
};

constexpr NameHabit kKeywords[] = {
    {"def", "write 'kernel f(x: f32[N]) -> (y: f32[N]) { }', or 'fn f(x) { }' for a function that kernels call"},
    {"lambda", "declare a function with 'fn', and pass its name"},
    {"elif", "write 'else if'"},
    {"and", "write '&&'"},
    {"or", "write '||'"},
    {"not", "write '!'"},
};

struct SyntaxHabit {
  std::string_view rule, expected, first, previous, found;
  const char* help;
};

// The first that matches is taken.
constexpr SyntaxHabit kSyntax[] = {
    {.rule = "annotation", .help = "a kernel needs no decorator; a function may have @cuda(\"...\") or @hip(\"...\")"},
    {.rule = "include",
     .help = "import \"common.tile\"; reads another file, and the standard functions need no import"},
    {.previous = "\"\"", .help = "a comment starts with '//', and '///' above a kernel documents it"},
    {.previous = "*", .found = "*", .help = "write pow(x, y), or x * x"},
    {.previous = "+", .found = "+", .help = "write += 1"},
    {.previous = ":", .found = "*", .help = "there are no pointers: a tensor has a shape, as in x: f32[N]"},
    {.expected = "an expression", .found = "var", .help = kVariance},
    {.found = "@", .help = "write dot[k](a, b), where k is the axis to sum over"},
    {.expected = "'{'", .found = ":", .help = "a block stands between '{' and '}'"},
    {.expected = "'{'", .found = "=", .help = "'==' compares"},
    {.rule = "suffix",
     .found = ":",
     .help = "there are no slices: declare an axis, as in 'axis n in 0..N;', and index with it"},
    {.rule = "suffix", .previous = "axis dim", .found = "=", .help = kReduction},
    {.rule = "suffix", .previous = "mask other", .found = "=", .help = kNoMasks},
    {.rule = "suffix", .found = "=", .help = "arguments are passed by position"},
    {.rule = "slot", .expected = "':'", .help = "each argument has a type, as in x: f32[N] or eps: f32"},
    {.rule = "slots", .previous = "->", .help = "results have names, as in -> (y: f32[N])"},
    {.rule = "statement",
     .first = "float double int auto const bool f16 bf16 f32 f64 i32 i64 index",
     .help = "'let' names a value, and 'var' declares a variable, as in 'var v: f32 = 0;'"},
    {.rule = "statement", .found = "if", .help = "to choose between values, write condition ? a : b"},
};

std::string help_among(std::span<const NameHabit> habits, const std::string& name) {
  const auto found = std::ranges::find_if(habits, [&](const NameHabit& habit) { return is_among(name, habit.names); });
  return found == habits.end() ? "" : found->help;
}

}  // namespace

std::string help_for_name(const std::string& name) { return help_among(kNames, name); }
std::string help_for_keyword(const std::string& word) { return help_among(kKeywords, word); }
std::string help_for_member(const std::string& name) { return help_among(kMembers, name); }

std::string help_for_syntax(const Stumble& stumble) {
  for (const auto& [rule, expected, first, previous, found, help] : kSyntax) {
    if (is_among(stumble.rule, rule) && is_among(stumble.expected, expected) && is_among(stumble.first, first) &&
        is_among(stumble.previous, previous) && is_among(stumble.found, found)) {
      return help;
    }
  }
  return "";
}

Error helped(const Error& error, const std::string& help) { return help.empty() ? error : error.help("{}", help); }

}  // namespace tilec::front
