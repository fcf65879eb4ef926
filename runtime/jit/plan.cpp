#include "jit/plan.h"

#include <algorithm>
#include <bit>

namespace tilec::jit {
namespace {

/// Scratch memory, given back in stream order however the launch ends.
class Scratch {
 public:
  Scratch(Device& device, Stream stream) : device_(device), stream_(stream) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    for (void* memory : held_) device_.release(memory, stream_);
  }

  bool is_empty() const { return held_.empty(); }
  void* allocate(size_t bytes) { return bytes == 0 ? nullptr : held_.emplace_back(device_.allocate(bytes, stream_)); }

 private:
  Device& device_;
  Stream stream_;
  std::vector<void*> held_;
};

}  // namespace

std::vector<Symbol> input_symbols(const Kernel& kernel) {
  std::vector<Symbol> symbols{kernel.cores};
  for (const Argument& argument : kernel.arguments) {
    symbols.push_back(argument.tensor ? argument.tensor->address : argument.scalar);
    if (!argument.tensor) continue;
    symbols.insert(symbols.end(), argument.tensor->extents.begin(), argument.tensor->extents.end());
    symbols.insert(symbols.end(), argument.tensor->strides.begin(), argument.tensor->strides.end());
  }
  return symbols;
}

Formulas::Formulas(const std::vector<Symbol>& inputs) {
  for (const Symbol& symbol : inputs) reserve(symbol);
}

Formulas::Slot Formulas::new_slot(Number value) {
  initial_.push_back(value);
  return static_cast<Slot>(initial_.size() - 1);
}

void Formulas::define(const Symbol& symbol, const Expr& value) { definitions_[symbol] = value; }

Formulas::Slot Formulas::reserve(const Symbol& symbol) { return slots_[ref(symbol)] = new_slot(); }

Formulas::Slot Formulas::add(const Expr& expr) {
  if (const auto known = slots_.find(expr); known != slots_.end()) return known->second;
  Slot slot = 0;
  if (expr->op == Op::constant) {
    slot = new_slot(expr->number());
  } else if (expr->op == Op::ref && definitions_.contains(expr->symbol())) {
    slot = add(definitions_.at(expr->symbol()));
  } else if (expr->op == Op::native) {
    slot = add(expr->args.front());
  } else if (expr->op >= Op::cast && expr->op < Op::native) {
    Instruction instruction{expr->op, expr->type, expr->args.back()->type, 0, {}};
    std::ranges::copy(add(expr->args), instruction.operands.begin());
    slot = instruction.result = new_slot();
    code_.push_back(instruction);
  } else {
    throw InternalError("the host cannot compute {}", to_string(expr));
  }
  return slots_[expr] = slot;
}

std::vector<Formulas::Slot> Formulas::add(const std::vector<Expr>& exprs) {
  std::vector<Slot> slots;
  slots.reserve(exprs.size());
  for (const Expr& expr : exprs) slots.push_back(add(expr));
  return slots;
}

Formulas::Frame Formulas::frame(const Inputs& inputs) const {
  Frame frame;
  restart(frame, inputs);
  return frame;
}

void Formulas::restart(Frame& frame, const Inputs& inputs) const {
  frame = initial_;
  std::ranges::copy(inputs, frame.begin());
}

