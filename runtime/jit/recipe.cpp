// Makes up arguments from a few sizes: random data to run on, or only a sample to schedule for.
#include <algorithm>
#include <bit>
#include <cmath>

#include "jit/run.h"
#include "jit/signature.h"

namespace tilec::jit {
namespace {

bool is_parameter(const Declaration& declaration, const std::string& name) {
  return std::ranges::count(declaration.parameters, name) > 0;
}

/// The size names and the scalar arguments: all that the tensors' shapes depend on.
std::vector<Symbol> unknowns_of(const Kernel& kernel) {
  std::vector<Symbol> unknowns;
  for (const Stmt& stmt : kernel.signature) {
    if (const auto* let = stmt.as<Let>()) unknowns.push_back(let->symbol);
  }
  for (const Argument& argument : kernel.arguments) {
    if (argument.scalar) unknowns.push_back(argument.scalar);
  }
  return unknowns;
}

std::vector<Symbol> missing_from(const Values& values, const Expr& expr) {
  std::vector<Symbol> missing;
  each_node(expr, [&](const Expr& node) {
    if (node->op == Op::ref && !values.contains(node->symbol()) && std::ranges::count(missing, node->symbol()) == 0) {
      missing.push_back(node->symbol());
    }
  });
  return missing;
}

Extents extents_of(const Tensor& tensor, const Values& values) {
  Extents extents;
  for (const Expr& extent : stored_shape(*tensor)) extents.push_back(std::max<int64_t>(evaluate(extent, values).i, 0));
  return extents;
}

/// Finds each size that stands in the tensor's shape alone, or plus a constant.
void read_sizes(const Tensor& tensor, const Extents& extents, Values& values) {
  const std::vector<Expr> shape = stored_shape(*tensor);
  if (extents.size() != shape.size()) {
    throw Error(tensor->where, "'{}' must have {} dimension{}, but has the shape {}", tensor->name, shape.size(),
                shape.size() == 1 ? "" : "s", shape_text(extents));
  }
  for (size_t d = 0; d < shape.size(); ++d) {
    const std::vector<Symbol> missing = missing_from(values, shape[d]);
    const bool is_sum = !any_node(
        shape[d], [](const Expr& node) { return !node->args.empty() && node->op != Op::add && node->op != Op::sub; });
    if (missing.size() != 1 || !is_sum) continue;
    values[missing[0]].i = 0;
    values[missing[0]].i = extents[d] - evaluate(shape[d], values).i;
    if (evaluate(shape[d], values).i != extents[d]) values.erase(missing[0]);
  }
}

/// What the recipe says of the unknowns.
Values known_values(const Declaration& declaration, const Kernel& kernel, const Recipe& recipe, int cores) {
  Values values{{kernel.cores, {.i = cores}}};
  const std::vector<Value> given = host_values(declaration, recipe.given);
  for (const Argument& argument : kernel.arguments) {
    const std::string& name = argument.tensor ? argument.tensor->name : argument.scalar->name;
    Value value =
        given[std::ranges::find(declaration.slots, name, &Declaration::Slot::name) - declaration.slots.begin()];
    if (argument.scalar && recipe.sizes.contains(name)) value = recipe.sizes.at(name);
    if (argument.scalar && (argument.default_value || !std::holds_alternative<std::monostate>(value))) {
      values[argument.scalar] = scalar_number(kernel, argument, value);
    } else if (const auto* view = std::get_if<TensorView>(&value)) {
      read_sizes(argument.tensor, view->shape(), values);
    }
  }
  for (const Symbol& size : unknowns_of(kernel)) {
    const auto stated = recipe.sizes.find(size->name);
    if (stated == recipe.sizes.end() || is_float(size->type)) continue;
    if (const int64_t found = values.try_emplace(size, Number{.i = stated->second}).first->second.i;
        found != stated->second) {
      throw Error({}, "'{}' is given as {}, but the tensors make it {}", size->name, stated->second, found);
    }
    if (stated->second < 0 && std::ranges::count(kernel.arguments, size, &Argument::scalar) == 0) {
      throw Error({}, "the size '{}' cannot be {}", size->name, stated->second);
    }
  }
  return values;
}

HostTensor random_tensor(const Tensor& tensor, const Extents& extents, const Recipe& recipe, uint64_t seed) {
  const Scalar type = stored_type(tensor->type);
  const auto asked = recipe.integers.find(tensor->name);
  if (asked == recipe.integers.end()) return jit::random_tensor(tensor->type, extents, seed);
  const auto [lo, hi, sorted] = asked->second;
  const bool holds =
      is_float(type) || (lo >= lowest(type).i && (bits_of(type) == 64 || hi - (sorted ? 0 : 1) <= highest(type).i));
  if (!holds || hi == INT64_MAX) {
    throw Error(tensor->where, "'{}' is {}, which cannot hold all of {}..{}", tensor->name, name_of(type), lo, hi);
  }
  if (!sorted) return random_integers(type, extents, lo, hi, seed);
  const HostTensor result = random_integers(Scalar::i64, extents, lo, hi + 1, seed);
  const std::span numbers(static_cast<int64_t*>(result.view().data), result.count());
  std::ranges::sort(numbers);
  if (!numbers.empty()) {
    numbers.front() = lo;
    numbers.back() = hi;
  }
  return result.converted(type);
}

/// Numbers take the parameter's type if they keep their values, though floats may round. Anything else is the launch's
/// to refuse.
HostTensor fitted(const HostTensor& given, const TensorInfo& tensor) {
  if (given.type() == tensor.type || bits_of(tensor.type) < 8) return given;
  if (given.type() == Scalar::boolean || tensor.type == Scalar::boolean) return given;
  const bool may_round = is_float(given.type()) && is_float(tensor.type);
  const HostTensor result = given.converted(tensor.type);
  for (int64_t position = 0, end = given.count(); position < end; ++position) {
    const double before = given.real(position);
    const double after = result.real(position);
    if (after == before || (may_round && !std::isinf(after))) continue;
    throw Error(tensor.where, "'{}' is {}, which cannot hold the {} at {}", tensor.name, name_of(tensor.type),
                number_text(given.type(), given.get(position)), shape_text(given.index_of(position)));
  }
  return result;
}

/// The inputs of a launch on dense tensors, each far from the others.
Inputs dense_inputs(const Kernel& kernel, const Values& values) {
  constexpr int64_t spacing = int64_t{1} << 44;
  Inputs inputs{values.at(kernel.cores)};
  for (const Argument& argument : kernel.arguments) {
    if (argument.scalar) {
      inputs.push_back(values.at(argument.scalar));
      continue;
    }
    const TensorView view = TensorView::dense(nullptr, argument.tensor->type, extents_of(argument.tensor, values));
    inputs.push_back({.i = spacing * static_cast<int64_t>(inputs.size())});
    for (int d = 0; d < view.rank; ++d) inputs.push_back({.i = view.extents[d]});
    for (int d = 0; d < view.rank; ++d) inputs.push_back({.i = view.strides[d]});
  }
  return inputs;
}

/// Whether some tensor grows as the size shrinks.
bool is_window(const Kernel& kernel, const Symbol& size, const Values& values) {
  Values halved = values;
  halved.at(size).i /= 2;
  return std::ranges::any_of(kernel.arguments, [&](const Argument& argument) {
    return argument.tensor && extents_of(argument.tensor, halved) > extents_of(argument.tensor, values);
  });
}

/// Gives the free sizes large values, then halves the outer ones until every tensor is of a usual size.
void choose_large_sizes(const Kernel& kernel, const std::vector<Symbol>& free, int64_t row_length, Values& values) {
  constexpr int64_t vector_length = 1 << 26;
  constexpr int64_t side = 4096;
  constexpr int64_t least = 8;
  constexpr int64_t window = 3;
  const Values fixed = values;
  for (const Symbol& size : free) values[size].i = vector_length + 16;  // so that no count of runs is round by luck
  for (const Symbol& size : free) {
    if (is_window(kernel, size, values)) values[size].i = window;
  }
  for (const bool shrinking : {false, true}) {
    for (const Argument& argument : kernel.arguments) {
      if (!argument.tensor || argument.tensor->shape.size() < 2) continue;
      const auto too_large = [&] {
        double count = 1;
        for (const int64_t extent : extents_of(argument.tensor, values)) count *= static_cast<double>(extent);
        return count > vector_length;
      };
      for (const Expr& extent : argument.tensor->shape) {
        for (const Symbol& size : missing_from(fixed, extent)) {
          int64_t& value = values.at(size).i;
          value = std::min(value, &extent == &argument.tensor->shape.back() ? row_length : side);
          while (shrinking && value > least && too_large()) value /= 2;
        }
      }
    }
  }
}

/// Changes the free sizes step by step, each as little as it can, for as long as that makes more of the checks hold.
void meet_requirements(const Kernel& kernel, const std::vector<Symbol>& free, Values& values) {
  const Plan checks(kernel);
  std::set<int64_t> landmarks{1};
  for (const Stmt& stmt : kernel.body) {
    if (stmt.as<Check>() == nullptr) continue;
    each_node(stmt.as<Check>()->condition, [&](const Expr& node) {
      if (const auto value = integer_value(node); value > 0 && value <= INT32_MAX) landmarks.insert(*value);
    });
  }
  for (int failures = checks.count_failures(dense_inputs(kernel, values)); failures > 0;) {
    std::pair<int, double> best{failures, 0};
    Values best_values = values;
    for (const Symbol& size : free) {
      const int64_t old = values.at(size).i;
      std::set<int64_t> tried;
      for (int64_t power = 2 * static_cast<int64_t>(std::bit_floor<uint64_t>(old)); power > 0; power /= 2)
        tried.insert(power);
      for (const int64_t mark : landmarks) tried.insert({mark - 1, mark, mark + 1, old / mark * mark, old + mark});
      for (const auto& [other, value] : values) tried.insert(other->type == Scalar::index ? value.i : old);
      for (const int64_t value : tried) {
        if (value <= 0) continue;
        Values changed = values;
        const auto consider = [&](const Symbol& moved) {
          changed.at(moved).i = value;
          const std::pair score{checks.count_failures(dense_inputs(kernel, changed)),
                                std::abs(std::log(static_cast<double>(value) / static_cast<double>(old)))};
          if (score < best) std::tie(best, best_values) = std::pair{score, changed};
        };
        consider(size);
        // Sizes that are equal may be required to stay so.
        for (const Symbol& other : free) {
          if (other != size && values.at(other).i == old) consider(other);
        }
      }
    }
    if (best.first == failures) break;
    failures = best.first;
    values = best_values;
  }
}

/// Gives a typical value to each unknown that has none, and returns the sizes among those.
std::vector<Symbol> fill_in(const Kernel& kernel, int64_t row_length, Values& values) {
  std::vector<Symbol> free;
  for (const Symbol& unknown : unknowns_of(kernel)) {
    if (values.contains(unknown)) continue;
    const bool is_size = is_integer(unknown->type) && bits_of(unknown->type) >= 32;
    if (is_size) {
      free.push_back(unknown);
    } else {
      values[unknown] = convert(Scalar::i64, unknown->type, {.i = 1});
    }
  }
  choose_large_sizes(kernel, free, row_length, values);
  meet_requirements(kernel, free, values);
  return free;
}

/// Which schedule pins the parameters depends on the inputs' extents, as it does at a launch.
void add_typical_extents(const Function& function, const Recipe& recipe, int cores, Instance& instance) {
  const ParsedModule& module = function.module().parsed();
  const Declaration& declaration = function.declaration();
  if (!module.pinning_conditions(declaration.name, instance)) return;
  const Kernel kernel = module.check(declaration.name, instance);
  Values values = known_values(declaration, kernel, recipe, cores);
  fill_in(kernel, recipe.row_length, values);
  for (const auto& [tensor, scalar, usual] : kernel.arguments) {
    if (!tensor || tensor->role == Role::output) continue;
    std::optional<Extents>& extents = instance.tensors[tensor->name].extents;
    if (!extents) extents = extents_of(tensor, values);
  }
}

}  // namespace

Kernel check_for(const Function& function, const Recipe& recipe, const Target* target) {
  const Declaration& declaration = function.declaration();
  Instance instance = instance_for(declaration, function.options(), target, host_values(declaration, recipe.given));
  for (const std::string& name : recipe.present) instance.tensors.try_emplace(name);
  for (const auto& [name, range] : recipe.integers) instance.tensors.try_emplace(name);
  for (const auto& [name, size] : recipe.sizes) {
    if (is_parameter(declaration, name)) instance.defines.try_emplace(name, std::to_string(size));
  }
  add_typical_extents(function, recipe, target != nullptr ? target->cores : default_cores, instance);
  return function.check(instance);
}

std::vector<std::string> size_names(const Kernel& checked) {
  std::vector<std::string> names;
  for (const Symbol& symbol : unknowns_of(checked)) names.push_back(symbol->name);
  return names;
}

HostArguments make_arguments(const Function& function, const Recipe& recipe, Device& device) {
  const Kernel kernel = check_for(function, recipe, device.target());
  const Values values = known_values(function.declaration(), kernel, recipe, device.cores());
  std::vector<std::string> missing;
  for (const Symbol& unknown : unknowns_of(kernel)) {
    if (!values.contains(unknown)) missing.push_back(unknown->name);
  }
  if (!missing.empty()) {
    throw Error(kernel.where, "'{}' needs a value for {}", kernel.name, join(missing))
        .help("add {}=64", join(missing, "=64 "));
  }

  HostArguments arguments = recipe.given;
  uint64_t seed = recipe.seed * kernel.arguments.size();
  for (const auto& [tensor, scalar, default_value] : kernel.arguments) {
    ++seed;
    if (scalar) {
      if (recipe.sizes.contains(scalar->name)) arguments[scalar->name] = recipe.sizes.at(scalar->name);
    } else if (arguments.contains(tensor->name)) {
      auto* given = std::get_if<HostTensor>(&arguments.at(tensor->name));
      if (given != nullptr) *given = fitted(*given, *tensor);
    } else if (tensor->role != Role::output) {
      arguments[tensor->name] = random_tensor(tensor, extents_of(tensor, values), recipe, seed);
    } else if (recipe.present.contains(tensor->name)) {
      arguments[tensor->name] = HostTensor(tensor->type, extents_of(tensor, values));
    }
  }
  return arguments;
}

Values typical_sample(const Function& function, const Kernel& checked, const Recipe& recipe, const Target& target) {
  Values values = known_values(function.declaration(), checked, recipe, target.cores);
  const std::vector<Symbol> free = fill_in(checked, recipe.row_length, values);
  const Inputs inputs = dense_inputs(checked, values);
  try {
    Plan(checked).check(inputs);
  } catch (const Error& error) {
    if (free.empty()) throw;
    throw error.help("give typical sizes that meet this, such as {}=64", free.front()->name);
  }
  return values_of(checked, inputs);
}

Variant typical_variant(const Function& function, const Kernel& checked, const Recipe& recipe, const Target& target,
                        TranslateOptions::Assume assume) {
  return function.translate(checked, target, typical_sample(function, checked, recipe, target), assume);
}

DeviceSource typical_source(const Function& function, const Recipe& recipe, const Target& target) {
  const Kernel checked = check_for(function, recipe, &target);
  return function.print(typical_variant(function, checked, recipe, target, function.options().assume), target);
}

}  // namespace tilec::jit
