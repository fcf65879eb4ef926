#include "emulator/hooks.h"

#include <cstring>

#include "emulator/ptx.h"

// The kernel reaches a hook by a jump, so the hook's frame leads straight to the kernel's.
#define FRAME static_cast<void**>(__builtin_frame_address(0))

namespace tilec::emulator {
namespace {

/// The running launch's asm statements, each decoded when it is first reached.
struct Routines {
  const std::vector<AsmStatement>& statements;
  std::vector<std::optional<Routine>> decoded;
};
thread_local constinit Routines* routines = nullptr;

/// Most accesses are to the thread's own stack, and until it meets a wgmma nothing can be wrong with those.
thread_local constinit std::uintptr_t unwatched_stack = 0;

bool is_unwatched(const void* address) {
  return unwatched_stack - reinterpret_cast<std::uintptr_t>(address) < Fiber::stack_bytes;
}

void resume(const Thread& thread) {
  unwatched_stack = thread.watched_frame == nullptr && thread.registers.empty() ? thread.fiber->last_byte() : 0;
}

thread_local constinit std::int64_t steps_left = INT64_MAX;

Machine& enter_from(void** frame) {
  if (--steps_left < 0) throw Allowance::Spent();
  Machine& machine = Machine::current();
  machine.thread().frame = frame;
  return machine;
}

[[gnu::always_inline]] inline void announce(const void* address, std::size_t bytes, std::size_t alignment, Touch touch,
                                            void** frame) {
  if (is_unwatched(address)) return;
  Machine& machine = enter_from(frame);
  machine.access(machine.thread(), address, bytes, alignment, touch);
  asm("");  // a tail call would give up the frame
}

template <std::size_t bytes, Touch touch>
void access(const void* address) {
  announce(address, bytes, bytes, touch, FRAME);
}

template <Touch touch>
void access_range(const void* address, std::size_t bytes) {
  announce(address, bytes, 1, touch, FRAME);
}

void* copy(void* to, const void* from, std::size_t bytes) {
  announce(from, bytes, 1, Touch::read, FRAME);
  announce(to, bytes, 1, Touch::write, FRAME);
  return bytes == 4 ? std::memcpy(to, from, 4) : bytes == 2 ? std::memcpy(to, from, 2) : std::memcpy(to, from, bytes);
}

void enter(void** launcher_frame) {
  Thread& thread = Machine::current().thread();
  thread.launcher_frame = launcher_frame;
  resume(thread);
}

void execute(int number) {
  Machine& machine = enter_from(FRAME);
  machine.judge_last_store();
  std::optional<Routine>& routine = routines->decoded[number];
  if (!routine) routine.emplace(routines->statements[number]);
  routine->run(machine, reinterpret_cast<const std::uint64_t*>(FRAME + 2));  // the arguments on the stack
  resume(machine.thread());
}

void* shared(int declaration, std::size_t bytes) { return Machine::current().shared_variable(declaration, bytes); }
void* generic(std::uint64_t address) {
  Machine& machine = Machine::current();
  return machine.pointer_to(Machine::place_at(address));
}
void index_out_of_range() { enter_from(FRAME).fail("array index out of range"); }
void division_by_zero() { enter_from(FRAME).fail("division by zero"); }

struct Hook {
  template <class Function>
  Hook(const char* name, Function* function) : name(name), function(reinterpret_cast<void*>(function)) {}
  const char* name;
  void* function;
};

// What the shim declares, and what the compiler's instrumentation calls.
const auto& hooks() {
  using enum Touch;
  static const auto all = std::to_array<Hook>({
      {"emu_enter", enter},
      {"emu_execute", execute},
      {"emu_shared", shared},
      {"__cvta_shared_to_generic", generic},
      {"emu_memcpy", copy},
      {"__tsan_read1", access<1, read>},
      {"__tsan_read2", access<2, read>},
      {"__tsan_read4", access<4, read>},
      {"__tsan_read8", access<8, read>},
      {"__tsan_read16", access<16, read>},
      {"__tsan_read_range", access_range<read>},
      {"__tsan_write1", access<1, write>},
      {"__tsan_write2", access<2, write>},
      {"__tsan_write4", access<4, write>},
      {"__tsan_write8", access<8, write>},
      {"__tsan_write16", access<16, write>},
      {"__tsan_write_range", access_range<write>},
      {"__ubsan_handle_out_of_bounds", index_out_of_range},
      {"__ubsan_handle_divrem_overflow", division_by_zero},
  });
  return all;
}

}  // namespace

Allowance::Allowance(std::int64_t steps) { steps_left = steps; }
Allowance::~Allowance() { steps_left = INT64_MAX; }

std::string hook_definitions() {
  std::string jumps = "__tsan_init: ret;";
  for (std::size_t i = 0; i < hooks().size(); ++i)
    jumps += text("{}: jmp *emu_table+{}(%rip);", hooks().at(i).name, i * sizeof(void*));
  return text(R"(
static void* emu_table[{}] asm("emu_table");
extern "C" {{ __attribute__((visibility("default"))) void** emu_hooks = emu_table; }}
asm(".text; {}");
)",
              hooks().size(), jumps);
}

void fill_hook_table(void** table) {
  for (const Hook& hook : hooks()) *table++ = hook.function;
}

Statistics run_hooked(LaunchRequest request, const std::vector<AsmStatement>& statements) {
  Routines own{statements, std::vector<std::optional<Routine>>(statements.size())};
  routines = &own;  // NOLINT(clang-analyzer-core.StackAddressEscape): only the machine's threads read it
  return Machine(std::move(request)).run();
}

}  // namespace tilec::emulator