/// What `apply` gives, sooner for the operations that launches are made of.
inline Number Formulas::compute(const Instruction& instruction, const Number* frame) {
  const auto& [op, type, operand_type, result, slots] = instruction;
  if (operand_type == Scalar::index || operand_type == Scalar::boolean) {
    const int64_t a = frame[slots[0]].i;
    const int64_t b = frame[slots[1]].i;
    const auto bits = static_cast<uint64_t>(a);  // so that it wraps
    switch (op) {
      case Op::add: return {.i = static_cast<int64_t>(bits + b)};
      case Op::sub: return {.i = static_cast<int64_t>(bits - b)};
      case Op::mul: return {.i = static_cast<int64_t>(bits * b)};
      case Op::min: return {.i = std::min(a, b)};
      case Op::max: return {.i = std::max(a, b)};
      case Op::bit_and: return {.i = a & b};
      case Op::bit_or: return {.i = a | b};
      case Op::bit_not: return {.i = type == Scalar::boolean ? a ^ 1 : ~a};
      case Op::eq: return {.i = a == b};
      case Op::ne: return {.i = a != b};
      case Op::lt: return {.i = a < b};
      case Op::le: return {.i = a <= b};
      case Op::select: return frame[slots[a != 0 ? 1 : 2]];
      case Op::div:
        if (a >= 0 && b > 0) return {.i = a / b};
        break;
      case Op::mod:
        if (a >= 0 && b > 0) return {.i = a % b};
        break;
      case Op::cdiv:
        if (a >= 0 && b > 0) return {.i = a / b + (a % b != 0)};
        break;
      case Op::cast:
        if (type == Scalar::i32) return {.i = static_cast<int32_t>(a)};
        if (type == Scalar::u32) return {.i = static_cast<uint32_t>(a)};
        if (type == Scalar::f64) return {.f = static_cast<double>(a)};
        break;
      default: break;
    }
  } else if (operand_type == Scalar::f64) {
    if (op == Op::mul) return {.f = frame[slots[0]].f * frame[slots[1]].f};
    if (op == Op::le) return {.i = frame[slots[0]].f <= frame[slots[1]].f};
  }
  const std::array operands{frame[slots[0]], frame[slots[1]], frame[slots[2]]};
  return apply(op, type, operand_type, operands.data());
}

void Formulas::run(Frame& frame, size_t from, size_t to) const {
  Number* const slots = frame.data();
  for (const Instruction& next : std::span(code_).subspan(from, to - from)) slots[next.result] = compute(next, slots);
}

Plan::Plan(const Kernel& checked) : formulas_(input_symbols(checked)) {
  add(checked.signature, boolean(true));
  add(checked.body, boolean(true));
}

Plan::Plan(const Kernel& checked, const Variant& variant) : formulas_(input_symbols(checked)), launches_(true) {
  // The signature's Checks are left to the checked kernel's plan, which runs first.
  for (const Stmt& stmt : variant.kernel.signature) {
    if (const auto* let = stmt.as<Let>()) formulas_.define(let->symbol, let->value);
  }
  // Choices come first, since they are what most often tells one variant from another.
  for (const std::vector<Expr>* conditions : {&variant.choices, &variant.assumptions}) {
    for (const Expr& condition : *conditions) {
      for (const Expr& part : conjuncts(condition)) add_guard(part);
    }
  }
  add(variant.kernel.body, boolean(true));
}

Plan::Guard& Plan::guard_of(const Expr& value) {
  const Slot slot = formulas_.add(value);
  const auto known = std::ranges::find(guards_, slot, &Guard::value);
  return known != guards_.end() ? *known : guards_.emplace_back(Guard{slot, formulas_.size()});
}

void Plan::add_guard(const Expr& condition) {
  const auto bound = [&](const Expr& value, int64_t least, int64_t greatest) {
    Guard& guard = guard_of(value);
    guard.least = std::max(guard.least, least);
    guard.greatest = std::min(guard.greatest, greatest);
  };
  const Op op = condition->op;
  if ((op != Op::eq && op != Op::lt && op != Op::le) || condition->args[0]->type != Scalar::index) {
    return bound(condition, 1, 1);
  }
  const Expr& left = condition->args[0];
  const Expr& right = condition->args[1];
  const std::optional<int64_t> low = integer_value(left);
  const std::optional<int64_t> high = integer_value(right);
  const int64_t modulus = left->op == Op::mod ? integer_value(left->args[1]).value_or(0) : 0;
  const int64_t gap = op == Op::lt ? 1 : 0;
  if (op == Op::eq && high == 0 && modulus > 0 && std::has_single_bit(static_cast<uint64_t>(modulus))) {
    guard_of(left->args[0]).clear_bits |= modulus - 1;
  } else if (high && high != INT64_MIN) {
    bound(left, op == Op::eq ? *high : INT64_MIN, *high - gap);
  } else if (low && low != INT64_MAX) {
    bound(right, *low + gap, op == Op::eq ? *low : INT64_MAX);
  } else {
    bound(condition, 1, 1);
  }
}

