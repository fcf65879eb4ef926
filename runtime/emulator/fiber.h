// Stacks to run GPU threads on, and switches between them that make no system call.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tilec::emulator {

/// Where a suspended computation goes on.
struct Context {
  std::array<void*, 5> buffer{};
};

void switch_context(Context& from, Context& to);

class Fiber {
 public:
  static constexpr std::size_t stack_bytes = std::size_t{512} << 10;

  /// `body` must not return. `colour` staggers the stacks over the cache's sets.
  Fiber(void (*body)(), std::size_t colour);
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Switching to a copy of this runs `body` afresh, abandoning whatever the stack held.
  const Context& start() const { return start_; }

  /// How many bytes below the stack's top an address lies; at least `stack_bytes` if it is not on the stack.
  std::size_t depth_of(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(stack_ + stack_bytes - 1) - reinterpret_cast<std::uintptr_t>(address);
  }

 private:
  static void enter();

  void (*body_)();
  char* stack_;
  Context start_;
};

}  // namespace tilec::emulator
