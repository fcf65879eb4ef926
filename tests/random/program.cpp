#include "random/program.h"

#include <algorithm>
#include <cctype>
#include <random>

namespace tilec::test {
namespace {

// What programs may use. Packing::blocked and Packing::swizzled stand for the two encodings.
constexpr std::pair<const char*, const char*> items[] = {
    {"Blocked", "encoding Blocked(i, j) = [j / 8, i / 3, j % 8, i % 3];"},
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
};

bool mentions(const std::string& source, const std::string& name) {
  const auto is_boundary = [&](size_t at) {
    return at >= source.size() || (!std::isalnum(source[at]) && source[at] != '_');
  };
  for (size_t at = source.find(name); at != std::string::npos; at = source.find(name, at + 1)) {
    if (is_boundary(at - 1) && is_boundary(at + name.size())) return true;
  }
  return false;
}

std::vector<ProgramTensor> used_tensors(const Program& program) {
  std::vector<ProgramTensor> tensors = program.tensors;
  const std::string body = join(program.lines, "\n");
  std::erase_if(tensors, [&](const ProgramTensor& tensor) { return !mentions(body, tensor.name); });
  return tensors;
}

std::vector<ProgramScalar> used_scalars(const Program& program) {
  std::vector<ProgramScalar> scalars = program.scalars;
  const std::string body = join(program.lines, "\n");
  std::erase_if(scalars, [&](const ProgramScalar& scalar) { return !mentions(body, scalar.name); });
  return scalars;
}

bool binds(const ProgramTensor& tensor, const Size& size) {
  if (tensor.is_optional) return false;
  if ((tensor.role != Role::input && tensor.role != Role::inout) || tensor.packing != Packing::plain) return false;
  const auto end = tensor.shape.end() - (bits_of(tensor.type) == 4 ? 1 : 0);
  return std::ranges::find(tensor.shape.begin(), end, size.name, &Size::name) != end;
}

/// The run-time sizes that no input's shape gives, which are passed as scalars.
std::vector<Size> scalar_sizes(const Program& program) {
  const std::vector<ProgramTensor> tensors = used_tensors(program);
  std::string uses = join(program.lines, "\n");
  for (const ProgramTensor& tensor : tensors) {
    for (const Size& size : tensor.shape) uses += " " + size.name;
  }
  std::vector<Size> sizes = program.sizes;
  std::erase_if(sizes, [&](const Size& size) {
    const auto binds_it = [&](const ProgramTensor& tensor) { return binds(tensor, size); };
    return size.is_constant || !mentions(uses, size.name) || std::ranges::any_of(tensors, binds_it);
  });
  return sizes;
}

std::string declaration(const ProgramTensor& tensor) {
  std::vector<std::string> shape;
  for (const Size& size : tensor.shape) shape.push_back(size.name);
  std::string result =
      text("{}: {}[{}]{}", tensor.name, name_of(tensor.type), join(shape), tensor.is_optional ? "?" : "");
  if (tensor.packing == Packing::blocked) result += tensor.role == Role::output ? " as Blocked pad 2" : " as Blocked";
  if (tensor.packing == Packing::swizzled) result += " as Swizzled";
  return tensor.fill.empty() ? result : text("{} = {}", result, tensor.fill);
}

jit::Extents stored_extents(const ProgramTensor& tensor) {
  jit::Extents extents;
  for (const Size& size : tensor.shape) extents.push_back(size.value);
  if (tensor.packing == Packing::blocked) extents = {(extents[1] + 7) / 8, (extents[0] + 2) / 3, 8, 3};
  if (tensor.packing == Packing::swizzled) extents = {(extents[0] + 7) / 8, (extents[1] + 7) / 8, 8, 8};
  if (bits_of(tensor.type) == 4) extents.back() = (extents.back() + 1) / 2;
  return extents;
}

jit::HostTensor data_of(const ProgramTensor& tensor) {
  const jit::HostTensor data = place(jit::stored_type(tensor.type), stored_extents(tensor), tensor.placement);
  if (tensor.role == Role::output) return data;
  std::mt19937_64 random(tensor.seed);
  std::vector<int64_t> values(data.count());
  for (int64_t& value : values) {
    value = bits_of(tensor.type) == 4 ? random() % 256 : tensor.lo + random() % (tensor.hi - tensor.lo);
  }
  if (tensor.is_sorted) std::ranges::sort(values);
  for (int64_t i = 0; i < data.count(); ++i) data.set(i, convert(Scalar::i64, data.type(), {.i = values[i]}));
  return tensor.repeats ? data.slice(0, 0, data.shape()[0], 0) : data;
}

}  // namespace

const ProgramTensor& Program::tensor(const std::string& name) const {
  return *std::ranges::find(tensors, name, &ProgramTensor::name);
}

std::string Program::source() const {
  std::vector<std::string> inputs, outputs, parameters;
  std::string body;
  for (const ProgramTensor& tensor : used_tensors(*this)) {
    if (tensor.role == Role::input) inputs.push_back(declaration(tensor));
    if (tensor.role == Role::inout) inputs.push_back("inout " + declaration(tensor));
    if (tensor.role == Role::output) outputs.push_back(declaration(tensor));
    if (tensor.role == Role::scratch) body += text("  temp {};\n", declaration(tensor));
  }
  for (const Size& size : scalar_sizes(*this)) inputs.push_back(size.name + ": index");
  for (const auto& [name, type, value, is_default] : used_scalars(*this))
    inputs.push_back(text("{}: {} = {}", name, name_of(type), is_default ? value : 9));
  std::string kernel = text("({})", join(inputs));
  if (!outputs.empty()) kernel += text("\n    -> ({})", join(outputs));
  kernel += text(" {{\n{}{}\n}}\n", body, join(lines, "\n"));

  for (const Size& size : sizes) {
    if (size.is_constant && mentions(kernel, size.name)) parameters.push_back(text("{} = {}", size.name, size.value));
  }
  std::string head;
  for (const auto& [name, item] : items) {
    if (mentions(kernel, name)) head += text("{}\n", item);
  }
  return text("{}kernel generated{}{}", head, parameters.empty() ? "" : text("<{}>", join(parameters)), kernel);
}

std::vector<std::string> Program::schedule() const {
  const std::string body = join(lines, "\n");
  std::vector<std::string> result;
  for (const Setting& setting : settings) {
    if (mentions(body, setting.subject)) result.push_back(setting.line);
  }
  return result;
}

jit::HostArguments Program::arguments() const {
  jit::HostArguments result;
  for (const ProgramTensor& tensor : used_tensors(*this)) {
    if (tensor.role != Role::scratch && !tensor.is_absent) result.emplace(tensor.name, data_of(tensor));
  }
  for (const Size& size : scalar_sizes(*this)) result.emplace(size.name, size.value);
  for (const ProgramScalar& scalar : used_scalars(*this)) {
    if (!scalar.is_default) result.emplace(scalar.name, scalar.value);
  }
  return result;
}

std::string Program::description() const {
  const std::string code = source();
  std::string result = code + "// sizes:";
  for (const Size& size : sizes) {
    if (!size.is_constant && mentions(code, size.name)) result += text(" {}={}", size.name, size.value);
  }
  for (const ProgramScalar& scalar : used_scalars(*this)) result += text(" {}={}", scalar.name, scalar.value);
  result += "\n// schedule:";
  for (const std::string& line : schedule()) result += text(" --set '{}'", line);
  if (prefers_in_place) result += "\n// in place, if it may be";
  result += "\n// not dense:";
  for (const ProgramTensor& tensor : used_tensors(*this)) {
    if (tensor.placement != Placement::dense) result += text(" {} {};", tensor.name, name_of(tensor.placement));
    if (tensor.repeats) result += text(" {} has a first stride of 0;", tensor.name);
    if (tensor.is_absent) result += text(" {} is absent;", tensor.name);
  }
  return result;
}

Program Program::without_statement(size_t line) const {
  Program result = *this;
  const auto first = result.lines.begin() + static_cast<ptrdiff_t>(line);
  const std::string closer = first->substr(0, first->find_first_not_of(' ')) + "}";
  const bool is_compound = std::ranges::count(*first, '{') > std::ranges::count(*first, '}');
  result.lines.erase(first, (is_compound ? std::find(first, result.lines.end(), closer) : first) + 1);
  return result;
}

}  // namespace tilec::test
