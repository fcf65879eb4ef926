// Reads a file with all that it imports.
#include <algorithm>

#include "front/checker.h"
#include "front/limits.h"

namespace tilec {
namespace {

using namespace front;

class Loader {
 public:
  Loader(ParsedModule::Contents& contents, const Importer& importer) : contents_(contents), importer_(importer) {}

  const Unit& load(SourceFile file) {
    if (const auto known = loaded_.find(file.path); known != loaded_.end()) return *known->second;
    Unit& unit = contents_.units.emplace_back();
    loaded_[file.path] = &unit;
    open_.push_back(file.path);
    try {
      unit.source = clean_source(std::move(file));
      unit.syntax = parse_file(unit.source);
    } catch (const Error& error) {
      report(error);
    }
    for (const auto& constant : unit.syntax.constants) define(unit, constant.name, &constant);
    for (const auto& function : unit.syntax.functions) define(unit, function->name, function);
    for (const auto& encoding : unit.syntax.encodings) define(unit, encoding.name, &encoding);
    for (const Name& name : unit.syntax.imports) include(unit, name);
    open_.pop_back();
    return unit;
  }

  /// Throws what went wrong, if anything did.
  void finish() {
    if (errors_.empty()) check_schedules();
    if (!errors_.empty()) throw Error(errors_);
  }

 private:
  void report(const Error& error) {
    if (errors_.size() < kMaxErrors) errors_.push_back(error);
  }

  void define(Unit& unit, const Name& name, decltype(Item::syntax) syntax) {
    const auto [first, is_new] = unit.items.emplace(name.text, Item{std::move(syntax), &unit, name.where});
    if (!is_new) report(defined_twice(name, first->second.where));
  }

  void include(Unit& unit, const Name& name) {
    if (errors_.size() == kMaxErrors) return;
    std::optional<SourceFile> file = importer_ ? importer_(name.text, unit.source->path) : std::nullopt;
    if (!file) {
      return report(Error(name.where, "cannot find \"{}\"", name.text)
                        .help("put it beside this file, or name its folder with -I"));
    }
    imported_bytes_ += file->text.size();
    if (++imports_ > kMaxImports || imported_bytes_ > kMaxImportedBytes) {
      throw Error(name.where, "the limit is {} imports, of {} bytes in all", kMaxImports, kMaxImportedBytes);
    }
    if (const auto cycle = std::find(open_.begin(), open_.end(), file->path); cycle != open_.end()) {
      return report(
          Error(name.where, "these files import each other: {} -> {}", join({cycle, open_.end()}, " -> "), *cycle)
              .help("move what they share into a third file"));
    }
    if (open_.size() > kMaxImportDepth) {
      return report(Error(name.where, "imports are nested more than {} deep", kMaxImportDepth));
    }
    for (const auto& [text, item] : load(std::move(*file)).items) {
      Item& visible = unit.items.emplace(text, item).first->second;
      if (visible.unit != &unit && visible.unit != item.unit) visible.rival = item.where;
    }
  }

  void check_schedules() {
    std::set<std::string> kernels;
    for (const Unit& unit : contents_.units) {
      for (const KernelSyntax& kernel : unit.syntax.kernels) kernels.insert(kernel.name.text);
    }
    for (const ScheduleSyntax* schedule : contents_.schedules) {
      const Name& name = schedule->kernel;
      if (kernels.contains(name.text)) continue;
      report(suggesting(Error(name.where, "there is no kernel '{}' to schedule", name.text), name.text,
                        {kernels.begin(), kernels.end()}));
    }
  }

