// Stands before every emulated source. It includes nothing, so that kernels compile quickly.

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __align__(n) __attribute__((aligned(n)))
#define alignas(n) __align__(n)  // GCC 12 takes only one syntax of attribute on a struct
#define __forceinline__ inline
#define always_inline unused  // a report cites the kernel's call, so calls must remain

#define EMU_UNSEEN __attribute__((no_sanitize("thread", "undefined")))
#define EMU_FRAME ((void**)__builtin_frame_address(0))

typedef unsigned long long emu_word;

// Mirrors `Hooks` in emulator.cpp.
struct emu_hook_table {
  void (*enter)(void** frame);
  void (*access)(const void* address, emu_word bytes, emu_word alignment, bool write, void** frame);
  void (*execute)(int statement, const emu_word* operands, void** frame);
  void* (*shared)(int declaration, emu_word bytes);
  void (*fail)(const char* message, void** frame);
};
extern "C" {
__attribute__((visibility("default"))) emu_hook_table emu_hooks;
}

// Mirrors `KernelRecord` in machine.h.
struct emu_record {
  void (*run)(void** arguments);
  int cluster_dims[3], launch_bounds[3], work_group_size[2];
};

// What the rewriter's output calls.
EMU_UNSEEN static void emu_execute(int statement, const emu_word* operands) {
  emu_hooks.execute(statement, operands, EMU_FRAME);
}
EMU_UNSEEN static void* emu_shared(int declaration, emu_word bytes) { return emu_hooks.shared(declaration, bytes); }
template <class T>
struct emu_argument {
  T value;
  EMU_UNSEEN explicit emu_argument(void* from) { __builtin_memcpy(&value, from, sizeof(T)); }
};
template <int... I>
struct emu_caller {
  template <class... T>
  EMU_UNSEEN static void call(void (*kernel)(T...), void** arguments) {
    emu_hooks.enter(EMU_FRAME);
    kernel(emu_argument<T>(arguments[I]).value...);
  }
};
template <class... T>
static void emu_call(void (*kernel)(T...), void** arguments) {
  emu_caller<__integer_pack(int(sizeof...(T)))...>::call(kernel, arguments);
}

// What the compiler's instrumentation calls.
#define EMU_ACCESS(name, bytes, write) \
  EMU_UNSEEN void name(void* address) { emu_hooks.access(address, bytes, bytes, write, EMU_FRAME); }
#define EMU_ACCESSES(bytes)                     \
  EMU_ACCESS(__tsan_read##bytes, bytes, false); \
  EMU_ACCESS(__tsan_write##bytes, bytes, true)
extern "C" {
EMU_ACCESSES(1);
EMU_ACCESSES(2);
EMU_ACCESSES(4);
EMU_ACCESSES(8);
EMU_ACCESSES(16);
EMU_UNSEEN void __tsan_read_range(void* address, long bytes) { emu_hooks.access(address, bytes, 1, false, EMU_FRAME); }
EMU_UNSEEN void __tsan_write_range(void* address, long bytes) { emu_hooks.access(address, bytes, 1, true, EMU_FRAME); }
EMU_UNSEEN void __tsan_init() {}
EMU_UNSEEN void __ubsan_handle_out_of_bounds(void*, void*) { emu_hooks.fail("array index out of range", EMU_FRAME); }
EMU_UNSEEN void __ubsan_handle_divrem_overflow(void*, void*, void*) { emu_hooks.fail("division by zero", EMU_FRAME); }
int printf(const char* format, ...);
}

EMU_UNSEEN static inline void* emu_memcpy(void* to, const void* from, emu_word bytes) {
  emu_hooks.access(from, bytes, 1, false, EMU_FRAME);
  emu_hooks.access(to, bytes, 1, true, EMU_FRAME);
  return __builtin_memcpy(to, from, bytes);
}
#define __builtin_memcpy emu_memcpy
#define memcpy emu_memcpy
#define __builtin_trap() ({ asm("trap;"); })

#define EMU_SPECIAL(name)                       \
  ({                                            \
    unsigned emu_value;                         \
    asm("mov.u32 %0, " name : "=r"(emu_value)); \
    emu_value;                                  \
  })

// The functions of the C library that both vendors offer, by their number of arguments.
// clang-format off
#define EMU_UNARY(X)                                                                                            \
  X(exp) X(exp2) X(expm1) X(log) X(log2) X(log1p) X(sqrt) X(sin) X(cos) X(tanh) X(erf) X(fabs) X(floor) X(ceil) \
  X(trunc) X(rint) X(round) X(log10) X(cbrt) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(asinh) X(acosh)   \
  X(atanh) X(erfc) X(lgamma) X(tgamma)
#define EMU_BINARY(X) X(pow) X(fmod) X(fmin) X(fmax) X(copysign)
// clang-format on
