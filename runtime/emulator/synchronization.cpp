// Barriers, fences, mbarriers, and exchanges among the lanes of a warp.
#include <bit>

#include "emulator/ptx.h"

namespace tilec::emulator {
namespace {

template <class Visit>
void each_lane(Step& step, Lanes lanes, const Visit& visit) {
  for (lanes &= step.thread.warp->live; lanes != 0; lanes &= lanes - 1) visit(step.lane(std::countr_zero(lanes)));
}

/// A warp's last operand is its mask. A wave has no masks, and writes -1.
Lanes mask_of(const Step& step) {
  const std::uint64_t mask = step.get(step.operands() - 1);
  return step.machine.request().warp_size == 32 ? mask & 0xFFFFFFFF : mask;
}

// ---- Exchanges. Unlike barriers, they do not order memory.

/// Gives each lane the `value` operand of the lane that `source` names.
template <class Source>
void exchange(Step& step, Lanes lanes, std::size_t value, const Source& source) {
  if (!step.meet(lanes)) return;
  std::array<std::uint32_t, 64> words{};
  words.fill(~0U);  // from a lane that takes no part
  each_lane(step, lanes, [&](Step& lane) { words.at(lane.thread.lane) = lane.get(value); });
  each_lane(step, lanes, [&](Step& lane) { lane.set(0, words.at(source(lane))); });
}

Action decode_shuffle(Instruction& instruction) {
  const bool is_butterfly = instruction.take("bfly");
  instruction.require((is_butterfly || instruction.take("idx")) && instruction.take("sync") &&
                      instruction.take("b32") && instruction.operands.size() == 5);
  return [=](Step& step) {
    exchange(step, mask_of(step), 1, [=](const Step& lane) {
      const int own = lane.thread.lane;
      const int operand = static_cast<int>(lane.get(2) & 31);
      const int segment = static_cast<int>(lane.get(3) >> 8 & 31);
      const int bound = (own & segment) | (static_cast<int>(lane.get(3) & 31) & ~segment);
      const int from = is_butterfly ? own ^ operand : (own & segment) | (operand & ~segment);
      return from <= bound ? from : own;
    });
  };
}

Action decode_vote(Instruction& instruction) {
  const bool is_ballot = instruction.take("ballot");
  instruction.take_type();
  instruction.require((is_ballot || instruction.take("any")) && instruction.take("sync") &&
                      instruction.operands.size() == 3);
  return [=](Step& step) {
    const Lanes lanes = mask_of(step);
    if (!step.meet(lanes)) return;
    Lanes votes = 0;
    each_lane(step, lanes, [&](const Step& lane) { votes |= lane.get(1) != 0 ? lane.thread.bit() : 0; });
    if (!is_ballot) votes = static_cast<Lanes>(votes != 0);
    each_lane(step, lanes, [&](Step& lane) { lane.set(0, votes); });
  };
}

// Always the same lane for the same mask, but PTX does not say which.
void elect(Step& step) {
  const Lanes lanes = mask_of(step);
  if (!step.meet(lanes)) return;
  const Lanes present = lanes & step.thread.warp->live;
  const int leader = step.machine.request().seed % 4 == 3 ? 63 - std::countl_zero(present) : std::countr_zero(present);
  each_lane(step, lanes, [&](Step& lane) {
    lane.set(0, 0, leader);
    lane.set(0, 1, static_cast<std::uint64_t>(lane.thread.lane == leader));
  });
}

// ---- Barriers

void sync_warp(Step& step) {
  const Lanes lanes = mask_of(step);
  if (!step.meet(lanes)) return;
  Signal signal;
  each_lane(step, lanes, [&](Step& lane) { signal.release(lane.thread.observer); });
  const SharedClock clock = signal.seal();
  each_lane(step, lanes, [&](Step& lane) { lane.thread.observer.acquire(clock); });
}

void release(Signal& signal, Thread& thread, bool relaxed) {
  if (relaxed) {
    signal.release_relaxed(thread.observer);
  } else {
    signal.release(thread.observer);
  }
}

struct BarrierForm {
  bool aligned, waits, relaxed;
};

void pass_named_barrier(Step& step, BarrierForm form) {
  Machine& machine = step.machine;
  Thread& thread = step.thread;
  const std::uint64_t name = step.operands() > 0 ? step.get(0) : 0;
  const int count = step.operands() > 1 ? static_cast<int>(step.get(1)) : 0;
  if (name >= thread.block->named.size() || count % 32 != 0)
    machine.fail(text("there is no barrier {} of {} threads", name, count));
  Barrier& barrier = thread.block->named.at(name);
  if (form.aligned ? step.meet_aligned() : step.meet(~Lanes{0})) {
    if (barrier.arrived > 0 && barrier.expected != count)
      machine.fail(text("divergent collective: the warps at barrier {} expect different numbers of threads", name));
    barrier.expected = count;
    barrier.arrived += count == 0 ? std::popcount(thread.warp->live) : 32;
    each_lane(step, ~Lanes{0}, [&](Step& lane) {
      release(barrier.signal, lane.thread, form.relaxed);
      lane.thread.passing = nullptr;
      if (form.waits) barrier.passers.push_back(&lane.thread);
    });
    Machine::settle(barrier, thread.block->live);
  }
  if (!form.waits) return;
  while (!thread.passing) machine.wait(barrier, step.instruction->spelling.c_str());
  thread.observer.acquire(thread.passing);
}

Action decode_cluster_barrier(Instruction& instruction) {
  const bool relaxed = instruction.take("relaxed");
  instruction.ignore({"aligned", "release", "acquire"});
  if (instruction.take("arrive")) {
    return [=](Step& step) {
      Barrier& barrier = step.machine.cluster_barrier();
      if (step.thread.cluster_phase > barrier.phase)
        step.machine.fail("a second arrival at the cluster's barrier before a wait");
      step.thread.cluster_phase = barrier.phase + 1;
      if (!relaxed) step.thread.land_arrivals();
      release(barrier.signal, step.thread, relaxed);
      ++barrier.arrived;
      Machine::settle(barrier, step.machine.live_threads());
    };
  }
  instruction.require(instruction.take("wait"));
  return [](Step& step) {
    Barrier& barrier = step.machine.cluster_barrier();
    while (barrier.phase < step.thread.cluster_phase) step.machine.wait(barrier, step.instruction->spelling.c_str());
    step.thread.observer.acquire(barrier.passed);
  };
}

Action decode_barrier(Instruction& instruction) {
  if (instruction.take("cluster")) return decode_cluster_barrier(instruction);
  const bool waits = instruction.take("sync");
  const std::size_t operands = instruction.operands.size();
  if (waits && operands == 1 && instruction.take("warp")) return sync_warp;
  instruction.ignore({"cta"});
  instruction.require((waits && operands == 1) || (operands == 2 && (waits || instruction.take("arrive"))));
  const BarrierForm form{
      .aligned = instruction.take("aligned") || instruction.name == "bar", .waits = waits, .relaxed = false};
  return [=](Step& step) { pass_named_barrier(step, form); };
}

Action decode_fence(Instruction& instruction) {
  if (instruction.take("proxy")) {
    instruction.require(instruction.take("async"));
    instruction.ignore({"shared::cta", "shared::cluster"});
    return [](Step& step) { step.thread.observer.proxy_fence(); };
  }
  instruction.ignore({"mbarrier_init"});
  instruction.ignore_ordering();
  return [](Step& step) { step.thread.observer.memory_fence(); };
}

// Registers pass between warps through the block's pool, which holds what the launch bounds gave it.
void set_registers(Step& step) {
  if (!step.meet_whole_warp()) return;
  Machine& machine = step.machine;
  const int count = static_cast<int>(step.get(0));
  if (count < 24 || count > 256 || count % 8 != 0) machine.fail(text("setmaxnreg cannot ask for {} registers", count));
  step.thread.warp->registers = count;
  const auto& bounds = machine.request().kernel->launch_bounds;
  const int threads = machine.request().threads;
  const int pool = 65536 / (std::max(bounds[0], threads) * std::max(bounds[1], 1)) / 8 * 8 * threads;
  int wanted = 0;
  for (const Warp& warp : machine.warps()) wanted += warp.lanes->block == step.thread.block ? 32 * warp.registers : 0;
  if (wanted > pool) machine.fail(text("deadlock: setmaxnreg asks for {} registers of the block's {}", wanted, pool));
}

// ---- mbarrier

void finish_phase_if_due(Barrier& barrier) {
  if (barrier.arrived != barrier.expected || barrier.pending_bytes != 0) return;
  barrier.signal.include(end_of_phase(barrier));
  barrier.finish_phase();
}

void initialize_mbarrier(Step& step, SharedPlace place) {
  constexpr std::uint64_t max_count = (1 << 20) - 1;
  const std::uint64_t count = step.get(1);
  if (count < 1 || count > max_count) step.machine.fail(text("an mbarrier cannot expect {} arrivals", count));
  step.machine.access_shared(place, 8, 8, Touch::barrier_init, step.thread, step.thread.observer.now());
  step.thread.block->mbarriers[place.offset] = {.expected = static_cast<int>(count), .agent = step.machine.new_agent()};
}

// `try_wait` sleeps until it succeeds.
void await_phase(Step& step, Barrier& barrier) {
  while ((barrier.phase & 1) == (step.get(2) & 1)) step.machine.wait(barrier, step.instruction->spelling.c_str());
  step.thread.observer.acquire(barrier.passed);
  step.set(0, 1);
}

/// An arrival at another block takes time, and only a release to the cluster waits for it.
void arrive_from(Step& step, Barrier& barrier, std::uint32_t rank, int arrivals) {
  Machine& machine = step.machine;
  const Block& block = machine.blocks()[rank];
  if (&block == step.thread.block) return arrive_at(machine, barrier, arrivals);
  step.thread.remote_arrivals.emplace_back([&machine, &barrier, &block, arrivals] {
    if (block.live == 0)
      machine.fail(text("stray access: block {} has ended before an arrival reaches its mbarrier", block.index));
    arrive_at(machine, barrier, arrivals);
  });
  machine.land_sometime([&thread = step.thread] { thread.land_arrivals(); });
}

Action decode_mbarrier(Instruction& instruction) {
  const bool in_cluster = instruction.take("shared::cluster");
  instruction.require((in_cluster || instruction.take_one_of({"shared", "shared::cta"}) >= 0) &&
                      instruction.take("b64"));
  const bool relaxed = instruction.take("relaxed");
  instruction.ignore_ordering();
  const auto place = [=](Step& step, std::size_t operand) { return step.shared_place(step.get(operand), in_cluster); };
  const std::size_t operands = instruction.operands.size();
  if (operands == 2 && instruction.take("init")) return [=](Step& step) { initialize_mbarrier(step, place(step, 0)); };
  if (instruction.take("try_wait")) {
    instruction.require(operands >= 3 && instruction.take("parity") && !in_cluster);
    return [=](Step& step) { await_phase(step, mbarrier_at(step, place(step, 1))); };
  }
  const bool expects = instruction.take("expect_tx");
  instruction.require(instruction.take("arrive") && operands >= (expects ? 3 : 2));
  return [=](Step& step) {
    Barrier& barrier = mbarrier_at(step, place(step, 1));
    const int number = operands > 2 ? static_cast<int>(step.get(2)) : 1;
    if (expects) barrier.pending_bytes += number;
    release(barrier.signal, step.thread, relaxed);
    step.set(0, barrier.phase);
    arrive_from(step, barrier, place(step, 1).rank, expects ? 1 : number);
  };
}

}  // namespace

Barrier& mbarrier_at(Step& step, SharedPlace place) {
  step.machine.check_shared(place, 8, 8);
  if (!step.machine.holds_barrier(place))
    step.machine.fail(
        text("race at offset {} of shared memory: no mbarrier.init is ordered before this use, or the "
             "barrier has been overwritten",
             place.offset));
  return step.machine.blocks()[place.rank].mbarriers.at(place.offset);
}

void arrive_at(Machine& machine, Barrier& barrier, int arrivals) {
  barrier.arrived += arrivals;
  if (barrier.arrived > barrier.expected)
    machine.fail(text("an mbarrier gets more than the {} arrivals of one phase", barrier.expected));
  finish_phase_if_due(barrier);
}

void complete_bytes(Barrier& barrier, std::int64_t bytes) {
  barrier.pending_bytes -= bytes;
  finish_phase_if_due(barrier);
}

Moment end_of_phase(const Barrier& barrier) { return {barrier.agent, barrier.phase + 1}; }

Action decode_synchronization(Instruction& instruction) {
  const std::string& name = instruction.name;
  if (name == "shfl") return decode_shuffle(instruction);
  if (name == "vote") return decode_vote(instruction);
  if (name == "bar" || name == "barrier") return decode_barrier(instruction);
  if (name == "fence") return decode_fence(instruction);
  if (name == "mbarrier") return decode_mbarrier(instruction);
  if (name == "trap") return [](Step& step) { step.machine.trap(); };
  if (name == "elect") {
    instruction.require(instruction.take("sync") && instruction.operands.size() == 2 &&
                        instruction.operands[0].size() == 2);
    return elect;
  }
  if (name == "griddepcontrol") {
    instruction.require(instruction.take_one_of({"wait", "launch_dependents"}) >= 0);
    return [](Step&) {};  // launches run one after another
  }
  if (name == "setmaxnreg") {
    instruction.ignore({"inc", "dec", "sync", "aligned", "u32"});
    instruction.require(instruction.operands.size() == 1);
    return set_registers;
  }
  // AMD's barrier orders only what a fence has released.
  if (name == "s_barrier")
    return [](Step& step) { pass_named_barrier(step, {.aligned = true, .waits = true, .relaxed = true}); };
  if (name == "ds_bpermute") {
    return [](Step& step) {
      exchange(step, ~Lanes{0}, 2, [](const Step& lane) { return static_cast<int>(lane.get(1) / 4 % 64); });
    };
  }
  return {};
}

}  // namespace tilec::emulator