  ParsedModule::Contents& contents_;
  const Importer& importer_;
  std::map<std::string, const Unit*> loaded_;
  std::vector<std::string> open_;
  std::vector<Error> errors_;
  size_t imports_ = 0, imported_bytes_ = 0;
};

Declaration declaration_of(const KernelSyntax& kernel) {
  Declaration declaration{kernel.name.text};
  for (const ParameterSyntax& parameter : kernel.parameters) declaration.parameters.push_back(parameter.name.text);
  declaration.is_tunable = std::ranges::any_of(kernel.parameters, &ParameterSyntax::is_tunable);
  for (const SlotSyntax& slot : kernel.slots) {
    declaration.slots.push_back(
        {slot.name.text, slot.type.shape.has_value(), slot.is_output, slot.is_inout, slot.is_optional});
  }
  return declaration;
}

const KernelSyntax& syntax_of(const ParsedModule::Contents& contents, const std::string& kernel) {
  return *std::ranges::find(contents.units.front().syntax.kernels, kernel,
                            [](const KernelSyntax& one) { return one.name.text; });
}

/// One `-D` or `--set` may serve several kernels of a file, but a name that none has is a mistake.
void refuse_unknown_parameters(const Unit& root, const Instance& instance, const Pins& pins) {
  std::vector<std::string> all;
  std::vector<std::string> tunable = knob_names();
  for (const KernelSyntax& kernel : root.syntax.kernels) {
    for (const ParameterSyntax& parameter : kernel.parameters) {
      all.push_back(parameter.name.text);
      if (parameter.is_tunable) tunable.push_back(parameter.name.text);
    }
  }
  for (const auto& [name, value] : instance.defines) {
    if (std::count(all.begin(), all.end(), name) > 0) continue;
    throw suggesting(Error({}, "no kernel of {} has a compile-time parameter '{}'", root.source->path, name), name,
                     all);
  }
  for (const auto& [name, pin] : pins) {
    if (std::count(tunable.begin(), tunable.end(), name) == 0) throw unknown_knob(pin, tunable);
  }
}

}  // namespace

ParsedModule::ParsedModule(SourceFile file, const Importer& importer, std::vector<SourceFile> schedules) {
  const auto contents = std::make_shared<Contents>();
  Loader loader(*contents, importer);
  const Unit& root = loader.load(std::move(file));
  const size_t own_units = contents->units.size();
  for (SourceFile& schedule : schedules) loader.load(std::move(schedule));
  for (size_t i = 0; i < contents->units.size(); ++i) {
    const Unit& unit = contents->units[(own_units + i) % contents->units.size()];
    for (const ScheduleSyntax& schedule : unit.syntax.schedules) contents->schedules.push_back(&schedule);
  }
  loader.finish();
  for (const KernelSyntax& kernel : root.syntax.kernels) contents->kernels.push_back(declaration_of(kernel));
  contents_ = contents;
}

const std::vector<Declaration>& ParsedModule::kernels() const { return contents_->kernels; }

std::vector<std::shared_ptr<const SourceFile>> ParsedModule::files() const {
  std::vector<std::shared_ptr<const SourceFile>> files;
  for (const Unit& unit : contents_->units) files.push_back(unit.source);
  return files;
}

Kernel ParsedModule::check(const std::string& kernel, const Instance& instance) const {
  const Unit& root = contents_->units.front();
  const auto syntax = std::find_if(root.syntax.kernels.begin(), root.syntax.kernels.end(),
                                   [&](const KernelSyntax& one) { return one.name.text == kernel; });
  if (syntax == root.syntax.kernels.end()) {
    std::vector<std::string> names;
    for (const Declaration& declaration : kernels()) names.push_back(declaration.name);
    throw Error({}, "{} has no kernel '{}'", root.source->path, kernel).help("its kernels are: {}", join(names));
  }
  Pins pins = pins_among(instance.settings);
  refuse_unknown_parameters(root, instance, pins);
  // Which schedule applies depends on the signature, and what it pins changes the signature.
  const bool is_tunable = std::any_of(syntax->parameters.begin(), syntax->parameters.end(),
                                      [](const ParameterSyntax& parameter) { return parameter.is_tunable; });
  if (is_tunable) pins.merge(Checker(*contents_, *syntax, instance, pins).scheduled_pins());
  return Checker(*contents_, *syntax, instance, pins).check();
}

std::vector<FixedParameter> ParsedModule::parameters(const std::string& kernel, const Instance& instance) const {
  return Checker(*contents_, syntax_of(*contents_, kernel), instance, pins_among(instance.settings)).fixed_parameters();
}

std::optional<Kernel> ParsedModule::pinning_conditions(const std::string& kernel, const Instance& instance) const {
  const KernelSyntax& syntax = syntax_of(*contents_, kernel);
  if (std::ranges::none_of(syntax.parameters, &ParameterSyntax::is_tunable)) return std::nullopt;
  return Checker(*contents_, syntax, instance, pins_among(instance.settings)).pinning_conditions();
}

void check_syntax(SourceFile file) { parse_file(clean_source(std::move(file))); }

}  // namespace tilec
