#include "cli/job.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "jit/reproducer.h"
#include "jit/system.h"
#include "tree/overloaded.h"

namespace tilec::cli {
namespace {

namespace fs = std::filesystem;

bool has(const std::vector<std::string>& names, const std::string& name) { return std::ranges::count(names, name) > 0; }

bool has_argument(const Declaration& kernel, const std::string& name) {
  return std::ranges::count(kernel.slots, name, &Declaration::Slot::name) > 0;
}

bool has_parameter(const ParsedModule& module, const std::string& name) {
  return std::ranges::any_of(module.kernels(), [&](const Declaration& kernel) { return has(kernel.parameters, name); });
}

std::string stand_in(const std::string& name, const jit::HostValue& value) {
  return std::visit(Overloaded{[&](const jit::HostTensor& tensor) { return jit::binding_like(name, tensor.view()); },
                               [&](double real) { return text("{}={:#}", name, real); },
                               [&](auto whole) { return text("{}={}", name, whole); }},
                    value);
}

/// Looks a name up, and blames the command line if that fails.
template <class Lookup>
decltype(auto) as_usage(const Lookup& lookup) {
  try {
    return lookup();
  } catch (const Error& error) {
    throw UsageError(error);
  }
}

void write_whole(const fs::path& path, const OutputFile& file) {
  std::ofstream stream(path, std::ios::binary);
  stream << file.contents;
  stream.close();
  if (!stream) throw Error({}, "cannot write {}: {}", file.path, std::generic_category().message(errno));
}

/// A file that appears whole or not at all.
class Draft {
 public:
  explicit Draft(fs::path destination)
      : destination_(std::move(destination)), path_(text("{}.{}.part", destination_.string(), getpid())) {
    // What replaces a private file is private from the start.
    if (std::ofstream(path_) && fs::exists(destination_))
      fs::permissions(path_, fs::status(destination_).permissions());
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { std::remove(path_.c_str()); }

  const fs::path& path() const { return path_; }
  void publish() const { fs::rename(path_, destination_); }

 private:
  fs::path destination_, path_;
};

}  // namespace

void print(const std::string& output) {
  if (std::fwrite(output.data(), 1, output.size(), stdout) != output.size() || std::fflush(stdout) != 0) {
    throw Error({}, "cannot write the output: {}", std::generic_category().message(errno));
  }
}

void print_diagnostic(const std::string& lines) { std::fwrite(lines.data(), 1, lines.size(), stderr); }

void Job::read_shapes() {
  shapes_.clear();
  for (const std::string& shape : request.shapes) {
    for (const auto& [name, size] : shapes_.emplace_back(parse_shape(shape))) {
      if (has_parameter(module(), name)) {
        throw UsageError(Error({}, "'{}' is a compile-time parameter, and cannot differ between shapes", name)
                             .help("set it with -D {}={}", name, size));
      }
      sizes_.insert(name);
    }
  }
}

const jit::Module& Job::loaded() const {
  if (module_) return *module_;
  std::vector<std::string> stages = pass_names();
  stages.insert(stages.begin(), "check");
  stages.insert(stages.end(), {"schedule", "print", "all"});
  for (const std::string& stage : request.dumps) {
    if (!has(stages, stage)) {
      throw UsageError(Error({}, "there is no pass '{}' to dump", stage).help("name one of: {}", join(stages)));
    }
  }
  for (const std::string& name : request.targets) as_usage([&] { return &target_named(name); });
  const jit::Stopwatch watch;
  module_ = request.replayed ? jit::Module(*request.replayed)
                             : jit::Module::from_file(request.file, request.include_directories, request.schedules);
  module_->parsed();
  report("parse", watch.seconds());
  return *module_;
}

jit::Sources Job::sources() const {
  if (request.replayed) return *request.replayed;
  return module_ ? module_->sources() : jit::Sources{jit::read_source(request.file)};
}

void Job::report(const std::string& stage, double seconds, const std::function<std::string()>& result) const {
  if (result && (has(request.dumps, stage) || has(request.dumps, "all"))) {
    print_diagnostic(text("// ---- {}\n{}\n", stage, result()));
  }
  if (request.time_passes && seconds > 0) print_diagnostic(text("{:<12}{:9.3f} ms\n", stage, seconds * 1e3));
}

PrintOptions Job::print_options() const {
  return {request.precise, !request.no_fma, request.line_info || jit::is_on(jit::environment().line_info)};
}

jit::Options Job::options() {
  jit::Options options{.settings = request.settings, .print = print_options()};
  for (const std::string& define : request.defines) {
    const auto [name, value] = split_binding(define);
    if (request.unused.empty() || has_parameter(module(), name)) {
      options.defines[name] = value;
    } else {
      unused_.insert(name);
    }
  }
  options.checked = [this](const Kernel& checked, double seconds) {
    const std::scoped_lock lock(mutex_);
    if (checked_.insert(checked.name).second) report("check", seconds, [&] { return to_string(checked); });
    for (const std::string& warning : checked.warnings) {
      if (warnings_.insert(warning).second) print_diagnostic(warning);
    }
  };
  if (request.time_passes || !request.dumps.empty()) {
    options.observe = [this](const std::string& pass, const Kernel& result, double seconds) {
      report(pass, seconds, [&] { return to_string(result); });
    };
  }
  options.printed = [this](const Variant& variant, const DeviceSource& source, double seconds) {
    report("schedule", 0, [&] { return variant.schedule; });
    report("print", seconds, [&] { return source.text; });
    // Saved before it is compiled or run, since it is most wanted when that fails.
    write({{request.source, source.text}});
  };
  return options;
}

std::vector<Subject> Job::subjects(const std::vector<std::string>& names) {
  std::vector<Declaration> selected;
  std::set<std::string> met;
  for (const std::string& name : names) {
    if (!request.unused.empty() && std::ranges::count(module().kernels(), name, &Declaration::name) == 0) {
      unused_.insert(name);
    } else if (met.insert(name).second) {
      selected.push_back(loaded().kernel(name).declaration());
    }
  }
  if (selected.empty()) throw Error({}, "{} has none of the kernels {}", request.file, join(names));
  std::vector<Subject> subjects;
  for (const Declaration& kernel : selected) {
    std::set<std::string> for_others;
    for (const std::string& binding : request.bindings) {
      const std::string name = split_binding(binding).first;
      const auto declares = [&](const Declaration& other) {
        return has_argument(other, name) || has(other.parameters, name);
      };
      const auto has_tensor = [&](const Declaration& other) {
        return std::ranges::any_of(other.slots, [&](const auto& slot) { return slot.name == name && slot.is_tensor; });
      };
      if (std::ranges::none_of(selected, declares)) sizes_.insert(name);
      const bool may_be_another_files =
          !request.unused.empty() && std::ranges::none_of(selected, declares) && split_binding(binding).second == "on";
      if (may_be_another_files || (!declares(kernel) && std::ranges::any_of(selected, has_tensor))) {
        for_others.insert(name);
      }
    }
    subjects.push_back({loaded().kernel(kernel.name, options()), recipe_for(request, kernel, for_others)});
    for (const auto& [name, value] : subjects.back().recipe.given) stand_ins_[name] = stand_in(name, value);
  }
  return subjects;
}

std::vector<Subject> Job::subjects() {
  read_shapes();
  std::vector<std::string> names = request.kernels;
  if (names.empty()) {
    for (const Declaration& kernel : module().kernels()) names.push_back(kernel.name);
  }
  if (names.empty()) throw Error({}, "{} has no kernel", request.file);
  return subjects(names);
}

Subject Job::subject() {
  if (request.kernels.size() > 1) throw UsageError(Error({}, "this command takes one kernel"));
  if (request.kernels.empty() && module().kernels().size() > 1) {
    std::vector<std::string> names;
    for (const Declaration& kernel : module().kernels()) names.push_back(kernel.name);
    throw UsageError(Error({}, "{} has several kernels", request.file).help("pick one with -k: {}", join(names)));
  }
  return subjects().front();
}

void Job::check_sizes(const std::vector<Kernel>& kernels) const {
  std::set<std::string> known;
  for (const Kernel& kernel : kernels) {
    for (const std::string& name : jit::size_names(kernel)) known.insert(name);
  }
  for (const std::string& name : sizes_) {
    if (known.contains(name)) continue;
    unused_.insert(name);
    if (!request.unused.empty()) continue;
    throw Error({}, "there is no size or argument '{}'", name)
        .help("the sizes and scalars are: {}", known.empty() ? "none" : join({known.begin(), known.end()}));
  }
}

std::vector<Kernel> Job::check_all(const std::vector<Subject>& subjects, const Target* target) const {
  std::vector<Kernel> kernels;
  std::vector<Error> errors;
  for (const auto& [function, recipe] : subjects) {
    try {
      kernels.push_back(jit::check_for(function, recipe, target));
    } catch (const Error& error) {
      // A fault in a function that several kernels call is told once.
      const auto repeats = [&](const Error& other) { return std::string_view(other.what()) == error.what(); };
      if (std::ranges::none_of(errors, repeats)) errors.push_back(error);
    }
  }
  if (!errors.empty()) throw Error(errors);
  check_sizes(kernels);
  return kernels;
}

std::string Job::unused_names() const {
  std::string lines;
  for (const std::string& name : unused_) lines += name + "\n";
  return lines;
}

std::vector<const Target*> Job::targets() const {
  std::vector<const Target*> targets;
  // Backwards, so that sm_80 is tried before `portable`.
  for (const std::string& name : std::set(request.targets.begin(), request.targets.end(), std::greater())) {
    targets.push_back(&target_named(name));
  }
  if (targets.empty()) targets.push_back(jit::gpu_count() > 0 ? jit::gpu().target() : &portable_target());
  return targets;
}

const Target& Job::target() const {
  if (request.targets.size() > 1) throw UsageError(Error({}, "this command takes one target"));
  return *targets().front();
}

jit::Device& Job::device() const {
  if (request.device == "auto" || request.device == "gpu") {
    if (request.device == "auto" && jit::gpu_count() == 0) return jit::interpreter();
    return jit::gpu(0, request.targets.empty() ? nullptr : &target());
  }
  if (request.device.starts_with("gpu:") && request.device.find_first_not_of("0123456789", 4) == std::string::npos) {
    throw UsageError(Error({}, "what follows 'gpu:' is a target, such as sm_80")
                         .help("pick a card with CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES"));
  }
  if (request.device.starts_with("gpu:")) return jit::device_named(request.device);
  jit::Device& device = as_usage([&]() -> jit::Device& { return jit::device_named(request.device); });
  if (device.target() == nullptr) return device;
  if (!request.targets.empty() && target().name != device.target()->name) {
    throw UsageError(Error({}, "{} cannot run code for --target {}", request.device, target().name));
  }
  return jit::emulated(*device.target(), request.seed);
}

void Job::write(const std::vector<OutputFile>& files) const {
  std::map<fs::path, Draft> drafts;
  std::vector<const OutputFile*> streams;  // such as /dev/stdout, which must not be replaced
  for (const OutputFile& file : files) {
    if (file.path.empty()) continue;
    std::error_code absent;
    for (const auto& source : module_ ? module().files() : decltype(module().files())()) {
      if (!file.extends && fs::equivalent(file.path, source->path, absent)) {
        throw Error({}, "cannot write {}: it is one of the source files", file.path);
      }
    }
    if (fs::is_directory(file.path, absent)) throw Error({}, "cannot write {}: it is a folder", file.path);
    if (fs::is_other(file.path, absent)) {
      streams.push_back(&file);
      continue;
    }
    const fs::path destination = fs::weakly_canonical(fs::absolute(file.path));
    const auto [draft, is_new] = drafts.try_emplace(destination, destination);
    if (!is_new) throw UsageError(Error({}, "{} is named for two outputs", file.path));
    write_whole(draft->second.path(), file);
  }
  for (const OutputFile* file : streams) write_whole(file->path, *file);
  for (const auto& [destination, draft] : drafts) draft.publish();
}

}  // namespace tilec::cli
