// NAME=VALUE: sizes, scalars, files and recipes for random tensors.
#include <algorithm>
#include <charconv>
#include <filesystem>
#include <sstream>

#include "cli/job.h"
#include "cli/tensor_files.h"

namespace tilec::cli {
namespace {

template <class Number>
std::optional<Number> parse(std::string_view spelling) {
  Number number{};
  const auto [end, error] = std::from_chars(spelling.begin(), spelling.end(), number);
  return error == std::errc() && end == spelling.end() ? std::optional(number) : std::nullopt;
}

jit::HostValue scalar_from(const std::string& name, const std::string& value) {
  if (value == "true" || value == "false") return int64_t{value == "true" ? 1 : 0};
  if (const auto whole = parse<int64_t>(value)) return *whole;
  if (const auto large = parse<uint64_t>(value)) return *large;
  if (const auto real = parse<double>(value)) return *real;
  throw UsageError(Error({}, "'{}' is a scalar, and '{}' is not a number, true or false", name, value));
}

/// `range:LO:HI` or `sorted:LO:HI`, whose bounds are integers or sizes.
jit::Recipe::Integers integers_from(const std::string& value, const std::map<std::string, int64_t>& sizes) {
  const size_t first = value.find(':');
  const size_t second = value.find(':', first + 1);
  const auto bound = [&](const std::string& spelling) {
    const auto number = sizes.contains(spelling) ? sizes.at(spelling) : parse<int64_t>(spelling);
    if (number && second != std::string::npos) return *number;
    throw UsageError(Error({}, "'{}' needs two integer bounds, as in {}:0:100", value, value.substr(0, first)));
  };
  return {bound(value.substr(first + 1, second - first - 1)), bound(value.substr(second + 1)),
          value.starts_with("sorted")};
}

/// `bf16[128,64]`, which may be followed by `.T`.
std::optional<jit::HostTensor> described_tensor(std::string value, uint64_t seed) {
  std::erase(value, ' ');
  const bool is_transposed = value.ends_with("].T");
  if (is_transposed) value.resize(value.size() - 2);
  const size_t open = value.find('[');
  const std::optional<Scalar> type = scalar_named(value.substr(0, open));
  if (!type || !value.ends_with(']')) return std::nullopt;
  jit::Extents extents;
  std::istringstream stream(value.substr(open + 1, value.size() - open - 2));
  for (std::string word; std::getline(stream, word, ',');) {
    const std::optional<int64_t> extent = parse<int64_t>(word);
    if (!extent) throw UsageError(Error({}, "'{}' in '{}' is not an integer", word, value));
    extents.push_back(*extent);
  }
  const jit::HostTensor tensor = jit::random_tensor(*type, extents, seed);
  return is_transposed ? tensor.reversed() : tensor;
}

void bind_tensor(const std::string& name, const std::string& value, jit::Recipe& recipe) {
  if (value == "on") {
    recipe.present.insert(name);
  } else if (value.starts_with("range:") || value.starts_with("sorted:")) {
    recipe.integers[name] = integers_from(value, recipe.sizes);
  } else if (value.ends_with(".safetensors")) {
    const jit::Results tensors = read_safetensors(value, {name});
    if (tensors.empty()) throw Error({}, "{} has no tensor '{}'", value, name);
    recipe.given[name] = tensors.at(name);
  } else if (const auto described = described_tensor(value, ~recipe.seed - recipe.given.size())) {
    recipe.given[name] = *described;
  } else if (value.ends_with(']') && !std::filesystem::exists(value)) {
    throw UsageError(Error({}, "'{}' is no file, and does not start with an element type", value)
                         .help("those are spelled like f32, bf16, i32, u8 and bool"));
  } else if (parse<double>(value)) {
    throw UsageError(Error({}, "'{}' is a tensor, and {} is a number", name, value)
                         .help("give a .npy file, a shape such as f32[3,4], 'on', range:LO:HI or sorted:LO:HI"));
  } else {
    recipe.given[name] = read_npy(value);
  }
}

void read_inputs(const std::string& path, const Declaration& kernel, const std::map<std::string, std::string>& bound,
                 jit::Recipe& recipe) {
  std::set<std::string> names;
  for (const Declaration::Slot& slot : kernel.slots) {
    if (!slot.is_output) names.insert(slot.name);
  }
  const jit::Results tensors = read_safetensors(path, names);
  if (tensors.empty()) {
    throw Error({}, "{} has no input of '{}'", path, kernel.name)
        .help("those are: {}", join({names.begin(), names.end()}));
  }
  for (const Declaration::Slot& slot : kernel.slots) {
    if (slot.is_output || bound.contains(slot.name)) continue;
    if (!tensors.contains(slot.name)) {
      if (slot.is_tensor && !slot.is_optional) {
        print_diagnostic(render_diagnostic({}, "warning", text("{} has no '{}', so it is random", path, slot.name)));
      }
    } else if (const jit::HostTensor& tensor = tensors.at(slot.name); slot.is_tensor || tensor.count() != 1) {
      recipe.given[slot.name] = tensor;
    } else if (is_float(tensor.type())) {
      recipe.given[slot.name] = tensor.get(0).f;
    } else if (tensor.type() == Scalar::u64) {
      recipe.given[slot.name] = static_cast<uint64_t>(tensor.get(0).i);
    } else {
      recipe.given[slot.name] = tensor.get(0).i;
    }
  }
}

}  // namespace

std::pair<std::string, std::string> split_binding(const std::string& binding) {
  const size_t equals = binding.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == binding.size()) {
    throw UsageError(Error({}, "'{}' is not of the form NAME=VALUE", binding));
  }
  return {binding.substr(0, binding.find_last_not_of(' ', equals - 1) + 1), binding.substr(equals + 1)};
}

