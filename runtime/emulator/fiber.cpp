#include "emulator/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <new>

namespace tilec::emulator {
namespace {

thread_local Fiber* entering = nullptr;
thread_local ucontext_t* creator = nullptr;

// The compiler's own jumps, unlike the C library's, may cross stacks. They must stand in different functions.
[[gnu::noinline, gnu::no_sanitize("address")]] void jump(Context& to) { __builtin_longjmp(to.buffer.data(), 1); }

}  // namespace

[[gnu::noinline]] void switch_context(Context& from, Context& to) {
  if (__builtin_setjmp(from.buffer.data()) == 0) jump(to);
}

Fiber::Fiber(void (*body)(), std::size_t colour)
    : body_(body),
      stack_(static_cast<char*>(
          mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (stack_ == MAP_FAILED) throw std::bad_alloc();
  mprotect(stack_, getpagesize(), PROT_NONE);
  ucontext_t here;
  ucontext_t there;
  getcontext(&there);
  there.uc_stack = {.ss_sp = stack_, .ss_flags = 0, .ss_size = stack_bytes - (colour % 32 * 64)};
  there.uc_link = nullptr;
  makecontext(&there, enter, 0);
  entering = this;
  creator = &here;
  swapcontext(&here, &there);
  creator = nullptr;
}

Fiber::~Fiber() { munmap(stack_, stack_bytes); }

void Fiber::enter() {
  void (*const volatile body)() = entering->body_;
  if (__builtin_setjmp(entering->start_.buffer.data()) == 0) setcontext(creator);
  body();
  __builtin_trap();  // also rules out a tail call, which would give up the frame that `start_` returns to
}

}  // namespace tilec::emulator
