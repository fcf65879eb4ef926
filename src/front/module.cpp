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
    for (const Unit& unit : contents_.units) {
      for (const ScheduleSyntax& schedule : unit.syntax.schedules) {
        const Name& name = schedule.kernel;
        if (kernels.contains(name.text) || errors_.size() == kMaxErrors) continue;
        report(suggesting(Error(name.where, "there is no kernel '{}' to schedule", name.text), name.text,
                          {kernels.begin(), kernels.end()}));
      }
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
  if (const auto found = contents.by_name.find(kernel); found != contents.by_name.end()) return *found->second.syntax;
  std::vector<std::string> names;
  for (const Declaration& declaration : contents.kernels) names.push_back(declaration.name);
  throw Error({}, "{} has no kernel '{}'", contents.units.front().source->path, kernel)
      .help("its kernels are: {}", join(names));
}

/// One `-D` or `--set` may serve several kernels of a file, but a name that none has is a mistake.
void refuse_unknown_parameters(const ParsedModule::Contents& contents, const Instance& instance, const Pins& pins) {
  const std::set<std::string>& all = contents.parameters;
  for (const auto& [name, value] : instance.defines) {
    if (all.contains(name)) continue;
    const std::string& path = contents.units.front().source->path;
    throw suggesting(Error({}, "no kernel of {} has a compile-time parameter '{}'", path, name), name,
                     {all.begin(), all.end()});
  }
  for (const auto& [name, pin] : pins) {
    std::vector<std::string> known = knob_names();
    if (contents.tunable_parameters.contains(name) || std::ranges::count(known, name) > 0) continue;
    known.insert(known.end(), contents.tunable_parameters.begin(), contents.tunable_parameters.end());
    throw unknown_knob(pin, known);
  }
}

}  // namespace

ParsedModule::ParsedModule(SourceFile file, const Importer& importer, std::vector<SourceFile> schedules) {
  const auto contents = std::make_shared<Contents>();
  Loader loader(*contents, importer);
  const Unit& root = loader.load(std::move(file));
  const size_t own_units = contents->units.size();
  for (SourceFile& schedule : schedules) loader.load(std::move(schedule));
  loader.finish();
  for (const KernelSyntax& kernel : root.syntax.kernels) {
    contents->kernels.push_back(declaration_of(kernel));
    contents->by_name[kernel.name.text].syntax = &kernel;
    for (const ParameterSyntax& parameter : kernel.parameters) {
      contents->parameters.insert(parameter.name.text);
      if (parameter.is_tunable) contents->tunable_parameters.insert(parameter.name.text);
    }
  }
  for (size_t i = 0; i < contents->units.size(); ++i) {
    for (const ScheduleSyntax& schedule : contents->units[(own_units + i) % contents->units.size()].syntax.schedules) {
      const auto entry = contents->by_name.find(schedule.kernel.text);
      if (entry != contents->by_name.end()) entry->second.schedules.push_back(&schedule);
    }
  }
  contents_ = contents;
}

const std::vector<Declaration>& ParsedModule::kernels() const { return contents_->kernels; }

std::vector<std::shared_ptr<const SourceFile>> ParsedModule::files() const {
  std::vector<std::shared_ptr<const SourceFile>> files;
  for (const Unit& unit : contents_->units) files.push_back(unit.source);
  return files;
}

Kernel ParsedModule::check(const std::string& kernel, const Instance& instance) const {
  const KernelSyntax& syntax = syntax_of(*contents_, kernel);
  Pins pins = pins_among(instance.settings);
  refuse_unknown_parameters(*contents_, instance, pins);
  // Which schedule applies depends on the signature, and what it pins changes the signature.
  if (std::ranges::any_of(syntax.parameters, &ParameterSyntax::is_tunable))
    pins.merge(Checker(*contents_, syntax, instance, pins).scheduled_pins());
  return Checker(*contents_, syntax, instance, pins).check();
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
