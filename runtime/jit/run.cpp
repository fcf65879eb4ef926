#include "jit/run.h"

#include <algorithm>
#include <cmath>

#include "tree/overloaded.h"

namespace tilec::jit {

std::vector<Value> host_values(const Declaration& declaration, const HostArguments& arguments) {
  std::vector<Value> values(declaration.slots.size());
  for (const auto& [name, argument] : arguments) {
    const auto slot = std::ranges::find(declaration.slots, name, &Declaration::Slot::name);
    if (slot == declaration.slots.end()) throw Error({}, "'{}' has no argument '{}'", declaration.name, name);
    values[slot - declaration.slots.begin()] =
        std::visit(Overloaded{[](const HostTensor& tensor) { return Value(tensor.view()); },
                              [](auto number) { return Value(number); }},
                   argument);
  }
  return values;
}

Staged::Staged(const Function& function, Device& device, const HostArguments& arguments)
    : device_(device), values_(host_values(function.declaration(), arguments)) {
  const std::vector<Declaration::Slot>& slots = function.declaration().slots;
  const auto stage = [&](size_t slot, const HostTensor& tensor) {
    std::shared_ptr<void>& copy = copies_[tensor.storage()];
    if (!copy) {
      copy = {device.allocate(tensor.storage_bytes(), nullptr),
              [&device](void* held) { device.release(held, nullptr); }};
      device.copy(copy.get(), tensor.storage(), tensor.storage_bytes(), nullptr);
    }
    TensorView view = tensor.view();
    view.data = static_cast<std::byte*>(copy.get()) + (static_cast<std::byte*>(view.data) - tensor.storage());
    view.device = device.memory();
    values_[slot] = view;
    if (slots[slot].is_output || slots[slot].is_inout) written_.emplace(slots[slot].name, tensor);
  };
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (std::holds_alternative<TensorView>(values_[slot]))
      stage(slot, std::get<HostTensor>(arguments.at(slots[slot].name)));
  }
  function.shape_outputs(device, values_);
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    const auto* view = std::get_if<TensorView>(&values_[slot]);
    if (view != nullptr && view->data == nullptr) stage(slot, HostTensor(view->type, view->shape()));
  }
}

Results Staged::results() const {
  device_.synchronize(nullptr);
  Results results;
  for (const auto& [name, original] : written_) {
    const HostTensor result = original.clone();
    device_.copy(result.storage(), copies_.at(original.storage()).get(), result.storage_bytes(), nullptr);
    results.emplace(name, result);
  }
  return results;
}

Results run(const Function& function, Device& device, const HostArguments& arguments) {
  const Staged staged(function, device, arguments);
  function.launch(device, staged.values());
  return staged.results();
}

Scalar working_precision(const Kernel& checked) {
  // A float's precision shows in how it rounds a third.
  const auto error_of = [](Scalar type) { return std::abs(convert(Scalar::f64, type, {.f = 1.0 / 3}).f - 1.0 / 3); };
  Scalar coarsest = Scalar::f64;
  const auto note = [&](Scalar type) {
    if (is_float(type) && error_of(type) > error_of(coarsest)) coarsest = type;
  };
  each_stmt(checked.body, [&](const Stmt& stmt) {
    const auto* store = stmt.as<Store>();
    // The last rounding of a result is its own type's, which `differences` allows for.
    const Expr result = store != nullptr && store->tensor->role != Role::scratch && store->tensor->role != Role::on_chip
                            ? store->value
                            : nullptr;
    for (const Expr& expr : exprs_of(stmt)) {
      each_node(expr, [&](const Expr& node) {
        note(widened(node->type));
        if (node->op == Op::cast && node != result) note(node->type);
        // Matrix units keep some 14 bits of a partial sum of 8-bit floats.
        if (node->op == Op::dot && is_float(node->type) && bits_of(node->args[0]->type) <= 8) note(Scalar::f16);
      });
    }
  });
  return coarsest;
}

}  // namespace tilec::jit
