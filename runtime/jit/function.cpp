#include "jit/function.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <unordered_set>

#include "interpret/interpret.h"
#include "jit/archive.h"
#include "jit/first_use.h"
#include "jit/launches.h"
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

/// Entries of the disk cache that differ in the arguments that they serve, which only each entry itself can tell. They
/// are numbered from 0. Two processes may take one number, and then the loser's work is done again some other time.
class Shelf {
 public:
  /// With no key, it holds nothing.
  explicit Shelf(std::optional<Key> key) : key_(std::move(key)) {}

  template <class Item, class Test>
  std::optional<Item> find(const Test& test) {
    for (; key_; ++place_) {
      std::optional<std::string> entry = find_entry(key_of(*key_, place_));
      if (!entry) break;
      if (auto item = from_bytes<Item>(*std::move(entry)); test(item)) return item;
      if (place_ == last_place) break;
    }
    return std::nullopt;
  }

  /// In the place where `find` stopped.
  void put(const auto& item) const {
    if (key_) save_entry(key_of(*key_, place_), to_bytes(item));
  }

 private:
  static constexpr int last_place = 255;

  std::optional<Key> key_;
  int place_ = 0;
};

/// All that a launch needs of a variant.
struct Translation {
  Plan plan, fit;
  std::vector<LaunchInfo> launches;
  Image image;
  std::string schedule;
  std::string source_key;
};

struct Compiled {
  Plan plan;
  Plan fit;  // serves the sizes for which no other variant would be faster
  std::unique_ptr<Program> program;
};

/// The kernel with its compile-time parameters fixed, on one device.
struct Specialization {
  Device* device;
  Signature signature;
  std::optional<Key> key;        // of its shelf of Translations
  std::optional<Kernel> kernel;  // checked when first needed
  GrowingList<Compiled> variants;
  std::mutex compiling;
  std::unordered_set<uint64_t> passing_sizes;  // hashes of those that have made do with a variant for others
  static inline std::atomic<uint64_t> count = 0;
  const uint64_t serial = ++count;  // unlike its address, never used again
};

/// What a thread launched for some inputs. Programs launch on the same tensors again and again, and a repeat needs
/// neither the checks nor new tensor maps, which would take longer than the driver's own work.
struct Recent {
  uint64_t serial = 0;  // of the Specialization; 0 if it cannot be repeated
  Inputs inputs;
  const Program* program = nullptr;
  std::vector<Region> regions;
  std::vector<Prepared> launches;

  /// The one place where the thread may have them.
  static Recent& place_of(uint64_t serial, const Inputs& inputs) {
    constexpr int bits = 10;
    constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    thread_local std::vector<Recent> places(1 << bits);
    uint64_t hash = serial;
    for (const Number input : inputs) hash = std::rotl(hash, 7) + input.i;
    return places[hash * golden_ratio >> (64 - bits)];
  }
};

/// Whether the tensors' sizes are not yet among those seen, which are forgotten now and then.
bool is_new(std::span<const Value> arguments, std::unordered_set<uint64_t>& seen) {
  constexpr size_t most_seen = 1 << 16;
  constexpr uint64_t prime = 0x100000001b3;
  uint64_t hash = 0;
  for (const Value& argument : arguments) {
    const auto* view = std::get_if<TensorView>(&argument);
    for (int d = 0; view != nullptr && d < view->rank; ++d) hash = (hash + view->extents[d]) * prime;
  }
  if (seen.size() == most_seen) seen.clear();
  return seen.insert(hash).second;
}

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

}  // namespace

struct Function::State {
  State(Module source, const std::string& name, Options chosen)
      : module(std::move(source)),
        declaration(module.declaration(name)),
        options(std::move(chosen)),
        knobs(parse_knobs(options.settings)) {}

  Kernel check(const Instance& instance) const {
    const Stopwatch watch;
    Kernel kernel = module.parsed().check(declaration.name, instance);
    if (options.checked) options.checked(kernel, watch.seconds());
    return kernel;
  }

