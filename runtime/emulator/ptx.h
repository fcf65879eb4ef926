// Reads the text of an asm statement, and runs it for one thread.
#pragma once

#include <bit>
#include <cstring>
#include <initializer_list>
#include <string_view>

#include "emulator/formats.h"
#include "emulator/machine.h"
#include "emulator/rewrite.h"

namespace tilec::emulator {

struct Value {
  enum class Kind : std::uint8_t { constant, input, output, local, special, sink };
  Kind kind = Kind::constant;
  int index = 0;            // of the statement's binding, the `.reg` or the special register
  int bytes = 8;            // of an output
  std::int64_t offset = 0;  // the constant, or what an address adds
  bool negated = false;
};

/// The values between two commas, however they are bracketed: `{a, b}`, `a|p`, `[map, {x, y}]`.
using Operand = std::vector<Value>;

/// Decoding takes the modifiers that it understands; any that remain are an error.
struct Instruction {
  std::string spelling, name;
  std::vector<std::string> modifiers;
  std::vector<Operand> operands;

  bool take(std::string_view modifier);
  /// The position in `choices` of the one that is there, or -1.
  int take_one_of(std::initializer_list<std::string_view> choices);
  void ignore(std::initializer_list<std::string_view> modifiers);
  /// Memory orders and scopes, where the emulator treats them alike.
  void ignore_ordering();
  Type take_type();
  void require(bool condition) const;
};

/// One thread's run of one asm statement.
class Step {
 public:
  Step(Machine& machine, const std::uint64_t* bindings)
      : machine(machine), thread(machine.thread()), bindings_(bindings) {}

  std::uint64_t get(const Value& value) const;
  std::uint64_t get(std::size_t operand, std::size_t element = 0) const { return get(value_at(operand, element)); }
  void set(std::size_t operand, std::uint64_t word) { set(operand, 0, word); }
  void set(std::size_t operand, std::size_t element, std::uint64_t word);
  /// Where an output lives, for an instruction that keeps it after the statement.
  void* output(std::size_t operand, std::size_t element) const;
  std::size_t operands() const { return instruction->operands.size(); }
  std::size_t elements(std::size_t operand) const { return instruction->operands.at(operand).size(); }

  /// A shared address. Unless it may point anywhere in the cluster, it must be the block's own.
  SharedPlace shared_place(std::uint64_t address, bool in_cluster = false) const;

  /// A collective of some lanes, which may reach it through different calls.
  bool meet(Lanes lanes) { return machine.meet({instruction, 0, lanes}, *this, instruction->spelling.c_str()); }
  /// A collective that the warp's live lanes reach by one path.
  bool meet_aligned();
  /// Likewise, where no lane may have ended.
  bool meet_whole_warp();
  /// Another lane's step, for the one that acts for a collective.
  Step& lane(int index) const { return *thread.warp->lanes[index].step; }

  Machine& machine;
  Thread& thread;
  const Instruction* instruction = nullptr;
  static constexpr std::size_t max_locals = 10;

 private:
  const Value& value_at(std::size_t operand, std::size_t element) const {
    return instruction->operands[operand][element];
  }

  std::uint64_t special(int index) const;
  [[noreturn]] void refuse_write() const;

  const std::uint64_t* bindings_;
  std::array<std::uint64_t, max_locals> locals_{};
};

template <class T>
T read_as(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

inline std::uint64_t Step::get(const Value& value) const {
  std::uint64_t word = 0;
  if (value.kind == Value::Kind::input) {
    word = bindings_[value.index];
  } else if (value.kind == Value::Kind::output) {
    const auto* address = std::bit_cast<const void*>(bindings_[value.index]);
    machine.access(thread, address, value.bytes, 1, Touch::read);
    word = value.bytes == 4   ? read_as<std::uint32_t>(address)
           : value.bytes == 2 ? read_as<std::uint16_t>(address)
                              : read_as<std::uint64_t>(address);
  } else if (value.kind == Value::Kind::local) {
    word = locals_[value.index];
  } else if (value.kind == Value::Kind::special) {
    word = special(value.index);
  }
  return value.negated ? static_cast<std::uint64_t>(word == 0) : word + value.offset;
}

inline void Step::set(std::size_t operand, std::size_t element, std::uint64_t word) {
  const Value& value = value_at(operand, element);
  if (value.kind == Value::Kind::local) {
    locals_[value.index] = word;
  } else if (value.kind != Value::Kind::sink) {
    void* address = output(operand, element);
    machine.access(thread, address, value.bytes, 1, Touch::write);
    // A copy of a known size needs no call.
    if (value.bytes == 2) std::memcpy(address, &word, 2);
    if (value.bytes == 4) std::memcpy(address, &word, 4);
    if (value.bytes == 8) std::memcpy(address, &word, 8);
  }
}

inline void* Step::output(std::size_t operand, std::size_t element) const {
  const Value& value = value_at(operand, element);
  if (value.kind != Value::Kind::output) refuse_write();
  return std::bit_cast<void*>(bindings_[value.index]);
}

using Action = std::function<void(Step&)>;

// Each gives an empty action for an instruction that is not of its family.
Action decode_arithmetic(Instruction& instruction);
Action decode_transfer(Instruction& instruction);
Action decode_tensor_copy(Instruction& instruction);
Action decode_synchronization(Instruction& instruction);
Action decode_matrix(Instruction& instruction);
Action decode_wave_matrix(Instruction& instruction);

/// A binary operation such as `add` on the bits of two values; empty if the type has none of that name.
using Combine = std::function<std::uint64_t(std::uint64_t, std::uint64_t)>;
Combine combination(std::string_view name, Type type);

// What asynchronous copies do to an mbarrier.
Barrier& mbarrier_at(Step& step, SharedPlace place);
void arrive_at(Machine& machine, Barrier& barrier, int arrivals);
void complete_bytes(Barrier& barrier, std::int64_t bytes);
/// The end of the barrier's current phase, which its waiters come to know.
Moment end_of_phase(const Barrier& barrier);

/// A decoded asm statement.
class Routine {
 public:
  explicit Routine(const AsmStatement& statement);
  void run(Machine& machine, const std::uint64_t* bindings) const {
    Step step(machine, bindings);
    if (!is_simple_) return run_lines(step);
    step.instruction = &lines_[0].instruction;
    lines_[0].action(step);
  }

 private:
  void run_lines(Step& step) const;

  struct Line {
    Instruction instruction;
    std::optional<Value> guard;
    Action action;
  };
  std::vector<Line> lines_;
  bool is_simple_ = false;  // one instruction, with no guard
};

}  // namespace tilec::emulator
