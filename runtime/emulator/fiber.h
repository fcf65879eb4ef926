// Stacks to run GPU threads on, and switches between them that make no system call.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilec::emulator {

/// Where a suspended computation goes on: the top of its stack, which holds its registers.
struct Context {
  void* stack_pointer = nullptr;
};

void switch_context(Context& from, Context& to) asm("tilec_switch_context");

class Fiber {
 public:
  static constexpr std::size_t stack_bytes = std::size_t{512} << 10;

  /// `colour` staggers the stacks over the cache's sets.
  explicit Fiber(std::size_t colour);
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Abandons whatever the stack holds. Switching to the result runs `body`, which must not return.
  Context start(void (*body)()) const;

  std::uintptr_t last_byte() const { return reinterpret_cast<std::uintptr_t>(top_ - 1); }
  /// How many bytes below the stack's top an address lies; at least `stack_bytes` if it is not on the stack.
  std::size_t depth_of(const void* address) const { return last_byte() - reinterpret_cast<std::uintptr_t>(address); }

 private:
  char* mapping_;
  char* top_;
};

}  // namespace tilec::emulator