  Variant translate(const Kernel& checked, const Target& target, Values sample, TranslateOptions::Assume assume) const {
    Variant variant = tilec::translate(checked, target, {knobs, std::move(sample), assume, options.observe});
    for (const std::string& warning : variant.warnings) say_once(warning);
    return variant;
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
    return specializations.add(new_specialization(device, arguments));
  }

  /// Covers all that a translation depends on, but for the arguments.
  std::optional<Key> key_on(const Device& device) const {
    const bool is_observed = options.checked || options.observe || options.printed;
    if (!module.key() || device.target() == nullptr || is_observed) return std::nullopt;
    return key_of(*module.key(), declaration.name, options.defines, options.settings, options.print, options.assume,
                  tuning_seconds(options, device), *device.target(), device.toolchain());
  }

  std::unique_ptr<Specialization> new_specialization(Device& device, std::span<const Value> arguments) const {
    auto made = std::make_unique<Specialization>(&device);
    const std::optional<Key> key = key_on(device);
    if (key) module.remember();
    Shelf shelf(key);
    if (auto saved = shelf.find<Signature>([&](const Signature& each) { return each.selects(arguments); })) {
      made->signature = *std::move(saved);
    } else {
      const Instance instance = instance_for(declaration, options, device.target(), arguments);
      made->kernel = check(instance);
      made->signature = Signature(declaration, *made->kernel, arguments);
      if (const auto conditions = module.parsed().pinning_conditions(declaration.name, instance))
        made->signature.follow_schedules(*conditions, arguments);
      shelf.put(made->signature);
    }
    if (key) made->key = key_of(*key, made->signature.key());
    return made;
  }

  const Kernel& kernel_of(Specialization& specialization, std::span<const Value> arguments) {
    const std::scoped_lock lock(checking);
    std::optional<Kernel>& kernel = specialization.kernel;
    if (!kernel) kernel = check(instance_for(declaration, options, specialization.device->target(), arguments));
    return *kernel;
  }

  Translation new_translation(const Kernel& checked, const Variant& variant, Device& device, const Inputs& inputs,
                              Plan::Frame& frame) const {
    const Target& target = *device.target();
    log(text("{}: translated for {}", declaration.name, target.name));
    const DeviceSource source = print(variant, target);
    Plan plan(checked, variant);
    if (!plan.serves(inputs, frame)) {
      throw InternalError("a variant of {} assumes what the arguments that it was made for do not meet", checked.name);
    }
    return {std::move(plan),
            Plan(checked, {.choices = variant.preferences}),
            launches_of(variant.kernel, source),
            device.build(source, options.print),
            variant.schedule,
            key_of(source.text).hex};
  }

  const Compiled& variant_for(const Function& function, Specialization& specialization,
                              std::span<const Value> arguments, Stream stream, const Inputs& inputs,
                              Plan::Frame& frame) {
    const auto serves = [&](const auto& known) {
      return known.fit.serves(inputs, frame) && known.plan.serves(inputs, frame);
    };
    if (const Compiled* known = specialization.variants.find(serves)) return *known;
    const std::scoped_lock lock(specialization.compiling);
    if (const Compiled* known = specialization.variants.find(serves)) return *known;
    // Sizes that change on every call are not worth a variant each. They get their own when they come again.
    const Compiled* near = specialization.variants.find([&](auto& known) { return known.plan.serves(inputs, frame); });
    if (near != nullptr && is_new(arguments, specialization.passing_sizes)) return *near;

    Device& device = *specialization.device;
    Shelf shelf(specialization.key);
    std::optional<Translation> translation = shelf.find<Translation>(serves);
    if (translation && file_stamp(translation->image.compiler) == translation->image.compiler_stamp) {
      log(text("{}: ready on disk for {}", declaration.name, device.target()->name));
    } else {
      const Kernel& checked = kernel_of(specialization, arguments);
      const Values sample = values_of(checked, inputs);
      const Variant untuned = translate(checked, *device.target(), sample, options.assume);
      if (tuning_seconds(options, device) > 0 && !is_left_untuned(checked, *device.target(), sample)) {
        const auto [chosen, is_tuned] = tuned_variant(function, device, arguments, stream, untuned);
        translation = new_translation(*chosen.checked, chosen.variant, device, inputs, frame);
        if (is_tuned) shelf.put(*translation);
      } else {
        translation = new_translation(checked, untuned, device, inputs, frame);
        shelf.put(*translation);
      }
    }
    auto compiled =
        std::make_unique<Compiled>(std::move(translation->plan), std::move(translation->fit),
                                   device.open(translation->image, translation->launches, Lifetime::process));
    const std::scoped_lock schedules_lock(checking);
    // Classes of sizes often come to the same code, which is compiled and loaded once.
    if (source_keys.insert(translation->source_key).second) schedules.push_back(translation->schedule);
    return specialization.variants.add(std::move(compiled));
  }

