#include "emulator/fiber.h"

#include <sys/mman.h>

#include <new>

// Lanes mostly wait at the same call, so the processor predicts this return, as it would not a jump. The rest of the
// registers are the caller's to save.
asm(R"(
  .pushsection .text
  .globl tilec_switch_context
  .hidden tilec_switch_context
  .type tilec_switch_context, @function
tilec_switch_context:
  .irp saved, rbp, rbx, r12, r13, r14, r15
  push %\saved
  .endr
  mov %rsp, (%rdi)
  mov (%rsi), %rsp
  .irp saved, r15, r14, r13, r12, rbx, rbp
  pop %\saved
  .endr
  ret
  .size tilec_switch_context, . - tilec_switch_context
  .popsection
)");

namespace tilec::emulator {
namespace {

constexpr std::size_t saved_registers = 6, guard_bytes = 4096, colours = 61, colour_bytes = 320;
constexpr std::size_t mapped_bytes = guard_bytes + Fiber::stack_bytes + (colours * colour_bytes);

}  // namespace

Fiber::Fiber(std::size_t colour)
    : mapping_(static_cast<char*>(
          mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (mapping_ == MAP_FAILED) throw std::bad_alloc();
  mprotect(mapping_, guard_bytes, PROT_NONE);
  top_ = mapping_ + mapped_bytes - (colour % colours * colour_bytes);
}

Fiber::~Fiber() { munmap(mapping_, mapped_bytes); }

Context Fiber::start(void (*body)()) const {
  auto* const words = reinterpret_cast<void (**)()>(top_);
  words[-1] = nullptr;  // the body's own return address, where backtraces end
  words[-2] = body;
  return {static_cast<void*>(words - 2 - saved_registers)};
}

}  // namespace tilec::emulator
