#include "python/shapes.h"

#include <algorithm>

namespace tilec::python {
namespace {

using Sizes = std::unordered_map<Symbol, nb::object>;

/// Python's `int(size)`, which ties a traced program to the present value.
nb::object fixed(nb::handle size) { return size.attr("__int__")(); }

/// A value that the size has taken. It ties nothing.
int64_t example_of(nb::handle size) {
  const nb::object hint = nb::hasattr(size, "node") ? size.attr("node").attr("hint") : nb::borrow(size);
  return hint.is_none() ? 2 : nb::cast<int64_t>(hint);
}

jit::TensorView example_view(nb::handle array, const std::string& name) {
  jit::Extents extents;
  for (const nb::handle size : array.attr("shape")) extents.push_back(example_of(size));
  return jit::TensorView::dense(nullptr, type_of(array.attr("dtype"), name), extents);
}

/// With each symbol in the expression fixed.
nb::object fixed_value(const Expr& expr, const Sizes& sizes) {
  Values values;
  each_node(expr, [&](const Expr& node) {
    if (node->op != Op::ref) return;
    const nb::object& value = sizes.at(node->symbol());
    values[node->symbol()] = is_float(node->type) ? Number{.f = nb::cast<double>(value.attr("__float__")())}
                                                  : Number{.i = nb::cast<int64_t>(fixed(value))};
  });
  return nb::int_(evaluate(expr, values).i);
}

/// In Python's own arithmetic, which a symbolic size records.
nb::object value_of(const Expr& expr, const Sizes& sizes) {
  const auto operand = [&](size_t i) { return value_of(expr->args[i], sizes); };
  if (expr->type != Scalar::index) return fixed_value(expr, sizes);
  switch (expr->op) {
    case Op::ref: return sizes.at(expr->symbol());
    case Op::add: return operand(0) + operand(1);
    case Op::sub: return operand(0) - operand(1);
    case Op::mul: return operand(0) * operand(1);
    case Op::div: return operand(0).floor_div(operand(1));
    case Op::cdiv: return (operand(0) + operand(1) - nb::int_(1)).floor_div(operand(1));
    case Op::min: return std::min(operand(0), operand(1));
    case Op::max: return std::max(operand(0), operand(1));
    default: return fixed_value(expr, sizes);
  }
}

}  // namespace

nb::list output_shapes(const jit::Function& function, jit::Device& device, const std::vector<nb::object>& objects) {
  const std::vector<Declaration::Slot>& slots = function.declaration().slots;
  std::vector<jit::Value> examples(slots.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!slots[i].is_tensor || !objects[i]) continue;
    examples[i] = slots[i].is_output ? jit::TensorView{.rank = -1} : example_view(objects[i], slots[i].name);
  }
  const Kernel& kernel = function.checked(device, examples);

  Substitution definitions{{kernel.cores, integer(device.cores())}};
  Sizes sizes;
  std::vector<Tensor> outputs;
  for (const Argument& argument : kernel.arguments) {
    const Tensor& tensor = argument.tensor;
    const std::string& name = tensor ? tensor->name : argument.scalar->name;
    const nb::object& given = objects[std::ranges::find(slots, name, &Declaration::Slot::name) - slots.begin()];
    if (tensor && tensor->role == Role::output) {
      outputs.push_back(tensor);
    } else if (!given && !argument.default_value) {
      throw Error(kernel.where, "'{}' has no default, and was given no value", name);
    } else if (!given) {
      definitions[argument.scalar] = argument.default_value;
    } else if (!tensor) {
      sizes[argument.scalar] = given;
    } else {
      const nb::object shape = given.attr("shape");
      const std::vector<Expr> declared = stored_shape(*tensor);
      if (nb::len(shape) != declared.size()) {
        throw Error(tensor->where, "'{}' must have {} dimensions, but has {}", name, declared.size(), nb::len(shape));
      }
      // A constant size may have set a compile-time parameter, so it cannot stay symbolic.
      for (size_t d = 0; d < declared.size(); ++d) {
        sizes[tensor->extents[d]] = integer_value(declared[d]) ? fixed(shape[d]) : nb::object(shape[d]);
      }
    }
  }
  for (const Stmt& stmt : kernel.signature) {
    if (const auto* let = stmt.as<Let>()) definitions[let->symbol] = substitute(let->value, definitions);
  }

  nb::list shapes;
  for (const Tensor& tensor : outputs) {
    nb::list shape;
    for (const Expr& size : stored_shape(*tensor)) shape.append(value_of(substitute(size, definitions), sizes));
    shapes.append(nb::make_tuple(shape, dtype_name(jit::stored_type(tensor->type))));
  }
  return shapes;
}

}  // namespace tilec::python
