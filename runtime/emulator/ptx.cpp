#include "emulator/ptx.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstring>

namespace tilec::emulator {
namespace {

struct Special {
  std::string_view name;
  std::int64_t (*read)(Machine&, const Thread&);
};

constexpr auto specials = std::to_array<Special>({
    {"tid.x", [](Machine&, const Thread& t) -> std::int64_t { return t.index; }},
    {"ctaid.x", [](Machine&, const Thread& t) { return t.block->index; }},
    {"ntid.x", [](Machine& m, const Thread&) -> std::int64_t { return m.request().threads; }},
    {"nctaid.x", [](Machine& m, const Thread&) { return m.request().blocks; }},
});

class Reader {
 public:
  explicit Reader(const AsmStatement& statement) : statement_(statement), rest_(statement.text) {}

  bool at_end() {
    while (!rest_.empty() && std::isspace(static_cast<unsigned char>(rest_.front())) != 0) rest_.remove_prefix(1);
    return rest_.empty();
  }

  bool accept(char c) {
    if (at_end() || rest_.front() != c) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string word() {
    at_end();
    const std::string_view found = rest_.substr(0, rest_.find_first_of(" \t,;{}[]|+!@"));
    if (found.empty()) throw Error({}, "cannot read the PTX '{}'", statement_.text);
    rest_.remove_prefix(found.size());
    return std::string(found);
  }

  void declare_registers() {
    word();  // their type
    do {
      locals_.push_back(word());
    } while (accept(','));
    if (locals_.size() > Step::max_locals) throw Error({}, "too many registers in '{}'", statement_.text);
  }

  Value value() {
    const bool negated = accept('!');
    Value result = value_named(word());
    result.negated = negated;
    if (accept('+')) result.offset += value_named(word()).offset;
    return result;
  }

  std::vector<Operand> operands() {
    std::vector<Operand> result;
    for (int depth = 0; !at_end() && !accept(';');) {
      if (result.empty() || (accept(',') && depth == 0)) result.emplace_back();
      while (accept('{') || accept('[')) ++depth;
      accept('|');
      result.back().push_back(value());
      while (depth > 0 && (accept('}') || accept(']'))) --depth;
    }
    return result;
  }

 private:
  Value value_named(const std::string& name) const {
    using enum Value::Kind;
    const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
    if (name == "_") return {sink};
    if (name.starts_with("0f") || name.starts_with("0F") || name.starts_with("0d"))
      return {.offset = static_cast<std::int64_t>(std::stoull(name.substr(2), nullptr, 16))};
    if ((is_digit(name[0]) || name[0] == '-') && name.find('.') == std::string::npos)
      return {.offset = static_cast<std::int64_t>(std::stoull(name, nullptr, 0))};
    if (name[0] == '%' && is_digit(name[1]) && std::stoul(name.substr(1)) < statement_.bindings.size()) {
      const int index = std::stoi(name.substr(1));
      return {statement_.bindings[index].is_output ? output : input, index, statement_.bindings[index].bytes};
    }
    if (const auto found = std::ranges::find(locals_, name); found != locals_.end())
      return {local, static_cast<int>(found - locals_.begin())};
    for (int i = 0; i < std::ssize(specials); ++i) {
      if (name == "%%" + std::string(specials.at(i).name)) return {special, i};
    }
    throw Error({}, "the emulator does not know the operand '{}' in '{}'", name, statement_.text);
  }

  const AsmStatement& statement_;
  std::string_view rest_;
  std::vector<std::string> locals_;
};

Instruction instruction_spelled(const std::string& spelling, std::vector<Operand> operands) {
  Instruction result{.spelling = spelling, .operands = std::move(operands)};
  for (std::size_t start = 0; start < spelling.size();) {
    const std::size_t end = std::min(spelling.find('.', start), spelling.size());
    (start == 0 ? result.name : result.modifiers.emplace_back()) = spelling.substr(start, end - start);
    start = end + 1;
  }
  return result;
}

Action decode(Instruction& instruction) {
  for (const auto family :
       {decode_arithmetic, decode_tensor_copy, decode_transfer, decode_synchronization, decode_matrix}) {
    if (Action action = family(instruction)) {
      instruction.require(instruction.modifiers.empty());
      return action;
    }
  }
  instruction.require(false);
  return {};
}

}  // namespace

bool Instruction::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end()) return false;
  modifiers.erase(found);
  return true;
}

int Instruction::take_one_of(std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find_if(choices, [&](std::string_view choice) { return take(choice); });
  return found == choices.end() ? -1 : static_cast<int>(found - choices.begin());
}

void Instruction::ignore(std::initializer_list<std::string_view> ignored) {
  for (const std::string_view modifier : ignored) take(modifier);
}

void Instruction::ignore_ordering() {
  ignore({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc", "cta", "cluster", "gpu", "gl", "sys"});
}

Type Instruction::take_type() {
  const auto found = std::ranges::find_if(modifiers, [](const std::string& m) { return Type::named(m).has_value(); });
  require(found != modifiers.end());
  const Type type = Type::named(*found).value_or(Type{});
  modifiers.erase(found);
  return type;
}

void Instruction::require(bool condition) const {
  if (!condition)
    throw Error({}, "the emulator does not know the instruction '{}' with {} operands", spelling, operands.size());
}

std::uint64_t Step::special(int index) const { return specials.at(index).read(machine, thread); }

void Step::refuse_write() const { machine.fail(text("'{}' writes what is not an output", instruction->spelling)); }

SharedPlace Step::shared_place(std::uint64_t address, bool in_cluster) const {
  const auto [rank, offset] = Machine::place_at(address);
  const auto own = static_cast<std::uint32_t>(thread.block->rank);
  if (!in_cluster && rank != 0 && rank != own)
    machine.fail(text("stray access: {:#x} is not in this block's shared memory", address));
  return {in_cluster ? rank : own, offset};
}

bool Step::meet_aligned() {
  return machine.meet({instruction, machine.site(), ~Lanes{0}}, *this, instruction->spelling.c_str());
}

bool Step::meet_whole_warp() {
  if (!meet_aligned()) return false;
  if (std::popcount(thread.warp->live) != machine.request().warp_size)
    machine.fail(text("divergent collective: '{}' needs every lane, but some have ended", instruction->spelling));
  return true;
}

Routine::Routine(const AsmStatement& statement) {
  for (Reader reader(statement); !reader.at_end();) {
    if (reader.accept('{') || reader.accept('}') || reader.accept(';')) continue;
    Line line;
    if (reader.accept('@')) line.guard = reader.value();
    const std::string word = reader.word();
    if (word == ".reg") {
      reader.declare_registers();
    } else {
      line.instruction = instruction_spelled(word, reader.operands());
      line.action = decode(line.instruction);
      lines_.push_back(std::move(line));
    }
  }
  is_simple_ = lines_.size() == 1 && !lines_[0].guard;
}

void Routine::run_lines(Step& step) const {
  for (const Line& line : lines_) {
    if (line.guard && step.get(*line.guard) == 0) continue;
    step.instruction = &line.instruction;
    line.action(step);
  }
}

}  // namespace tilec::emulator