Sizes parse_shape(const std::string& shape) {
  Sizes sizes;
  std::string words = shape;
  std::erase(words, ' ');
  std::istringstream stream(words);
  for (std::string binding; std::getline(stream, binding, ',');) {
    const auto [name, value] = split_binding(binding);
    const std::optional<int64_t> size = parse<int64_t>(value);
    if (!size) throw UsageError(Error({}, "'{}' in the shape '{}' is not an integer", value, shape));
    if (!sizes.emplace(name, *size).second) throw UsageError(Error({}, "'{}' is given twice in '{}'", name, shape));
  }
  return sizes;
}

jit::Recipe recipe_for(const Request& request, const Declaration& kernel, const std::set<std::string>& ignored) {
  jit::Recipe recipe{.seed = request.seed};
  std::map<std::string, std::string> bound;
  std::vector<std::string> tensors;
  for (const std::string& binding : request.bindings) {
    const auto [name, value] = split_binding(binding);
    if (!bound.emplace(name, value).second) throw UsageError(Error({}, "'{}' is given twice", name));
    if (ignored.contains(name)) continue;
    const auto slot = std::ranges::find(kernel.slots, name, &Declaration::Slot::name);
    if (slot != kernel.slots.end() && slot->is_tensor) {
      tensors.push_back(name);
    } else if (slot != kernel.slots.end()) {
      recipe.given[name] = scalar_from(name, value);
    } else if (const auto size = parse<int64_t>(value)) {
      recipe.sizes[name] = *size;
    } else {
      std::vector<std::string> names;
      for (const Declaration::Slot& other : kernel.slots) names.push_back(other.name);
      const Error error({}, "'{}' has no argument '{}', and '{}' is not a size", kernel.name, name, value);
      throw UsageError(std::ranges::count(kernel.parameters, name) > 0
                           ? error.help("set a compile-time parameter with -D {}", binding)
                           : error.help("its arguments are: {}; each size is a word of its own, in digits: M=1000 N=64",
                                        join(names)));
    }
  }
  for (const std::string& name : tensors) bind_tensor(name, bound.at(name), recipe);
  if (!request.inputs.empty()) read_inputs(request.inputs, kernel, bound, recipe);
  return recipe;
}

}  // namespace tilec::cli
