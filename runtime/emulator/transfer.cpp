// Loads, stores, atomics, address conversions and cp.async.
#include <algorithm>
#include <bit>
#include <cstring>

#include "emulator/ptx.h"

namespace tilec::emulator {
namespace {

enum class Space : std::uint8_t { generic, block, cluster };

Space take_space(Instruction& instruction) {
  if (instruction.take("shared::cluster")) return Space::cluster;
  if (instruction.take_one_of({"shared", "shared::cta"}) >= 0) return Space::block;
  instruction.take("global");
  return Space::generic;
}

void ignore_cache_hints(Instruction& instruction) {
  instruction.ignore({"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  std::erase_if(instruction.modifiers,
                [](const std::string& m) { return m.starts_with("L1::") || m.starts_with("L2::"); });
}

std::uint8_t* reach(Step& step, Space space, std::uint64_t address, std::size_t bytes, Touch touch) {
  auto* pointer = std::bit_cast<std::uint8_t*>(address);
  if (space != Space::generic) {
    const SharedPlace place = step.shared_place(address, space == Space::cluster);
    step.machine.check_shared(place, bytes, bytes);
    pointer = step.machine.pointer_to(place);
  }
  step.machine.access(step.thread, pointer, bytes, bytes, touch);
  return pointer;
}

Action decode_load_or_store(Instruction& instruction, bool load) {
  const Space space = take_space(instruction);
  instruction.ignore_ordering();
  ignore_cache_hints(instruction);
  const std::size_t count = 1U << (instruction.take_one_of({"v2", "v4"}) + 1);
  const Type type = instruction.take_type();
  const std::size_t bytes = type.bytes();
  instruction.require(instruction.operands.size() >= 2 && instruction.operands[load ? 0 : 1].size() == count);
  return [=](Step& step) {
    std::uint8_t* pointer =
        reach(step, space, step.get(load ? 1 : 0), count * bytes, load ? Touch::read : Touch::write);
    for (std::size_t i = 0; i < count; ++i) {
      std::uint64_t word = load ? 0 : step.get(1, i);
      if (load) {
        std::memcpy(&word, pointer + (i * bytes), bytes);
        step.set(0, i, type.is_float() ? word : type.integer(word));
      } else {
        std::memcpy(pointer + (i * bytes), &word, bytes);
      }
    }
  };
}

Action decode_atomic(Instruction& instruction) {
  const Space space = take_space(instruction);
  instruction.ignore_ordering();
  instruction.ignore({"noftz"});
  const Type type = instruction.take_type();
  const bool compares = instruction.take("cas");
  Combine combine = [](std::uint64_t, std::uint64_t value) { return value; };
  if (!compares && !instruction.take("exch") && !instruction.modifiers.empty()) {
    combine = combination(instruction.modifiers.back(), type);
    instruction.modifiers.pop_back();
  }
  instruction.require(combine && instruction.operands.size() == (compares ? 4 : 3));
  return [=](Step& step) {
    std::uint8_t* pointer = reach(step, space, step.get(1), type.bytes(), Touch::atomic);
    std::uint64_t old = 0;
    std::memcpy(&old, pointer, type.bytes());
    if (!compares || old == (step.get(2) & type.mask())) {
      const std::uint64_t result = combine(old, step.get(step.operands() - 1));
      std::memcpy(pointer, &result, type.bytes());
    }
    step.set(0, old);
  };
}

std::uint64_t address_of(SharedPlace place) {
  return (place.rank << Machine::rank_shift) + Machine::shared_start + place.offset;
}

Action decode_address_conversion(Instruction& instruction) {
  instruction.require(instruction.take("to") && instruction.take("shared") && instruction.take("u64") &&
                      instruction.operands.size() == 2);
  return [](Step& step) {
    const auto place = step.machine.place_of(std::bit_cast<const void*>(step.get(1)));
    if (!place)
      step.machine.fail("stray access: a pointer that is not to shared memory is converted to a shared address");
    step.set(0, address_of(*place));
  };
}

void copy_async(Step& step) {
  Machine& machine = step.machine;
  const std::size_t bytes = step.get(2);
  const std::size_t source_bytes = step.operands() > 3 ? step.get(3) : bytes;
  const auto* source = std::bit_cast<const std::uint8_t*>(step.get(1));
  if ((bytes != 4 && bytes != 8 && bytes != 16) || source_bytes > bytes)
    machine.fail(text("cp.async cannot copy {} bytes from {}", bytes, source_bytes));
  if (source_bytes > 0) machine.check_global(source, source_bytes, bytes);
  const Token token = machine.history().start_operation();
  const SharedPlace place = step.shared_place(step.get(0));
  std::uint8_t* to = machine.access_shared(place, bytes, bytes, Touch::copy_write, step.thread, {0, token});
  std::fill(std::copy_n(source, source_bytes, to), to + bytes, 0);
  step.thread.warp->banks.record(machine.site(), step.thread.lane, place.offset, bytes);
  step.thread.copies.add(token);
  step.thread.unsignalled_copies.push_back(token);
}

void await_copies(Step& step) {
  for (const Token token : step.thread.copies.wait(step.get(0)))
    step.machine.history().finish(token, step.thread.observer.now());
}

void arrive_after_copies(Step& step) {
  Barrier& barrier = mbarrier_at(step, step.shared_place(step.get(0)));
  step.machine.land_sometime([&machine = step.machine, &barrier, tokens = std::move(step.thread.unsignalled_copies)] {
    for (const Token token : tokens) machine.history().finish(token, end_of_phase(barrier));
    arrive_at(machine, barrier, 1);
  });
  step.thread.unsignalled_copies.clear();
}

Action decode_async_copy(Instruction& instruction) {
  const std::size_t operands = instruction.operands.size();
  if (instruction.take("commit_group")) return [](Step& step) { step.thread.copies.commit(); };
  if (operands == 1 && instruction.take("wait_group")) return await_copies;
  instruction.require(take_space(instruction) == Space::block);
  if (instruction.take("mbarrier")) {
    instruction.require(instruction.take("arrive") && instruction.take("noinc") && instruction.take("b64") &&
                        operands == 1);
    return arrive_after_copies;
  }
  // ptxas 13.0 can make an illegal instruction of a copy that has a cache policy.
  instruction.require(!instruction.take("L2::cache_hint"));
  instruction.require(instruction.take("global") && (operands == 3 || operands == 4));
  ignore_cache_hints(instruction);
  return copy_async;
}

}  // namespace

Action decode_transfer(Instruction& instruction) {
  const std::string& name = instruction.name;
  if (name == "ld" || name == "st") return decode_load_or_store(instruction, name == "ld");
  if (name == "atom") return decode_atomic(instruction);
  if (name == "cvta") return decode_address_conversion(instruction);
  if (name == "cp" && instruction.take("async")) return decode_async_copy(instruction);
  // There is no cache.
  if (name == "createpolicy") {
    instruction.require(instruction.take("fractional") && instruction.take("b64") && instruction.operands.size() == 1 &&
                        instruction.take_one_of({"L2::evict_first", "L2::evict_last"}) >= 0);
    return [](Step& step) { step.set(0, 0); };
  }
  if (name == "prefetch" && instruction.take("global")) {
    instruction.require(instruction.take("L2") && instruction.operands.size() == 1);
    return [](Step&) {};
  }
  if (name == "atomic_access")
    return [](Step& step) { reach(step, Space::generic, step.get(0), step.get(1), Touch::atomic); };
  if (name == "mapa") {
    instruction.require(take_space(instruction) == Space::cluster && instruction.take("u32") &&
                        instruction.operands.size() == 3);
    return [](Step& step) {
      step.set(0, address_of({static_cast<std::uint32_t>(step.get(2)), step.shared_place(step.get(1), true).offset}));
    };
  }
  return {};
}

}  // namespace tilec::emulator
