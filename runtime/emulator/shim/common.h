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

typedef unsigned long long emu_word;

// These are in hooks.cpp, as is all that the compiler's instrumentation calls.
extern "C" {
void emu_enter(void* frame);
void emu_execute(int statement, ...);  // five zeros use up the registers, so that the operands are on the stack
void* emu_shared(int declaration, emu_word bytes);
void* emu_memcpy(void* to, const void* from, emu_word bytes);
int printf(const char* format, ...);
}

// Mirrors `KernelRecord` in machine.h.
struct emu_record {
  void (*run)(void** arguments);
  int cluster_dims[3], launch_bounds[3], work_group_size[2];
};

template <class T>
struct __attribute__((packed)) emu_argument {
  T value;
};
template <int... I>
struct emu_indices;
template <class... T>
emu_indices<__integer_pack(int(sizeof...(T)))...>* emu_indices_of(void (*)(T...));

template <auto kernel, class = decltype(kernel), class = decltype(emu_indices_of(kernel))>
struct emu_launcher;
template <auto kernel, class... T, int... I>
struct emu_launcher<kernel, void (*)(T...), emu_indices<I...>*> {
  EMU_UNSEEN static void run(void** arguments) {
    emu_enter(__builtin_frame_address(0));
    kernel(((emu_argument<T>*)arguments[I])->value...);
  }
};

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