void Plan::add(const Block& block, const Expr& active) {
  for (const Stmt& stmt : block) {
    if (const auto* let = stmt.as<Let>()) {
      formulas_.define(let->symbol, let->value);
    } else if (const auto* whole = stmt.as<WholeAxis>()) {
      formulas_.define(whole->axis->start, whole->lo);
      formulas_.define(whole->axis->stop, maximum(whole->lo, whole->hi));
    } else if (const auto* branch = stmt.as<If>()) {
      add(branch->then, both(active, branch->condition));
      add(branch->otherwise, both(active, negation(branch->condition)));
    } else if (const auto* check = stmt.as<Check>()) {
      CheckStep step{formulas_.add(check->condition), check->message, stmt.where, {}};
      for (const Expr& shown : check->shown) step.shown.emplace_back(shown->type, formulas_.add(shown));
      steps_.push_back({std::move(step), formulas_.add(active), formulas_.size()});
    } else if (const auto* temp = stmt.as<Temp>()) {
      add_scratch(temp->tensor, active);
    } else if (const auto* launch = stmt.as<Launch>()) {
      LaunchStep step{launch_count_++, formulas_.add(launch->blocks), {}, 0};
      for (const Parameter& parameter : launch->parameters) {
        step.parameters.push_back(describe(parameter));
        if (parameter.kind == Parameter::Kind::map) ++step.maps;
      }
      steps_.push_back({std::move(step), formulas_.add(active), formulas_.size()});
    } else if (launches_ || stmt.as<Parallel>() == nullptr) {
      throw InternalError("the host cannot run {}", to_string(Block{stmt}));
    }
  }
}

void Plan::add_scratch(const Tensor& tensor, const Expr& active) {
  std::vector<Expr> extents = stored_shape(*tensor);
  Expr stride = integer(1);
  for (size_t d = extents.size(); d-- > 0;) {
    extents[d] = maximum(extents[d], integer(0));
    formulas_.define(tensor->extents[d], extents[d]);
    formulas_.define(tensor->strides[d], stride);
    stride = stride * extents[d];
  }
  if (!launches_) return;
  ScratchStep step{tensor->name, tensor->where, bytes_of(tensor->type), formulas_.reserve(tensor->address),
                   formulas_.add(extents)};
  steps_.push_back({std::move(step), formulas_.add(active), formulas_.size()});
}

Plan::ParameterStep Plan::describe(const Parameter& parameter) {
  ParameterStep step{parameter.kind};
  switch (parameter.kind) {
    case Parameter::Kind::scalar:
      step.type = parameter.symbol->type;
      step.value = formulas_.add(cast(step.type, parameter.value));
      break;
    case Parameter::Kind::pointer: step.value = formulas_.add(ref(parameter.tensor->address)); break;
    case Parameter::Kind::map: {
      const TensorMap& map = parameter.map;
      const size_t rank = map.extents.size();
      if (rank > TensorMapValue::max_rank || map.box.size() != rank || map.strides.size() + 1 != rank) {
        throw InternalError("the tensor map of {} has {} extents, {} strides and a box of rank {}", map.tensor->name,
                            rank, map.strides.size(), map.box.size());
      }
      step.value = formulas_.add(ref(map.tensor->address));
      step.extents = formulas_.add(map.extents);
      step.strides = formulas_.add(map.strides);
      step.box = formulas_.add(map.box);
      step.map = {nullptr, bytes_of(map.tensor->type), static_cast<int>(rank), map.swizzle_bytes, {}, {}, {}};
      break;
    }
    case Parameter::Kind::failure: break;
  }
  return step;
}

template <class Visitor>
void Plan::walk(Frame& frame, const Visitor& visitor) const {
  size_t done = guards_.empty() ? 0 : guards_.back().ready;
  for (const Step& step : steps_) {
    if (done < step.ready) formulas_.run(frame, std::exchange(done, step.ready), step.ready);
    if (frame[step.active].i != 0) visitor(step.action);
  }
}

void Plan::require(const CheckStep& check, const Frame& frame) {
  if (frame[check.holds].i != 0) return;
  std::string message = check.message;
  size_t at = 0;
  for (size_t i = 0; i < check.shown.size() && (at = message.find("{}", at)) != std::string::npos; ++i) {
    message.replace(at, 2, number_text(check.shown[i].first, frame[check.shown[i].second]));
  }
  throw Error(check.where, "{}", message);
}

