#include "jit/signature.h"

#include <algorithm>
#include <bit>

#include "jit/archive.h"
#include "jit/overlap.h"

namespace tilec::jit {
namespace {

const Value& value_at(std::span<const Value> arguments, size_t slot) {
  static const Value none;
  return slot < arguments.size() ? arguments[slot] : none;
}

const TensorView* view_at(std::span<const Value> arguments, size_t slot) {
  return std::get_if<TensorView>(&value_at(arguments, slot));
}

using Formal = Signature::Formal;

Formal formal_of(const Kernel& kernel, const Argument& argument) {
  if (const Tensor& tensor = argument.tensor) {
    return {.name = tensor->name,
            .where = tensor->where,
            .type = stored_type(tensor->type),
            .role = tensor->role,
            .rank = tensor->extents.size()};
  }
  Formal formal{argument.scalar->name, kernel.where, argument.scalar->type};
  if (argument.default_value) formal.default_value = evaluate(argument.default_value, {});
  return formal;
}

std::string place_text(int memory) { return memory == TensorView::host ? "the host" : text("GPU {}", memory); }

std::string layout_text(const TensorView& view) {
  return text("shape {} and strides {} at {}", shape_text(view.shape()),
              shape_text({view.strides.begin(), view.strides.begin() + view.rank}), view.data);
}

/// Whether the distance between any two of its bytes is a number.
bool is_addressable(const TensorView& view) {
  constexpr double limit = 0x1p60;
  double count = 1;
  double span = 0;
  for (int d = 0; d < view.rank; ++d) {
    if (view.extents[d] < 0) return false;
    count *= static_cast<double>(std::max<int64_t>(view.extents[d], 1));
    span +=
        std::abs(static_cast<double>(view.strides[d])) * static_cast<double>(std::max<int64_t>(view.extents[d] - 1, 0));
  }
  return count < limit && span * bytes_of(view.type) < limit;
}

void check_view(const Formal& tensor, const TensorView* view, const Device& device) {
  const auto& name = tensor.name;
  if (view == nullptr) throw Error(tensor.where, "'{}' needs a tensor, and was given none", name);
  if (std::cmp_not_equal(view->rank, tensor.rank) || view->rank > TensorView::max_rank) {
    throw Error(tensor.where, "'{}' must have {} dimensions, but has {}", name, tensor.rank, view->rank);
  }
  if (view->type != tensor.type) {
    throw Error(tensor.where, "'{}' must hold {}, but holds {}", name, name_of(tensor.type), name_of(view->type));
  }
  if (view->device != device.memory()) {
    throw Error(tensor.where, "'{}' must be on {}, but is on {}", name, place_text(device.memory()),
                place_text(view->device));
  }
  if (!is_addressable(*view) || (view->data == nullptr && view->count() > 0)) {
    throw Error(tensor.where, "'{}' cannot be a tensor: it has {}", name, layout_text(*view));
  }
  if (const int bytes = bytes_of(view->type); (std::bit_cast<uintptr_t>(view->data) & (bytes - 1)) != 0) {
    throw Error(tensor.where, "'{}' must start at a multiple of its {}-byte elements, but starts at {}", name, bytes,
                view->data);
  }
}

Number number_for(const Formal& scalar, const Value& value) {
  const Scalar type = scalar.type;
  const std::string& name = scalar.name;
  const auto from_integer = [&](Scalar given, auto whole) {
    const Number number = convert(given, type, {.i = static_cast<int64_t>(whole)});
    // A u64 also takes a negative number's bits, as a seed often is.
    if (is_float(type) || type == Scalar::u64 || std::cmp_equal(number.i, whole)) return number;
    throw Error(scalar.where, "'{}' is {}, which cannot hold {}", name, name_of(type), whole);
  };
  if (const auto* whole = std::get_if<int64_t>(&value)) return from_integer(Scalar::i64, *whole);
  if (const auto* whole = std::get_if<uint64_t>(&value)) return from_integer(Scalar::u64, *whole);
  if (const auto* real = std::get_if<double>(&value)) {
    if (is_float(type)) return convert(Scalar::f64, type, {.f = *real});
    throw Error(scalar.where, "'{}' is {}, but was given the float {}", name, name_of(type), *real);
  }
  if (std::holds_alternative<TensorView>(value)) {
    throw Error(scalar.where, "'{}' is a scalar, but was given a tensor", name);
  }
  if (!scalar.default_value) throw Error(scalar.where, "'{}' has no default, and was given no value", name);
  return *scalar.default_value;
}

}  // namespace

Instance instance_for(const Declaration& declaration, const Options& options, const Target* target,
                      std::span<const Value> arguments) {
  Instance instance{options.defines, {}, options.settings, target != nullptr ? target->name : ""};
  for (size_t i = 0; i < declaration.slots.size(); ++i) {
    const Declaration::Slot& slot = declaration.slots[i];
    const TensorView* view = view_at(arguments, i);
    if (!slot.is_tensor || std::holds_alternative<std::monostate>(value_at(arguments, i))) continue;
    Instance::Given& given = instance.tensors[slot.name];
    if (view == nullptr || slot.is_output) continue;
    if (view->rank < 0 || view->rank > TensorView::max_rank) {
      throw Error({}, "'{}' has {} dimensions, and the limit is {}", slot.name, view->rank, TensorView::max_rank);
    }
    given = {view->type, view->shape()};
  }
  return instance;
}

Number scalar_number(const Kernel& kernel, const Argument& argument, const Value& value) {
  return number_for(formal_of(kernel, argument), value);
}

Values values_of(const Kernel& kernel, const Inputs& inputs) {
  Values values;
  auto next = inputs.begin();
  for (const Symbol& symbol : input_symbols(kernel)) values[symbol] = *next++;
  return values;
}

Signature::Signature(const Declaration& declaration, const Kernel& kernel, std::span<const Value> arguments)
    : checks_(kernel),
      input_count_(input_symbols(kernel).size()),
      shapes_(input_symbols(kernel)),
      harmless_aliases_(harmless_aliases(kernel)) {
  for (const Stmt& stmt : kernel.signature) {
    if (const auto* let = stmt.as<Let>()) shapes_.define(let->symbol, let->value);
  }
  for (const Argument& argument : kernel.arguments) formals_.push_back(formal_of(kernel, argument));
  size_t next = 0;
  for (size_t i = 0; i < declaration.slots.size(); ++i) {
    const Declaration::Slot& slot = declaration.slots[i];
    Selector selector{i, !std::holds_alternative<std::monostate>(value_at(arguments, i))};
    if (next < formals_.size() && formals_[next].name == slot.name) {
      const Tensor& tensor = kernel.arguments[next].tensor;
      const std::vector<Expr> shape = tensor ? stored_shape(*tensor) : std::vector<Expr>{};
      Formal& formal = formals_[next++];
      formal.slot = i;
      if (slot.is_output) formal.output_extents = shapes_.add(shape);
      if (const TensorView* view = view_at(arguments, i); view != nullptr && tensor && !slot.is_output) {
        selector = {i, true, true, view->type, view->rank};
        for (int d = 0; d < view->rank && std::cmp_less(d, shape.size()); ++d) {
          if (integer_value(shape[d])) selector.constant_extents.emplace_back(d, view->extents[d]);
        }
      }
    }
    if (slot.is_tensor && (slot.is_optional || !slot.is_output)) selectors_.push_back(std::move(selector));
  }
}

/// Inputs with nothing else, since the front end sees no more.
Inputs Signature::extents_in(std::span<const Value> arguments) const {
  Inputs inputs(input_count_);
  size_t next = 1;
  for (const Formal& formal : formals_) {
    const TensorView* view = view_at(arguments, formal.slot);
    for (size_t d = 0; view != nullptr && d < formal.rank && std::cmp_less(d, view->rank); ++d)
      inputs[next + 1 + d].i = view->extents.at(d);
    next += 1 + 2 * formal.rank;
  }
  return inputs;
}

void Signature::follow_schedules(const Kernel& conditions, std::span<const Value> arguments) {
  const Values sample = values_of(conditions, extents_in(arguments));
  Facts facts(conditions, sample, Assume::nothing);
  for (const Stmt& stmt : conditions.signature) facts.learn(stmt);
  for (const WrittenSchedule& schedule : conditions.schedules) facts.likely(schedule.when);
  if (!facts.choices().empty()) schedules_.emplace(conditions, Variant{.choices = facts.choices()});
}

Key Signature::key() const { return key_of(selectors_, schedules_); }

bool Signature::selects(std::span<const Value> arguments) const {
  if (Plan::Frame frame; schedules_ && !schedules_->serves(extents_in(arguments), frame)) return false;
  return std::ranges::all_of(selectors_, [&](const Selector& selector) {
    const TensorView* view = view_at(arguments, selector.slot);
    if (view == nullptr) {
      return !selector.present && std::holds_alternative<std::monostate>(value_at(arguments, selector.slot));
    }
    if (!selector.is_input) return selector.present;
    return view->type == selector.type && view->rank == selector.rank &&
           std::ranges::all_of(selector.constant_extents,
                               [&](const auto& fixed) { return view->extents[fixed.first] == fixed.second; });
  });
}

Inputs Signature::read(const Device& device, std::span<const Value> arguments, bool with_outputs) const {
  Inputs inputs(input_count_);
  auto next = inputs.begin();
  (next++)->i = device.cores();
  for (const Formal& formal : formals_) {
    if (!formal.role) {
      *next++ = number_for(formal, value_at(arguments, formal.slot));
      continue;
    }
    if (formal.role == Role::output && !with_outputs) break;
    const TensorView* view = view_at(arguments, formal.slot);
    check_view(formal, view, device);
    (next++)->i = std::bit_cast<int64_t>(view->data);
    for (int d = 0; d < view->rank; ++d) (next++)->i = view->extents[d];
    for (int d = 0; d < view->rank; ++d) (next++)->i = view->strides[d];
  }
  return inputs;
}

void Signature::refuse_overlaps(std::span<const Value> arguments, const std::vector<Region>& regions) const {
  for (size_t i = 0; i < formals_.size(); ++i) {
    const Formal& written = formals_[i];
    if (!written.role || written.role == Role::input) continue;
    const TensorView& view = *view_at(arguments, formals_[i].slot);
    if (overlaps_itself(view)) {
      throw Error(written.where, "'{}' is written, but overlaps itself: it has {}", written.name, layout_text(view));
    }
    for (size_t j = 0; j < formals_.size(); ++j) {
      if (j == i || !regions[i].meets(regions[j])) continue;
      const TensorView& other = *view_at(arguments, formals_[j].slot);
      if ((harmless_aliases_.contains({j, i}) && coincide(view, other)) || !overlap(view, other)) continue;
      throw Error(written.where, "'{}' is written, but overlaps '{}': the first has {}, the second {}", written.name,
                  formals_[j].name, layout_text(view), layout_text(other))
          .help("pass a copy of one of them");
    }
  }
}

void Signature::check(std::span<const Value> arguments, const Inputs& inputs, std::vector<Region>& regions) const {
  checks_.check(inputs);
  regions.assign(formals_.size(), {});
  for (size_t i = 0; i < formals_.size(); ++i) {
    if (formals_[i].role) regions[i] = region_of(*view_at(arguments, formals_[i].slot));
  }
  refuse_overlaps(arguments, regions);
}

Inputs Signature::bind(const Device& device, std::span<const Value> arguments) const {
  Inputs inputs = read(device, arguments);
  std::vector<Region> regions;
  check(arguments, inputs, regions);
  return inputs;
}

void Signature::shape_outputs(const Device& device, std::span<Value> arguments) const {
  Formulas::Frame frame = shapes_.frame(read(device, arguments, false));
  shapes_.run(frame, 0, shapes_.size());
  for (const Formal& formal : formals_) {
    if (formal.role != Role::output) continue;
    Value& value = arguments[formal.slot];
    const auto* view = std::get_if<TensorView>(&value);
    if (view != nullptr ? view->rank >= 0 : !std::holds_alternative<std::monostate>(value)) continue;
    // A negative size is for the launch to refuse, after any fault of the inputs that caused it.
    Extents extents;
    for (const Formulas::Slot slot : formal.output_extents) extents.push_back(std::max<int64_t>(frame[slot].i, 0));
    value = TensorView::dense(nullptr, formal.type, extents, device.memory());
  }
}

}  // namespace tilec::jit
