#include "jit/candidates.h"

#include <algorithm>
#include <bit>

#include "jit/reproducer.h"
#include "jit/signature.h"
#include "passes/passes.h"

namespace tilec::jit {
namespace {

constexpr size_t kRunnersUp = 10;
constexpr int kDoubtfulRegisters = 16;  // by which the estimate may be too high

Inputs inputs_of(const Kernel& kernel, const Values& values) {
  Inputs inputs;
  for (const Symbol& symbol : input_symbols(kernel)) inputs.push_back(values.at(symbol));
  return inputs;
}

std::string requirements_of(const Kernel& checked) {
  std::string all;
  for (const Block* block : {&checked.signature, &checked.body})
    each_on_host<Check>(*block, [&](const Check& check, const Stmt&) { all += to_string(check.condition); });
  return all;
}

std::pair<Scalar, size_t> type_of(const Argument& argument) {
  if (argument.scalar) return {argument.scalar->type, 0};
  return {argument.tensor->type, argument.tensor->extents.size()};
}

}  // namespace

std::vector<Size> sizes_of(const Kernel& checked, const Inputs& inputs) {
  Values values = values_of(checked, inputs);
  std::vector<Size> sizes;
  each_on_host<Let>(checked.signature, [&](const Let& let, const Stmt&) {
    const int64_t value = (values[let.symbol] = evaluate(let.value, values)).i;
    const auto power = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(value, 1)));
    sizes.push_back(value < 1 ? Size{let.symbol, value, value, value} : Size{let.symbol, value, power / 2 + 1, power});
  });
  return sizes;
}

Candidates::Candidates(const Function& function, Device& device, std::span<const Value> arguments)
    : function_(function),
      target_(*device.target()),
      instance_(instance_for(function.declaration(), function.options(), &target_, arguments)),
      declared_(function.checked(device, arguments)),
      parameters_(function.module().parsed().parameters(declared_.name, instance_)),
      pinned_(settings_in(join(function.options().settings, ";"))),
      inputs_(inputs_of(declared_, function.bind(device, arguments))),
      untuned_(make({}, kRunnersUp)),
      space_(*untuned_.checked, target_, options_for(*untuned_.checked, {}), untuned_.settings) {
  for (const FixedParameter& parameter : parameters_) {
    if (parameter.choices.size() > 1) space_.add(parameter.name, parameter.choices);
  }
  space_.leave_out(pinned_);
}

std::shared_ptr<const Kernel> Candidates::checked_for(const Settings& parameters) const {
  const std::scoped_lock lock(mutex_);
  if (const auto known = kernels_.find(parameters); known != kernels_.end()) return known->second;
  Instance instance = instance_;
  std::ranges::copy(lines_of(parameters), std::back_inserter(instance.settings));
  Kernel kernel = function_.module().parsed().check(declared_.name, instance);
  kernel.schedules.clear();
  if (!std::ranges::equal(kernel.arguments, declared_.arguments, {}, type_of, type_of))
    throw Error(kernel.where, "with {}, '{}' takes other arguments", join(lines_of(parameters)), kernel.name);
  Plan(kernel).check(inputs_);
  return kernels_[parameters] = std::make_shared<const Kernel>(std::move(kernel));
}

TranslateOptions Candidates::options_for(const Kernel& checked, Settings settings) const {
  for (const auto& [knob, value] : pinned_) settings[knob] = value;
  return {parse_knobs(lines_of(settings)), values_of(checked, inputs_), function_.options().assume};
}

Settings Candidates::parameters_in(const Settings& settings) const {
  Settings chosen;
  for (const auto& [name, value, choices, is_comparable] : parameters_) {
    if (!choices.empty()) chosen[name] = settings.contains(name) && !pinned_.contains(name) ? settings.at(name) : value;
  }
  return chosen;
}

Candidate Candidates::make(const Settings& settings, size_t runners_up, std::optional<int> most_spilled) const {
  Settings chosen = parameters_in(settings);
  const std::shared_ptr<const Kernel> checked = checked_for(chosen);
  TranslateOptions options = options_for(*checked, settings);
  options.runners_up = runners_up;
  options.most_spilled = most_spilled;
  Variant variant = translate(*checked, target_, options);
  chosen.merge(settings_in(variant.schedule));
  return {std::move(chosen), checked, std::move(variant)};
}

std::optional<Candidate> Candidates::at(const Point& point, double most_seconds) const {
  for (const bool with_followers : {true, false}) {
    try {
      const Settings settings = space_.at(point, with_followers);
      const std::shared_ptr<const Kernel> checked = checked_for(parameters_in(settings));
      if (most_seconds != HUGE_VAL && predict(*checked, target_, options_for(*checked, settings)) > most_seconds)
        continue;
      Candidate candidate = make(settings, 0, spilled_registers(untuned_.variant.kernel, target_) + kDoubtfulRegisters);
      const auto is_lost = [&](const auto& pin) {
        return untuned_.settings.contains(pin.first) && !candidate.settings.contains(pin.first);
      };
      if (std::ranges::none_of(pinned_, is_lost)) return candidate;
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

std::string Candidates::condition(const Settings& settings) const {
  const bool is_exact = requirements_of(*checked_for(parameters_in(settings))) != requirements_of(*untuned_.checked);
  std::vector<std::string> terms;
  for (const auto& [name, value, choices, is_comparable] : parameters_) {
    if (!choices.empty() || !is_comparable) continue;
    terms.push_back(value == "true" ? name : value == "false" ? "!" + name : text("{} == {}", name, value));
  }
  for (const Declaration::Slot& slot : function_.declaration().slots) {
    if (slot.is_optional) terms.push_back((instance_.tensors.contains(slot.name) ? "" : "!") + slot.name);
  }
  for (const auto& [symbol, value, least, most] : sizes_of(declared_, inputs_)) {
    const std::string& name = symbol->name;
    terms.push_back(least == most || is_exact ? text("{} == {}", name, value)
                                              : text("{0} > {1} && {0} <= {2}", name, least - 1, most));
  }
  return join(terms, " && ");
}

std::string Candidates::reproducer(std::span<const Value> arguments, const Settings& settings,
                                   const std::string& failure) const {
  std::vector<std::string> words{"run", "-k", declared_.name, "--target", target_.name, "--check"};
  const PrintOptions& print = function_.options().print;
  if (print.precise) words.emplace_back("--precise");
  if (!print.fma) words.emplace_back("--no-fma");
  for (const auto& [name, value, choices, is_comparable] : parameters_) {
    if (choices.empty()) words.insert(words.end(), {"-D", text("{}={}", name, value)});
  }
  for (const std::string& line : lines_of(settings)) words.insert(words.end(), {"--set", line});
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Declaration::Slot& slot = function_.declaration().slots[i];
    const auto* view = std::get_if<TensorView>(&arguments[i]);
    if (view != nullptr && !slot.is_output) words.push_back(binding_like(slot.name, *view));
    if (view != nullptr && slot.is_output && slot.is_optional) words.push_back(slot.name + "=on");
    if (const auto* whole = std::get_if<int64_t>(&arguments[i])) words.push_back(text("{}={}", slot.name, *whole));
    if (const auto* whole = std::get_if<uint64_t>(&arguments[i])) words.push_back(text("{}={}", slot.name, *whole));
    if (const auto* real = std::get_if<double>(&arguments[i])) words.push_back(text("{}={}", slot.name, *real));
  }
  return save_reproducer(function_.module().sources(), words, failure);
}

}  // namespace tilec::jit