void Plan::check(const Inputs& inputs) const {
  Frame frame = formulas_.frame(inputs);
  walk(frame, [&](const auto& action) { require(std::get<CheckStep>(action), frame); });
}

int Plan::count_failures(const Inputs& inputs) const {
  Frame frame = formulas_.frame(inputs);
  int failures = 0;
  walk(frame, [&](const auto& action) { failures += frame[std::get<CheckStep>(action).holds].i == 0 ? 1 : 0; });
  return failures;
}

bool Plan::serves(const Inputs& inputs, Frame& frame) const {
  formulas_.restart(frame, inputs);
  size_t done = 0;
  return std::ranges::all_of(guards_, [&](const Guard& guard) {
    if (done < guard.ready) formulas_.run(frame, std::exchange(done, guard.ready), guard.ready);
    const int64_t value = frame[guard.value].i;
    return guard.least <= value && value <= guard.greatest && (value & guard.clear_bits) == 0;
  });
}

void Plan::prepare(const LaunchStep& step, const Frame& frame, const Program& program, Prepared& prepared) {
  // Both the host and the devices are little-endian, so a narrow scalar is the start of its word.
  const size_t count = step.parameters.size();
  auto& [invocation, words, maps, pointers] = prepared;
  words.resize(count);
  maps.resize(step.maps);
  pointers.resize(count);
  EncodedMap* next_map = maps.data();
  for (size_t i = 0; i < count; ++i) {
    const ParameterStep& parameter = step.parameters[i];
    pointers[i] = &words[i];
    if (parameter.kind == Parameter::Kind::failure) {
      words[i] = std::bit_cast<uint64_t>(program.failure_record(step.number));
    } else if (parameter.kind == Parameter::Kind::map) {
      TensorMapValue map = parameter.map;
      map.address = std::bit_cast<void*>(frame[parameter.value].i);
      for (int d = 0; d < map.rank; ++d) map.extents[d] = frame[parameter.extents[d]].i;
      for (int d = 0; d < map.rank; ++d) map.box[d] = static_cast<uint32_t>(frame[parameter.box[d]].i);
      for (int d = 0; d + 1 < map.rank; ++d) map.strides[d] = frame[parameter.strides[d]].i;
      if (std::ranges::all_of(parameter.extents, [&](Slot extent) { return frame[extent].i > 0; })) {
        program.encode(map, *next_map);
      } else {
        *next_map = {};
      }
      pointers[i] = next_map++;
    } else {
      words[i] = to_bits(parameter.type, frame[parameter.value]);
    }
  }
  invocation = {step.number, frame[step.blocks].i, pointers.data()};
}

bool Plan::run(Frame& frame, Device& device, const Program& program, std::vector<Region>& regions, Stream stream,
               std::vector<Prepared>& made) const {
  Scratch scratch(device, stream);
  size_t count = 0;
  walk(frame, [&](const auto& action) {
    if (const auto* step = std::get_if<LaunchStep>(&action)) {
      if (frame[step->blocks].i <= 0) return;
      if (count == made.size()) made.emplace_back();
      Prepared& prepared = made[count++];
      prepare(*step, frame, program, prepared);
      prepared.invocation.regions = regions;
      prepared.invocation.stream = stream;
      program.launch(prepared.invocation);
    } else if (const auto* temp = std::get_if<ScratchStep>(&action)) {
      size_t bytes = temp->element_bytes;
      for (const Slot extent : temp->extents) {
        if (__builtin_mul_overflow(bytes, frame[extent].i, &bytes)) {
          throw Error(temp->where, "'{}' is too large for any memory", temp->name);
        }
      }
      regions.push_back({static_cast<std::byte*>(scratch.allocate(bytes)), bytes});
      frame[temp->address].i = std::bit_cast<int64_t>(regions.back().start);
    } else {
      require(std::get<CheckStep>(action), frame);
    }
  });
  made.resize(count);
  return scratch.is_empty();
}

}  // namespace tilec::jit
