#include "jit/function.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <mutex>

#include "interpret/interpret.h"
#include "jit/signature.h"
#include "jit/system.h"

namespace tilec::jit {
namespace {

/// A list that only grows, so that readers need no lock. Writers must take turns.
template <class Item>
class GrowingList {
 public:
  /// The newest that passes the test.
  template <class Test>
  Item* find(const Test& test) const {
    for (Node* node = newest_.load(std::memory_order_acquire); node != nullptr; node = node->older) {
      if (test(*node->item)) return node->item.get();
    }
    return nullptr;
  }

  Item& add(std::unique_ptr<Item> item) {
    Node* node = nodes_.emplace_back(std::make_unique<Node>(std::move(item), newest_.load())).get();
    newest_.store(node, std::memory_order_release);
    return *node->item;
  }

 private:
  struct Node {
    Node(std::unique_ptr<Item> item, Node* older) : item(std::move(item)), older(older) {}
    std::unique_ptr<Item> item;
    Node* older;
  };
  std::vector<std::unique_ptr<Node>> nodes_;
  std::atomic<Node*> newest_ = nullptr;
};

struct Compiled {
  Plan plan;
  std::unique_ptr<Program> program;
};

/// The kernel with its compile-time parameters fixed, on one device.
struct Specialization {
  Specialization(Device& device, Signature signature) : device(&device), signature(std::move(signature)) {}

  Device* device;
  Signature signature;
  GrowingList<Compiled> variants;
  std::mutex compiling;
};

/// Those of the first schedule that names no target and whose condition holds.
std::vector<Knob> written_knobs(const Kernel& kernel, Values values) {
  for (const Stmt& stmt : kernel.signature) {
    if (const auto* let = stmt.as<Let>()) values[let->symbol] = evaluate(let->value, values);
  }
  for (const WrittenSchedule& schedule : kernel.schedules) {
    if (schedule.target.empty() && evaluate(schedule.when, values).i != 0) return schedule.knobs;
  }
  return {};
}

Importer importer_for(const std::vector<std::string>& include_directories) {
  return [include_directories](const std::string& name, const std::string& from) -> std::optional<SourceFile> {
    std::vector<std::filesystem::path> folders{std::filesystem::path(from).parent_path()};
    folders.insert(folders.end(), include_directories.begin(), include_directories.end());
    for (const std::filesystem::path& folder : folders) {
      std::error_code absent;
      const std::string path = std::filesystem::canonical(folder / name, absent);
      if (absent) continue;
      // One file has one path, however it is reached; the root keeps the one that it was given.
      return SourceFile{std::filesystem::equivalent(path, from, absent) ? from : path, read_file(path)};
    }
    return std::nullopt;
  };
}

const Declaration& declaration_named(const ParsedModule& module, const std::string& name) {
  const std::vector<Declaration>& kernels = module.kernels();
  if (name.empty() && kernels.size() == 1) return kernels.front();
  std::vector<std::string> names;
  for (const Declaration& kernel : kernels) {
    if (kernel.name == name) return kernel;
    names.push_back(kernel.name);
  }
  const std::string path = module.files().front()->path;
  if (kernels.empty()) throw Error({}, "{} has no kernel", path);
  throw(name.empty() ? Error({}, "{} has several kernels", path) : Error({}, "{} has no kernel '{}'", path, name))
      .help("name one of: {}", join(names));
}

}  // namespace

struct Function::State {
  State(ParsedModule parsed, const std::string& name, Options chosen)
      : module(std::move(parsed)),
        declaration(declaration_named(module, name)),
        options(std::move(chosen)),
        knobs(parse_knobs(options.settings)) {}

  Kernel check(const Instance& instance) const {
    const Stopwatch watch;
    Kernel kernel = module.check(declaration.name, instance);
    if (options.checked) options.checked(kernel, watch.seconds());
    return kernel;
  }

  Variant translate(const Kernel& checked, const Target& target, Values sample, TranslateOptions::Assume assume) const {
    return tilec::translate(checked, target, {knobs, std::move(sample), assume, options.observe});
  }

  DeviceSource print(const Variant& variant, const Target& target) const {
    const Stopwatch watch;
    DeviceSource source = print_device(variant.kernel, target, options.print);
    if (options.printed) options.printed(variant, source, watch.seconds());
    return source;
  }

  Specialization& specialize(Device& device, std::span<const Value> arguments) {
    if (arguments.size() > declaration.slots.size()) {
      throw Error({}, "'{}' takes {} arguments, but was given {}", declaration.name, declaration.slots.size(),
                  arguments.size());
    }
    const auto selected = [&](const Specialization& known) {
      return known.device == &device && known.signature.selects(arguments);
    };
    if (Specialization* known = specializations.find(selected)) return *known;
    const std::scoped_lock lock(checking);
    if (Specialization* known = specializations.find(selected)) return *known;
    Kernel kernel = check(instance_for(declaration, options, device.target(), arguments));
    return specializations.add(
        std::make_unique<Specialization>(device, Signature(declaration, std::move(kernel), arguments)));
  }