  const Module module;
  const Declaration& declaration;
  const Options options;
  const std::vector<Knob> knobs;
  GrowingList<Specialization> specializations;
  std::vector<std::string> schedules;
  std::unordered_set<std::string> source_keys;
  std::mutex checking;  // guards the schedules and each specialization's kernel too
};

Function::Function(Module module, const std::string& name, Options options) {
  options.print.line_info |= is_on(environment().line_info);
  state_ = std::make_shared<State>(std::move(module), name, std::move(options));
}

const Module& Function::module() const { return state_->module; }
const Declaration& Function::declaration() const { return state_->declaration; }
const Options& Function::options() const { return state_->options; }

std::vector<std::string> Function::schedules() const {
  const std::scoped_lock lock(state_->checking);
  return state_->schedules;
}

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
  if (device.target() == nullptr) {
    const Kernel& kernel = state_->kernel_of(specialization, arguments);
    const Values values = values_of(kernel, specialization.signature.bind(device, arguments));
    InterpretOptions options{
        .cores = device.cores(), .knobs = written_knobs(kernel, values), .print = state_->options.interpreter_print};
    options.knobs.insert(options.knobs.end(), state_->knobs.begin(), state_->knobs.end());  // the later ones win
    interpret(kernel, values, options);
    return;
  }
  Inputs inputs = specialization.signature.read(device, arguments);
  Recent& place = Recent::place_of(specialization.serial, inputs);
  if (place.serial == specialization.serial && std::ranges::equal(place.inputs, inputs, {}, &Number::i, &Number::i)) {
    for (Prepared& prepared : place.launches) {
      prepared.invocation.stream = stream;
      place.program->launch(prepared.invocation);
    }
    return;
  }
  Recent recent = std::exchange(place, {});  // for its memory; the place stays empty if anything throws
  specialization.signature.check(arguments, inputs, recent.regions);
  Plan::Frame frame;
  const Compiled& variant = state_->variant_for(*this, specialization, arguments, stream, inputs, frame);
  const bool repeatable = variant.plan.run(frame, device, *variant.program, recent.regions, stream, recent.launches);
  recent.serial = repeatable && variant.fit.serves(inputs, frame) ? specialization.serial : 0;
  recent.inputs = std::move(inputs);
  recent.program = variant.program.get();
  place = std::move(recent);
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
  return state_->kernel_of(state_->specialize(device, arguments), arguments);
}

Values Function::bind(Device& device, std::span<const Value> arguments) const {
  const Signature& signature = state_->specialize(device, arguments).signature;
  return values_of(checked(device, arguments), signature.bind(device, arguments));
}

Device& device_holding(std::span<const Value> arguments) {
  for (const Value& value : arguments) {
    const auto* view = std::get_if<TensorView>(&value);
    if (view != nullptr && view->rank >= 0) return view->device == TensorView::host ? interpreter() : gpu(view->device);
  }
  return interpreter();
}

Function Module::kernel(const std::string& name, Options options) const { return {*this, name, std::move(options)}; }
Function Module::kernel(const std::string& name) const { return {*this, name}; }

}  // namespace tilec::jit
