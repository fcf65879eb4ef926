#include "random/program.h"

#include <algorithm>
#include <random>
#include <ranges>

namespace tilec::test {
namespace {

using Way = Parameter::Way;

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
  std::string result = text("{}: {}[{}]{}", tensor.name, tensor.type_name, join(shape), tensor.is_optional ? "?" : "");
  if (tensor.packing != Packing::plain) result += " as " + tensor.encoding;
  if (tensor.packing == Packing::blocked && tensor.role == Role::output) result += " pad 2";
  return tensor.fill.empty() ? result : text("{} = {}", result, tensor.fill);
}

std::string declaration(const ProgramScalar& scalar) {
  const std::string head = text("{}: {}", scalar.name, name_of(scalar.type));
  if (scalar.type == Scalar::boolean) return text("{} = {}", head, scalar.is_default == (scalar.value != 0));
  return text("{} = {}", head, scalar.is_default ? scalar.value : 9);
}

std::string declaration(const Parameter& parameter) {
  const auto& [name, value, wrong, way] = parameter;
  if (way == Way::listed_first) return text("{} in [{}, {}]", name, value, wrong);
  if (way == Way::set || way == Way::scheduled) return text("{} in [{}, {}]", name, wrong, value);
  return text("{} = {}", name, way == Way::by_default ? value : wrong);
}

std::string signature_and_body(const Program& program) {
  std::vector<std::string> inputs, outputs;
  std::string temps;
  for (const ProgramTensor& tensor : used_tensors(program)) {
    if (tensor.role == Role::input) inputs.push_back(declaration(tensor));
    if (tensor.role == Role::inout) inputs.push_back("inout " + declaration(tensor));
    if (tensor.role == Role::output) outputs.push_back(declaration(tensor));
    if (tensor.role == Role::scratch) temps += text("  temp {};\n", declaration(tensor));
  }
  for (const Size& size : scalar_sizes(program)) inputs.push_back(size.name + ": index");
  for (const ProgramScalar& scalar : used_scalars(program)) inputs.push_back(declaration(scalar));
  return text("({}){} {{\n{}{}\n}}\n", join(inputs), outputs.empty() ? "" : text("\n    -> ({})", join(outputs)), temps,
              join(program.lines, "\n"));
}

/// One that no input gives after all takes its default.
std::vector<Parameter> used_parameters(const Program& program) {
  const std::vector<ProgramTensor> tensors = used_tensors(program);
  std::string uses = signature_and_body(program);
  std::vector<Parameter> used;
  for (Parameter parameter : std::views::reverse(program.parameters)) {
    if (!mentions(uses, parameter.name)) continue;
    const auto gives_it = [&](const ProgramTensor& tensor) {
      const bool has_its_type = tensor.type_name == parameter.name && jit::stored_type(tensor.type) == tensor.type;
      return (has_its_type && tensor.role == Role::input && !tensor.is_absent) || binds(tensor, {parameter.name});
    };
    if (parameter.way == Way::inferred && std::ranges::none_of(tensors, gives_it)) parameter.way = Way::by_default;
    uses += " " + parameter.value;
    used.insert(used.begin(), parameter);
  }
  return used;
}

/// It holds, and the tensors' sizes alone show as much.
std::string schedule_condition(const Program& program, const std::vector<Parameter>& parameters) {
  const std::vector<ProgramTensor> tensors = used_tensors(program);
  const auto size = std::ranges::find_if(program.sizes, [&](const Size& each) {
    return !each.is_constant && std::ranges::any_of(tensors, [&](const auto& tensor) { return binds(tensor, each); });
  });
  const auto given = std::ranges::find(parameters, Way::inferred, &Parameter::way);
  return (size == program.sizes.end() ? "true" : text("{} <= {}", size->name, size->value)) +
         (given == parameters.end() ? "" : text(" && {} == {}", given->name, given->value));
}

std::string schedule_blocks(const Program& program, const Target* target) {
  const std::vector<Parameter> parameters = used_parameters(program);
  std::string lines, wrong_lines;
  for (const auto& [name, value, wrong, way] : parameters) {
    if (way != Way::scheduled) continue;
    lines += text("  {} = {};\n", name, value);
    wrong_lines += text("{} = {}; ", name, wrong);
  }
  for (const Setting& setting : program.schedule()) {
    if (setting.is_written) lines += text("  {};\n", setting.line);
  }
  if (lines.empty()) return "";
  const ScheduleBlock& block = program.block;
  const std::string condition = schedule_condition(program, parameters);
  const std::string own =
      text("schedule generated{}{} {{\n{}}}\n", block.names_target && target ? " for " + target->name : "",
           block.has_condition ? " when " + condition : "", lines);
  if (!block.has_rivals) return own;
  const auto rival = [&](const std::string& head) {
    return text("schedule generated{} {{ {}warps = 2; }}\n", head, wrong_lines);
  };
  return rival(target && target->name == "sm_80" ? " for sm_90" : " for sm_80") +
         rival(text(" when !({})", condition)) + own + rival("");
}

jit::Extents stored_extents(const ProgramTensor& tensor) {
  jit::Extents extents;
  for (const Size& size : tensor.shape) extents.push_back(size.value);
  if (tensor.packing == Packing::paired) extents = {2, (extents[0] + 1) / 2};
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

jit::Sources Program::sources(const Target* target) const {
  using enum ScheduleBlock::Home;
  const std::vector<Parameter> used = used_parameters(*this);
  std::vector<std::string> declared, values;
  for (const Parameter& parameter : used) {
    declared.push_back(declaration(parameter));
    values.push_back(parameter.value);
  }
  const std::string kernel =
      text("kernel generated{}{}", used.empty() ? "" : text("<{}>", join(declared)), signature_and_body(*this));
  const std::string blocks = schedule_blocks(*this, target);
  const std::string library = library_for(kernel + join(values)) + (block.home == library_file ? blocks : "");

  jit::Sources sources{{"generated.tile", (imports ? "import \"library.tile\";\n" : library) + kernel}};
  if (imports) sources.imports[{"library.tile", sources.root.path}] = {"library.tile", library};
  if (block.home == kernels_file) sources.root.text += blocks;
  if (block.home == own_file && !blocks.empty()) sources.schedules = {{"schedule.tile", blocks}};
  return sources;
}

jit::Options Program::options() const {
  jit::Options options;
  for (const auto& [name, value, wrong, way] : used_parameters(*this)) {
    if (way == Way::defined) options.defines[name] = value;
    if (way == Way::set) options.settings.push_back(text("{}={}", name, value));
  }
  for (const Setting& setting : schedule()) {
    if (!setting.is_written) options.settings.push_back(setting.line);
  }
  return options;
}

std::vector<Setting> Program::schedule() const {
  const std::string body = join(lines, "\n");
  std::vector<Setting> result = settings;
  std::erase_if(result, [&](const Setting& setting) { return !mentions(body, setting.subject); });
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

std::string Program::description(const Target* target) const {
  const jit::Sources files = sources(target);
  const std::string& code = files.root.text;
  std::string result = code;
  for (const auto& [name, file] : files.imports) result += text("// {}:\n{}", file.path, file.text);
  for (const SourceFile& file : files.schedules) result += text("// --schedule {}:\n{}", file.path, file.text);
  result += "// sizes:";
  for (const Size& size : sizes) {
    if (!size.is_constant && mentions(code, size.name)) result += text(" {}={}", size.name, size.value);
  }
  for (const ProgramScalar& scalar : used_scalars(*this)) result += text(" {}={}", scalar.name, scalar.value);
  result += "\n// options:";
  const jit::Options given = options();
  for (const auto& [name, value] : given.defines) result += text(" -D '{}={}'", name, value);
  for (const std::string& line : given.settings) result += text(" --set '{}'", line);
  if (prefers_in_place) result += "\n// in place, if it may be";
  result += "\n// not dense:";
  for (const ProgramTensor& tensor : used_tensors(*this)) {
    if (tensor.placement != Placement::dense) result += text(" {} {};", tensor.name, name_of(tensor.placement));
    if (tensor.repeats) result += text(" {} has a first stride of 0;", tensor.name);
    if (tensor.is_absent) result += text(" {} is absent;", tensor.name);
  }
  return result;
}

Program Program::plain() const {
  Program result = *this;
  result.settings.clear();
  result.imports = false;
  for (Parameter& parameter : result.parameters) parameter.way = Way::by_default;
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