  const Compiled& variant_for(Specialization& specialization, const Inputs& inputs, Plan::Frame& frame) {
    const auto chosen = [&](const Compiled& known) { return known.plan.fit(inputs, frame) == Plan::Fit::chosen; };
    if (const Compiled* known = specialization.variants.find(chosen)) return *known;
    const std::scoped_lock lock(specialization.compiling);
    if (const Compiled* known = specialization.variants.find(chosen)) return *known;

    const Kernel& checked = specialization.signature.kernel();
    const Target& target = *specialization.device->target();
    const Variant variant = translate(checked, target, values_of(checked, inputs), options.assume);
    const DeviceSource source = print(variant, target);
    auto compiled = std::make_unique<Compiled>(Compiled{Plan(checked, variant), nullptr});
    if (compiled->plan.fit(inputs, frame) == Plan::Fit::wrong) {
      throw InternalError("a variant of {} assumes what the arguments that it was made for do not meet", checked.name);
    }
    compiled->program = specialization.device->load(variant.kernel, source, options.print);
    ++variant_count;
    return specialization.variants.add(std::move(compiled));
  }

  const ParsedModule module;
  const Declaration& declaration;
  const Options options;
  const std::vector<Knob> knobs;
  GrowingList<Specialization> specializations;
  std::mutex checking;
  std::atomic<size_t> variant_count = 0;
};

Function::Function(ParsedModule module, const std::string& name, Options options)
    : state_(std::make_shared<State>(std::move(module), name, std::move(options))) {}

const ParsedModule& Function::module() const { return state_->module; }
const Declaration& Function::declaration() const { return state_->declaration; }
const Options& Function::options() const { return state_->options; }
size_t Function::variant_count() const { return state_->variant_count; }

Kernel Function::check(const Instance& instance) const { return state_->check(instance); }

Variant Function::translate(const Kernel& checked, const Target& target, Values sample,
                            TranslateOptions::Assume assume) const {
  return state_->translate(checked, target, std::move(sample), assume);
}

DeviceSource Function::print(const Variant& variant, const Target& target) const {
  return state_->print(variant, target);
}

void Function::launch(Device& device, std::span<const Value> arguments, Stream stream) const {
  Specialization& specialization = state_->specialize(device, arguments);
  std::vector<Region> regions;
  const Inputs inputs = specialization.signature.bind(device, arguments, regions);
  if (device.target() == nullptr) {
    const Kernel& kernel = specialization.signature.kernel();
    const Values values = values_of(kernel, inputs);
    InterpretOptions options{
        .cores = device.cores(), .knobs = written_knobs(kernel, values), .print = state_->options.interpreter_print};
    options.knobs.insert(options.knobs.end(), state_->knobs.begin(), state_->knobs.end());  // the later ones win
    interpret(kernel, values, options);
    return;
  }
  Plan::Frame frame;
  const Compiled& variant = state_->variant_for(specialization, inputs, frame);
  variant.plan.run(frame, device, *variant.program, regions, stream);
}

void Function::launch(std::span<const Value> arguments, Stream stream) const {
  launch(device_holding(arguments), arguments, stream);
}

void Function::shape_outputs(Device& device, std::span<Value> arguments) const {
  if (arguments.size() != declaration().slots.size()) {
    throw Error({}, "'{}' has {} arguments, not {}", declaration().name, declaration().slots.size(), arguments.size());
  }
  state_->specialize(device, arguments).signature.shape_outputs(device, arguments);
}

const Kernel& Function::checked(Device& device, std::span<const Value> arguments) const {
  return state_->specialize(device, arguments).signature.kernel();
}

Values Function::bind(Device& device, std::span<const Value> arguments) const {
  const Signature& signature = state_->specialize(device, arguments).signature;
  std::vector<Region> regions;
  return values_of(signature.kernel(), signature.bind(device, arguments, regions));
}

Device& device_holding(std::span<const Value> arguments) {
  for (const Value& value : arguments) {
    const auto* view = std::get_if<TensorView>(&value);
    if (view != nullptr && view->rank >= 0) return view->device == TensorView::host ? interpreter() : gpu(view->device);
  }
  return interpreter();
}

Module Module::from_file(const std::string& path, const std::vector<std::string>& include_directories,
                         const std::vector<std::string>& schedule_files) {
  std::vector<SourceFile> schedules;
  schedules.reserve(schedule_files.size());
  for (const std::string& file : schedule_files) schedules.push_back({file, read_file(file)});
  return Module(ParsedModule({path, read_file(path)}, importer_for(include_directories), std::move(schedules)));
}

Module Module::from_source(std::string source, const std::vector<std::string>& include_directories) {
  return Module(ParsedModule({"<source>", std::move(source)}, importer_for(include_directories)));
}

Function Module::kernel(const std::string& name, Options options) const { return {parsed_, name, std::move(options)}; }

}  // namespace tilec::jit
