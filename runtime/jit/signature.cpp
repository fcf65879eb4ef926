#include "jit/signature.h"

#include <algorithm>
#include <bit>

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

const std::string& name_of(const Argument& argument) {
  return argument.tensor ? argument.tensor->name : argument.scalar->name;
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

void check_view(const TensorInfo& tensor, const TensorView* view, const Device& device) {
  const auto& name = tensor.name;
  if (view == nullptr) throw Error(tensor.where, "'{}' needs a tensor, and was given none", name);
  if (std::cmp_not_equal(view->rank, tensor.extents.size()) || view->rank > TensorView::max_rank) {
    throw Error(tensor.where, "'{}' must have {} dimensions, but has {}", name, tensor.extents.size(), view->rank);
  }
  if (view->type != stored_type(tensor.type)) {
    throw Error(tensor.where, "'{}' must hold {}, but holds {}", name, name_of(stored_type(tensor.type)),
                name_of(view->type));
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
  const Scalar type = argument.scalar->type;
  const std::string& name = argument.scalar->name;
  if (const auto* whole = std::get_if<int64_t>(&value)) {
    const Number number = convert(Scalar::i64, type, {.i = *whole});
    if (is_float(type) || number.i == *whole) return number;
    throw Error(kernel.where, "'{}' is {}, which cannot hold {}", name, name_of(type), *whole);
  }
  if (const auto* real = std::get_if<double>(&value)) {
    if (is_float(type)) return convert(Scalar::f64, type, {.f = *real});
    throw Error(kernel.where, "'{}' is {}, but was given the float {}", name, name_of(type), *real);
  }
  if (std::holds_alternative<TensorView>(value)) {
    throw Error(kernel.where, "'{}' is a scalar, but was given a tensor", name);
  }
  if (!argument.default_value) throw Error(kernel.where, "'{}' has no default, and was given no value", name);
  return evaluate(argument.default_value, {});
}

Values values_of(const Kernel& kernel, const Inputs& inputs) {
  Values values;
  auto next = inputs.begin();
  for (const Symbol& symbol : input_symbols(kernel)) values[symbol] = *next++;
  return values;
}

Signature::Signature(const Declaration& declaration, Kernel kernel, std::span<const Value> arguments)
    : kernel_(std::move(kernel)),
      checks_(kernel_),
      input_count_(input_symbols(kernel_).size()),
      shapes_(input_symbols(kernel_)),
      harmless_aliases_(harmless_aliases(kernel_)) {
  for (const Stmt& stmt : kernel_.signature) {
    if (const auto* let = stmt.as<Let>()) shapes_.define(let->symbol, let->value);
  }
  for (size_t i = 0; i < declaration.slots.size(); ++i) {
    const Declaration::Slot& slot = declaration.slots[i];
    Selector selector{i, !std::holds_alternative<std::monostate>(value_at(arguments, i)), {}, {}};
    const size_t next = slots_.size();
    if (next < kernel_.arguments.size() && name_of(kernel_.arguments[next]) == slot.name) {
      const Tensor& tensor = kernel_.arguments[next].tensor;
      const std::vector<Expr> shape = tensor ? stored_shape(*tensor) : std::vector<Expr>{};
      slots_.push_back(i);
      output_extents_.push_back(shapes_.add(slot.is_output ? shape : std::vector<Expr>{}));
      if (const TensorView* view = view_at(arguments, i); view != nullptr && tensor && !slot.is_output) {
        selector.input = *view;
        for (int d = 0; d < view->rank && std::cmp_less(d, shape.size()); ++d) {
          if (integer_value(shape[d])) selector.constant_dimensions.push_back(d);
        }
      }
    }
    if (slot.is_tensor && (slot.is_optional || !slot.is_output)) selectors_.push_back(std::move(selector));
  }
}

bool Signature::selects(std::span<const Value> arguments) const {
  return std::ranges::all_of(selectors_, [&](const Selector& selector) {
    const TensorView* view = view_at(arguments, selector.slot);
    if (view == nullptr) {
      return !selector.present && std::holds_alternative<std::monostate>(value_at(arguments, selector.slot));
    }
    if (!selector.input) return selector.present;
    return view->type == selector.input->type && view->rank == selector.input->rank &&
           std::ranges::all_of(selector.constant_dimensions,
                               [&](int d) { return view->extents[d] == selector.input->extents[d]; });
  });
}

Inputs Signature::read(const Device& device, std::span<const Value> arguments, bool with_outputs) const {
  Inputs inputs(input_count_);
  auto next = inputs.begin();
  (next++)->i = device.cores();
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Argument& argument = kernel_.arguments[i];
    if (!argument.tensor) {
      *next++ = scalar_number(kernel_, argument, value_at(arguments, slots_[i]));
      continue;
    }
    if (argument.tensor->role == Role::output && !with_outputs) break;
    const TensorView* view = view_at(arguments, slots_[i]);
    check_view(*argument.tensor, view, device);
    (next++)->i = std::bit_cast<int64_t>(view->data);
    for (int d = 0; d < view->rank; ++d) (next++)->i = view->extents[d];
    for (int d = 0; d < view->rank; ++d) (next++)->i = view->strides[d];
  }
  return inputs;
}

void Signature::refuse_overlaps(std::span<const Value> arguments, const std::vector<Region>& regions) const {
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Tensor& written = kernel_.arguments[i].tensor;
    if (!written || written->role == Role::input) continue;
    const TensorView& view = *view_at(arguments, slots_[i]);
    if (overlaps_itself(view)) {
      throw Error(written->where, "'{}' is written, but overlaps itself: it has {}", written->name, layout_text(view));
    }
    for (size_t j = 0; j < slots_.size(); ++j) {
      if (j == i || !regions[i].meets(regions[j])) continue;
      const TensorView& other = *view_at(arguments, slots_[j]);
      if ((harmless_aliases_.contains({j, i}) && coincide(view, other)) || !overlap(view, other)) continue;
      throw Error(written->where, "'{}' is written, but overlaps '{}': the first has {}, the second {}", written->name,
                  name_of(kernel_.arguments[j]), layout_text(view), layout_text(other))
          .help("pass a copy of one of them");
    }
  }
}

Inputs Signature::bind(const Device& device, std::span<const Value> arguments, std::vector<Region>& regions) const {
  Inputs inputs = read(device, arguments, true);
  checks_.check(inputs);
  regions.resize(slots_.size());
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (kernel_.arguments[i].tensor) regions[i] = region_of(*view_at(arguments, slots_[i]));
  }
  refuse_overlaps(arguments, regions);
  return inputs;
}

void Signature::shape_outputs(const Device& device, std::span<Value> arguments) const {
  Formulas::Frame frame = shapes_.frame(read(device, arguments, false));
  shapes_.run(frame, 0, shapes_.size());
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Tensor& tensor = kernel_.arguments[i].tensor;
    if (!tensor || tensor->role != Role::output) continue;
    Value& value = arguments[slots_[i]];
    const auto* view = std::get_if<TensorView>(&value);
    if (view != nullptr ? view->rank >= 0 : !std::holds_alternative<std::monostate>(value)) continue;
    // A negative size is for the launch to refuse, after any fault of the inputs that caused it.
    Extents extents;
    for (const Formulas::Slot slot : output_extents_[i]) extents.push_back(std::max<int64_t>(frame[slot].i, 0));
    value = TensorView::dense(nullptr, tensor->type, extents, device.memory());
  }
}

}  // namespace tilec::jit
