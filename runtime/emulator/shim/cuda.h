// CUDA's built-ins. Those with effects are spelled as the PTX that they stand for.

#define __CUDA_ARCH__ 900
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define __grid_constant__
#define __cluster_dims__(...) __attribute__((cluster_dims(__VA_ARGS__)))

struct emu_dim3 {
  unsigned x, y, z;
};
#define threadIdx (emu_dim3{EMU_SPECIAL("%%tid.x"), 0, 0})
#define blockIdx (emu_dim3{EMU_SPECIAL("%%ctaid.x"), 0, 0})
#define blockDim (emu_dim3{EMU_SPECIAL("%%ntid.x"), 1, 1})
#define gridDim (emu_dim3{EMU_SPECIAL("%%nctaid.x"), 1, 1})

inline void __syncthreads() { asm("bar.sync 0;"); }
inline void __syncwarp(unsigned mask = ~0u) { asm("bar.warp.sync %0;" ::"r"(mask)); }
inline void __trap() { asm("trap;"); }

inline unsigned long __cvta_generic_to_shared(const void* pointer) {
  unsigned long address;
  asm("cvta.to.shared.u64 %0, %1;" : "=l"(address) : "l"(pointer));
  return address;
}
extern "C" void* __cvta_shared_to_generic(unsigned long address);  // a hook, as every shared access calls it

#define EMU_ATOMIC(name, T, c, operation)                                  \
  inline T name(T* pointer, T value) {                                     \
    asm("atom." operation " %0, [%1], %0;" : "+" c(value) : "l"(pointer)); \
    return value;                                                          \
  }
#define EMU_ATOMICS(T, c, type, bits)                                                      \
  EMU_ATOMIC(atomicAdd, T, c, "add." type);                                                \
  EMU_ATOMIC(atomicExch, T, c, "exch." bits);                                              \
  EMU_ATOMIC(atomicMin, T, c, "min." type);                                                \
  EMU_ATOMIC(atomicMax, T, c, "max." type);                                                \
  EMU_ATOMIC(atomicAnd, T, c, "and." bits);                                                \
  EMU_ATOMIC(atomicOr, T, c, "or." bits);                                                  \
  EMU_ATOMIC(atomicXor, T, c, "xor." bits);                                                \
  inline T atomicCAS(T* pointer, T expected, T value) {                                    \
    asm("atom.cas." bits " %0, [%1], %2, %0;" : "+" c(value) : "l"(pointer), c(expected)); \
    return value;                                                                          \
  }
EMU_ATOMICS(int, "r", "s32", "b32");
EMU_ATOMICS(unsigned, "r", "u32", "b32");
EMU_ATOMICS(unsigned long long, "l", "u64", "b64");
EMU_ATOMIC(atomicMin, long long, "l", "min.s64");
EMU_ATOMIC(atomicMax, long long, "l", "max.s64");
EMU_ATOMIC(atomicAdd, float, "f", "add.f32");
EMU_ATOMIC(atomicAdd, double, "d", "add.f64");
EMU_ATOMIC(atomicExch, float, "f", "exch.b32");

#define EMU_DECLARE_UNARY(name) \
  float name##f(float);         \
  double name(double);
#define EMU_DECLARE_BINARY(name) \
  float name##f(float, float);   \
  double name(double, double);
extern "C" {
EMU_UNARY(EMU_DECLARE_UNARY);
EMU_BINARY(EMU_DECLARE_BINARY);
float fmaf(float, float, float);
double fma(double, double, double);
}
inline float rsqrtf(float x) { return 1 / sqrt(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

// The intrinsics that a function's @cuda form is likely to use.
inline float __saturatef(float x) { return x > 0 ? fminf(x, 1) : 0; }
#define __fdividef __fdiv_rn
#define __powf powf
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __sinf sinf
#define __cosf cosf
#define __fmaf_rn fmaf
#define __fsqrt_rn sqrtf
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dsub_rn(double a, double b) { return a - b; }
inline double __dmul_rn(double a, double b) { return a * b; }

inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return emu_word(a) * b >> 32; }
inline emu_word __umul64hi(emu_word a, emu_word b) { return (unsigned __int128)a * b >> 64; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __byte_perm(unsigned a, unsigned b, unsigned selector) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(selector & 0x7777));
  return a;
}
