// A kernel's arguments, and the host code that binds and checks their sizes.
//
//   (w: f32[E, N], at: i32[E + 1])   ->   let E = w.size0;  let N = w.size1;  check at.size0 == E + 1;
#include <algorithm>

#include "front/checker.h"
#include "front/encoding.h"
#include "front/limits.h"

namespace tilec::front {
namespace {

using Kind = Expression::Kind;

/// The stored dimension whose extent is that of an indexed one.
std::optional<size_t> stored_dimension(const TensorInfo& tensor, size_t dimension, size_t rank) {
  std::optional<size_t> stored = tensor.encoding.empty() ? std::optional(dimension) : std::nullopt;
  for (size_t d = 0; d < tensor.encoding.size(); ++d) {
    const auto [index, divisor, modulus] = tensor.encoding[d][0];
    if (std::cmp_equal(index, dimension) && divisor == 1 && modulus == 0) stored = d;
  }
  const size_t last = (tensor.encoding.empty() ? rank : tensor.encoding.size()) - 1;
  return bits_of(tensor.type) == 4 && stored == last ? std::nullopt : stored;
}

void refuse_misplaced_marks(const SlotSyntax& slot) {
  const Span& where = slot.name.where;
  if (!slot.type.shape) {
    if (!slot.is_output && !slot.is_inout && !slot.is_optional && !slot.encoding) return;
    throw Error(where, "a scalar cannot be an output, 'inout', optional or encoded")
        .help("a tensor of one element is written {}[]; a scalar may have a default", slot.type.element.text);
  }
  if (slot.type.shape->size() > kMaxRank) throw Error(where, "a tensor has at most {} dimensions", kMaxRank);
  if (slot.is_output && slot.is_inout) throw Error(where, "an 'inout' tensor stands among the inputs");
  if (!slot.is_output && slot.value) throw Error(slot.value->where, "only an output can be filled");
  if (!slot.is_output && slot.pad) throw Error(slot.pad->where, "only an output's padding is set");
}

}  // namespace

Checker::Checker(const ParsedModule::Contents& module, const KernelSyntax& syntax, const Instance& instance,
                 const Pins& pins)
    : module_(module),
      syntax_(syntax),
      instance_(instance),
      pins_(pins),
      kernel_{syntax.name.text, syntax.documentation, syntax.name.where} {
  place_.block = &kernel_.signature;
  attempt([&] {
    // Which extent gives a size depends on the types and encodings, so those are settled first.
    bind_parameters({});
    if (const std::map<std::string, int64_t> sizes = inferred_sizes(); !sizes.empty()) bind_parameters(sizes);
    bind_arguments();
  });
  throw_reported();
}

Kernel Checker::check() {
  std::vector<std::pair<const ScheduleSyntax*, Expr>> schedules;
  for (const ScheduleSyntax* schedule : module_.by_name.at(kernel_.name).schedules)
    attempt([&] { schedules.emplace_back(schedule, schedule_condition(*schedule)); });
  kernel_.cores = make_symbol("cores", Scalar::index);
  run_into(kernel_.body, syntax_.body);
  throw_reported();
  for (const auto& [schedule, when] : schedules) add_schedule(*schedule, when);
  throw_reported();
  needs_.finish(kernel_.body);
  return std::move(kernel_);
}

std::map<std::string, int64_t> Checker::inferred_sizes() {
  std::map<std::string, int64_t> sizes;
  for (const SlotSyntax& slot : syntax_.slots) {
    const auto given = instance_.tensors.find(slot.name.text);
    if (slot.is_output || !slot.type.shape || given == instance_.tensors.end() || !given->second.extents) continue;
    const TensorInfo tensor = tensor_without_shape(slot);
    const std::vector<Expression>& shape = *slot.type.shape;
    const std::vector<int64_t>& extents = *given->second.extents;
    if (extents.size() != (tensor.encoding.empty() ? shape.size() : tensor.encoding.size())) continue;
    for (size_t d = 0; d < shape.size(); ++d) {
      const std::optional<size_t> stored = stored_dimension(tensor, d, shape.size());
      if (stored && shape[d].kind == Kind::name && place_.scope->names.contains(shape[d].text)) {
        sizes.emplace(shape[d].text, extents[*stored]);
      }
    }
  }
  return sizes;
}

// ---- Encodings

Encoding Checker::encoding_of(const Value& value, size_t rank) {
  const auto* given = value.as<EncodingValue>();
  if (given == nullptr) throw wrong_kind(value, "an encoding");
  const EncodingSyntax& syntax = *given->syntax;
  const std::vector<Value>& arguments = *given->arguments;
  if (syntax.indices.size() != rank || arguments.size() > syntax.parameters.size()) {
    throw Error(value.where, "'{}' takes {} and up to {}, but has {} and {} here", syntax.name.text,
                counted(syntax.indices.size(), "index", "indices"), counted(syntax.parameters.size(), "parameter"),
                rank, arguments.size())
        .note(syntax.name.where, "it is defined here");
  }
  if (syntax.entries.size() > kMaxRank) throw Error(syntax.name.where, "a tensor has at most {} dimensions", kMaxRank);

  const Excursion excursion(*this);
  place_.scope = file_scope(given->scope->unit);
  for (size_t i = 0; i < syntax.parameters.size(); ++i) {
    const ParameterSyntax& parameter = syntax.parameters[i];
    const Value fallback = constant_value(parameter.values[0], "a parameter of an encoding");
    define(parameter.name.text, like_default(parameter, fallback, i < arguments.size() ? arguments[i] : fallback));
  }
  for (const Name& index : syntax.indices)
    define(index.text, {Numeric{tilec::ref(make_symbol(index.text, Scalar::index))}});
  Encoding encoding;
  for (const Expression& entry : syntax.entries) {
    std::vector<IndexDigit>& digits = encoding.emplace_back();
    const std::function<void(const Expression&)> add = [&](const Expression& part) {
      if (!part.is_operator("^")) return digits.push_back(digit_of(part, syntax));
      for (const Expression& side : part.operands) add(side);
    };
    add(entry);
  }
  return checked_encoding(std::move(encoding), syntax);
}

IndexDigit Checker::digit_of(const Expression& expression, const EncodingSyntax& encoding) {
  IndexDigit digit;
  const Expression* rest = &expression;
  for (const auto& [spelling, number] : {std::pair("%", &digit.modulus), std::pair("/", &digit.divisor)}) {
    if (!rest->is_operator(spelling)) continue;
    *number = constant_integer(rest->operands[1], "a divisor in an encoding", 1);
    rest = rest->operands.data();
  }
  for (const Name& index : encoding.indices) {
    if (rest->kind == Kind::name && rest->text == index.text) return digit;
    ++digit.index;
  }
  throw Error(expression.where, "this is not a digit of an index")
      .help("write i, i / a, i % b or i / a % b, or an XOR of such digits");
}

// ---- Arguments

bool Checker::is_present(const SlotSyntax& slot) const {
  return !slot.is_optional || instance_.tensors.contains(slot.name.text);
}

TensorInfo Checker::tensor_without_shape(const SlotSyntax& slot) {
  TensorInfo tensor{.name = slot.name.text,
                    .type = element_type(slot.type),
                    .role = slot.is_output  ? Role::output
                            : slot.is_inout ? Role::inout
                                            : Role::input,
                    .where = slot.name.where};
  if (bits_of(tensor.type) == 4 && slot.type.shape->empty()) {
    throw Error(tensor.where, "a 4-bit tensor needs a dimension to pack along");
  }
  if (slot.encoding)
    tensor.encoding = encoding_of(constant_value(*slot.encoding, "an encoding"), slot.type.shape->size());
  return tensor;
}

Argument Checker::scalar_argument(const SlotSyntax& slot) {
  Argument argument{.scalar = make_symbol(slot.name.text, element_type(slot.type), {}, false, true)};
  if (slot.value) {
    const Value value = constant_value(*slot.value, "a default");
    argument.default_value =
        converted(number_of(value), argument.scalar->type, text("'{}'", slot.name.text), value.where);
  }
  define(slot.name.text, {Numeric{tilec::ref(argument.scalar)}});
  return argument;
}

Tensor Checker::tensor_argument(const SlotSyntax& slot, TensorInfo tensor) {
  for (const Expression& size : *slot.type.shape) {
    tensor.shape.push_back(index_of(written_out(size, "a size")));
    check_size(tensor, tensor.shape.size() - 1, size.where);
  }
  const auto element = [&](const Expression& written) {
    return converted(number_of(written_out(written, "a fill")), tensor.type, text("'{}'", tensor.name), written.where);
  };
  if (slot.value) tensor.fill = element(*slot.value);
  if (slot.is_output && slot.encoding) tensor.pad = slot.pad ? element(*slot.pad) : zero(tensor.type);
  return make_tensor(std::move(tensor));
}

/// Whether this is a name that an input's shape may bind.
bool Checker::is_unbound(const Expression& expression) const {
  return expression.kind == Kind::name && !place_.scope->names.contains(expression.text) &&
         !(place_.scope->unit->items.contains(expression.text) &&
           std::holds_alternative<const ConstantSyntax*>(place_.scope->unit->items.at(expression.text).syntax));
}

/// The unbound name and the constant in `N + 1`, `1 + N` or `N - PAD - 1`.
std::optional<std::pair<std::string, int64_t>> Checker::size_with_offset(const Expression& size) {
  if (is_unbound(size)) return std::pair(size.text, 0);
  const bool subtracts = size.is_operator("-");
  if (!subtracts && !size.is_operator("+")) return std::nullopt;
  const std::function<bool(const Expression&)> is_constant = [&](const Expression& part) {
    if (part.kind != Kind::name)
      return std::all_of(part.operands.begin() + (part.kind == Kind::call ? 1 : 0), part.operands.end(), is_constant);
    const Value value = is_unbound(part) ? Value() : look_up(part.text, part.where);
    return value.as<Sequence>() != nullptr ||
           (value.as<Numeric>() != nullptr && value.as<Numeric>()->expr->op == Op::constant);
  };
  const size_t side = is_constant(size.operands[1]) ? 0 : 1;
  if (side == 1 && (subtracts || !is_constant(size.operands[0]))) return std::nullopt;
  auto found = size_with_offset(size.operands[side]);
  if (found)
    found->second += (subtracts ? -1 : 1) * constant_integer(size.operands[1 - side], "an offset in a size", INT32_MIN);
  return found;
}

void Checker::bind_arguments() {
  const std::vector<SlotSyntax>& slots = syntax_.slots;
  std::vector<Argument> arguments(slots.size());
  std::map<size_t, TensorInfo> tensors;
  for (size_t i = 0; i < slots.size(); ++i) {
    attempt([&] {
      refuse_misplaced_marks(slots[i]);
      if (!slots[i].type.shape) arguments[i] = scalar_argument(slots[i]);
      if (slots[i].type.shape && is_present(slots[i])) tensors[i] = tensor_without_shape(slots[i]);
    });
  }
  if (failures_ > 0) return;
  // A shape may ask whether a tensor is present, so each has a stand-in until it is made.
  for (size_t i = 0; i < slots.size(); ++i) {
    const std::string& name = slots[i].name.text;
    if (!slots[i].type.shape) continue;
    TensorInfo stand_in = tensors.contains(i) ? tensors[i] : TensorInfo();
    stand_in.shape.assign(slots[i].type.shape->size(), integer(1));
    define(name, {TensorValue{tensors.contains(i) ? make_tensor(stand_in) : nullptr, name}});
    subjects_[0].tensors.insert(name);
  }

  struct Binding {
    Symbol size;
    size_t slot, dimension;
    int64_t offset;
  };
  std::vector<Binding> bindings;
  for (const bool stands_alone : {true, false}) {
    for (const auto& [i, tensor] : tensors) {
      const std::vector<Expression>& shape = *slots[i].type.shape;
      for (size_t d = 0; d < shape.size() && !slots[i].is_output; ++d) {
        const std::optional<size_t> stored = stored_dimension(tensor, d, shape.size());
        const auto size =
            stored && (shape[d].kind == Kind::name) == stands_alone ? size_with_offset(shape[d]) : std::nullopt;
        if (!size) continue;
        bindings.push_back({make_symbol(size->first, Scalar::index, {}, false, true), i, *stored, size->second});
        size_extents_[bindings.back().size] = nullptr;
        define(size->first, {Numeric{tilec::ref(bindings.back().size)}});
      }
    }
  }

  for (const auto& entry : tensors) {
    attempt([&] { arguments[entry.first].tensor = tensor_argument(slots[entry.first], entry.second); });
  }
  if (failures_ > 0) return;
  const Block size_checks = std::exchange(kernel_.signature, {});
  for (const auto& [size, slot, dimension, offset] : bindings) {
    const Tensor& tensor = arguments[slot].tensor;
    const Expr extent = ref(tensor->extents[dimension]);
    emit(Let{size, offset < 0 ? extent + -offset : extent - offset}, tensor->where);
    if (offset == 0) size_extents_[size] = tensor->extents[dimension];
    if (offset <= 0) continue;
    emit(Check{at_most(integer(offset), extent),
               {},
               text("dimension {} of '{}' is {{}}, but must be at least {}", dimension, tensor->name, offset),
               {extent}},
         tensor->where);
  }
  kernel_.signature.insert(kernel_.signature.end(), size_checks.begin(), size_checks.end());
  std::stable_partition(kernel_.signature.begin(), kernel_.signature.end(),
                        [](const Stmt& stmt) { return stmt.as<Let>() != nullptr; });
  for (const Argument& argument : arguments) {
    if (argument.tensor || argument.scalar) kernel_.arguments.push_back(argument);
    if (!argument.tensor) continue;
    define(argument.tensor->name, {TensorValue{argument.tensor, argument.tensor->name}});
    check_extents(*argument.tensor);
  }
}

void Checker::check_size(const TensorInfo& tensor, size_t dimension, const Span& where) {
  const Expr& size = tensor.shape[dimension];
  const Expr holds = at_most(integer(0), size);
  if (is_false(holds)) throw Error(where, "a size cannot be negative, but this is {}", size->number().i);
  if (is_true(holds) || (size->op == Op::ref && size_extents_.contains(size->symbol()))) return;
  emit(Check{holds, {}, text("dimension {} of '{}' would have the negative size {{}}", dimension, tensor.name), {size}},
       where);
}

void Checker::check_extents(const TensorInfo& tensor) {
  const std::vector<Expr> shape = stored_shape(tensor);
  for (size_t d = 0; d < shape.size(); ++d) {
    const auto bound = shape[d]->op == Op::ref ? size_extents_.find(shape[d]->symbol()) : size_extents_.end();
    if (bound != size_extents_.end() && bound->second == tensor.extents[d]) continue;
    const Expr extent = ref(tensor.extents[d]);
    const std::string wanted = shape[d]->op == Op::constant ? "" : to_string(shape[d]) + " = ";
    emit(Check{equals(extent, shape[d]),
               {},
               text("dimension {} of '{}' is {{}}, but must be {}{{}}", d, tensor.name, wanted),
               {extent, shape[d]}},
         tensor.where);
  }
}

}  // namespace tilec::front
