#include "emit/library.h"

#include <algorithm>

#include "emit/spelling.h"
#include "tree/scalar.h"
#include "tree/text.h"

namespace tilec {
namespace {

constexpr std::string_view types_file =
#include "device/types.cuh.inc"
    ;
constexpr std::string_view arithmetic_file =
#include "device/arithmetic.cuh.inc"
    ;
constexpr std::string_view memory_file =
#include "device/memory.cuh.inc"
    ;
constexpr std::string_view nvidia_file =
#include "device/nvidia.cuh.inc"
    ;
constexpr std::string_view hopper_file =
#include "device/hopper.cuh.inc"
    ;
constexpr std::string_view amd_file =
#include "device/amd.cuh.inc"
    ;
constexpr std::string_view overlap_file =
#include "device/overlap.cuh.inc"
    ;
constexpr std::string_view host_file =
#include "device/host.cuh.inc"
    ;

struct MathFunction {
  std::string_view name;  // for f64; the one for f32 ends in f
  int arity = 1;
};

/// Those that the primitives and the printer name, and each of the language's that has its name from C.
const std::vector<MathFunction>& math_functions() {
  static const std::vector<MathFunction> all = [] {
    std::vector<MathFunction> functions{{"fabs"}, {"floor"}, {"ceil"}, {"rint"}};
    for (int op = static_cast<int>(Op::exp); op < static_cast<int>(Op::pow); ++op)
      functions.push_back({name_of(static_cast<Op>(op))});
    functions.insert(functions.end(), {{"pow", 2}, {"fmod", 2}, {"copysign", 2}, {"fmin", 2}, {"fma", 3}});
    return functions;
  }();
  return all;
}

/// HIPRTC has no <math.h>, but links AMD's library of the same functions.
std::string amd_math_file() {
  std::string file;
  for (const auto& [name, arity] : math_functions()) {
    for (const std::string_view type : {"f32", "f64"}) {
      std::vector<std::string> arguments{"x", "y", "z"};
      arguments.resize(arity);
      const std::string parameters = text("{} {}", type, join(arguments, text(", {} ", type)));
      file += text(
          "extern \"C\" __device__ {0} __ocml_{1}_{0}({2});\n\n"
          "DEVICE {0} {1}{4}({2}) {{ return __ocml_{1}_{0}({3}); }}\n\n",
          type, name, parameters, join(arguments), type == "f32" ? "f" : "");
    }
  }
  return file;
}

/// The name that a paragraph defines, or nothing if it is only a comment.
std::string_view defined_name(std::string_view paragraph) {
  if (const size_t macro = paragraph.rfind("#define "); macro != std::string_view::npos) {
    paragraph.remove_prefix(macro + std::string_view("#define ").size());
    return next_identifier(paragraph);
  }
  bool is_type = false;
  for (std::string_view word; !(word = next_identifier(paragraph)).empty();) {
    if (word == "alignas" || word == "sizeof") continue;
    if (is_type || paragraph.starts_with('(') || paragraph.starts_with(" = false")) return word;
    is_type = is_type || word == "using" || word == "struct";
  }
  return {};
}

}  // namespace

const Library& Library::of(Platform platform) {
  if (platform == Platform::nvidia) {
    static const Library nvidia({types_file, arithmetic_file, memory_file, nvidia_file, hopper_file});
    return nvidia;
  }
  if (platform == Platform::amd) {
    static const std::string math_file = amd_math_file();
    static const Library amd({types_file, math_file, arithmetic_file, memory_file, amd_file});
    return amd;
  }
  static const Library host({types_file, arithmetic_file, overlap_file, host_file});
  return host;
}

Library::Library(const std::vector<std::string_view>& files) {
  for (std::string_view file : files) {
    while (!file.empty()) {
      const std::string_view paragraph = file.substr(0, std::min(file.find("\n\n"), file.size() - 1) + 1);
      file.remove_prefix(std::min(paragraph.size() + 1, file.size()));
      const std::string_view name = defined_name(paragraph);
      if (name.empty()) continue;
      const size_t position = positions_.emplace(name, definitions_.size()).first->second;
      definitions_.resize(positions_.size());
      definitions_[position] = paragraph;
    }
  }
}

void Library::mark(std::string_view code, std::vector<bool>& needed) const {
  for (std::string_view word; !(word = next_identifier(code)).empty();) {
    const auto found = positions_.find(word);
    if (found == positions_.end() || needed[found->second]) continue;
    needed[found->second] = true;
    mark(definitions_[found->second], needed);
  }
}

void Library::paste(size_t position, std::vector<bool>& pending, std::vector<std::string_view>& pasted) const {
  if (!pending[position]) return;
  pending[position] = false;
  std::string_view code = definitions_[position];
  for (std::string_view word; !(word = next_identifier(code)).empty();) {
    if (const auto found = positions_.find(word); found != positions_.end()) paste(found->second, pending, pasted);
  }
  pasted.push_back(definitions_[position]);
}

std::string Library::names_in(std::string_view code) const {
  std::vector<bool> seen(definitions_.size());
  std::string names;
  for (std::string_view word; !(word = next_identifier(code)).empty();) {
    const auto found = positions_.find(word);
    if (found == positions_.end() || seen[found->second]) continue;
    seen[found->second] = true;
    names.append(word) += ' ';
  }
  return names;
}

std::string Library::needed_by(std::string_view code) const {
  std::vector<bool> pending(definitions_.size());
  mark("DEVICE", pending);
  mark(code, pending);
  std::vector<std::string_view> pasted;
  for (size_t position = 0; position < definitions_.size(); ++position) paste(position, pending, pasted);

  std::string result;
  bool after_one_line = false;
  for (const std::string_view definition : pasted) {
    const bool is_one_line = definition.find('\n') + 1 == definition.size();
    if (!is_one_line || !after_one_line) result += '\n';
    result += definition;
    after_one_line = is_one_line;
  }
  return result;
}

bool is_math_function(std::string_view name) {
  return std::ranges::any_of(math_functions(), [&](const MathFunction& function) {
    return name == function.name || (name.ends_with('f') && name.substr(0, name.size() - 1) == function.name);
  });
}

}  // namespace tilec
