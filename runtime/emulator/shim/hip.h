// Clang's built-ins for AMD GPUs. Those with effects are spelled as instructions that the emulator knows.

#define __builtin_amdgcn_workitem_id_x() EMU_SPECIAL("%%tid.x")
#define __builtin_amdgcn_workgroup_id_x() EMU_SPECIAL("%%ctaid.x")
#define __builtin_amdgcn_workgroup_size_x() EMU_SPECIAL("%%ntid.x")
#define __builtin_amdgcn_grid_size_x() (EMU_SPECIAL("%%nctaid.x") * EMU_SPECIAL("%%ntid.x"))
#define __builtin_amdgcn_wavefrontsize() EMU_LANES

inline void __builtin_amdgcn_s_barrier() { asm("s_barrier;"); }
inline void __builtin_amdgcn_wave_barrier() { asm("bar.warp.sync -1;"); }
inline void __builtin_amdgcn_sched_barrier(int) {}
inline void __builtin_amdgcn_fence(int order, const char*) {
  if (order != __ATOMIC_ACQUIRE) asm("fence.acq_rel.cta;");
}

inline int __builtin_amdgcn_ds_bpermute(int byte, int value) {
  asm("ds_bpermute %0, %1, %0;" : "+r"(value) : "r"(byte));
  return value;
}
inline int emu_lane() { return EMU_SPECIAL("%%tid.x") % EMU_LANES; }
// Of the patterns, only quad_perm, row_ror and row_half_mirror, with every row and bank enabled.
inline int __builtin_amdgcn_update_dpp(int, int value, int pattern, int rows, int banks, bool) {
  const int lane = emu_lane();
  int from = -1;
  if (pattern < 0x100) from = (lane & ~3) | (pattern >> 2 * (lane & 3) & 3);
  if (pattern > 0x120 && pattern < 0x130) from = (lane & ~15) | ((lane - pattern) & 15);
  if (pattern == 0x141) from = (lane & ~7) | (7 - (lane & 7));
  if (from < 0 || rows != 15 || banks != 15) asm("trap;");
  return __builtin_amdgcn_ds_bpermute(4 * from, value);
}
// Only the mode with masks for and, or and xor, within 32 lanes.
inline int __builtin_amdgcn_ds_swizzle(int value, int masks) {
  if (masks >> 15 != 0) asm("trap;");
  const int lane = emu_lane();
  return __builtin_amdgcn_ds_bpermute(4 * ((lane & 32) | ((lane & masks | masks >> 5) ^ masks >> 10) & 31), value);
}
inline int __builtin_amdgcn_readlane(int value, int lane) { return __builtin_amdgcn_ds_bpermute(4 * lane, value); }
inline int __builtin_amdgcn_readfirstlane(int value) { return __builtin_amdgcn_readlane(value, 0); }
inline unsigned long __builtin_amdgcn_ballot_w64(bool condition) {
  unsigned long lanes;
  asm("vote.sync.ballot.b64 %0, %1, -1;" : "=l"(lanes) : "r"(condition));
  return lanes;
}

// See wave_matrix.cpp.
#define EMU_PRODUCT(instruction, size, run) \
  asm(instruction " %0, %1, %2, " #size ", " #run ";" ::"l"(&sum), "l"(&a), "l"(&b))
#define EMU_MATRIX(name, instruction, size, run, bytes)                                              \
  template <class Input, class Sum, class... Modifiers>                                              \
  Sum __builtin_amdgcn_##name(Input a, Input b, Sum sum, Modifiers...) {                             \
    static_assert(sizeof(Input) == bytes && sizeof(Sum) == sizeof sum[0] * size * size / EMU_LANES); \
    EMU_PRODUCT(instruction, size, run);                                                             \
    return sum;                                                                                      \
  }
#define EMU_FP8(prefix, suffix, instruction, fp8, bf8)                        \
  EMU_MATRIX(prefix##_fp8_fp8##suffix, instruction "." fp8 "." fp8, 16, 8, 8) \
  EMU_MATRIX(prefix##_fp8_bf8##suffix, instruction "." fp8 "." bf8, 16, 8, 8) \
  EMU_MATRIX(prefix##_bf8_fp8##suffix, instruction "." bf8 "." fp8, 16, 8, 8) \
  EMU_MATRIX(prefix##_bf8_bf8##suffix, instruction "." bf8 "." bf8, 16, 8, 8)
#define EMU_IU8(name, instruction, run)                                                        \
  template <class Input, class Sum>                                                            \
  Sum __builtin_amdgcn_##name(bool a_signed, Input a, bool b_signed, Input b, Sum sum, bool) { \
    static_assert(sizeof(Input) == run && sizeof(Sum) == 32);                                  \
    if (a_signed && b_signed) EMU_PRODUCT(instruction ".i8.i8", 16, run);                      \
    if (a_signed && !b_signed) EMU_PRODUCT(instruction ".i8.u8", 16, run);                     \
    if (!a_signed && b_signed) EMU_PRODUCT(instruction ".u8.i8", 16, run);                     \
    if (!a_signed && !b_signed) EMU_PRODUCT(instruction ".u8.u8", 16, run);                    \
    return sum;                                                                                \
  }
#if EMU_LANES == 64
EMU_MATRIX(mfma_f32_16x16x16f16, "v_mfma.f32.f16.f16", 16, 4, 8);
EMU_MATRIX(mfma_f32_32x32x8f16, "v_mfma.f32.f16.f16", 32, 4, 8);
EMU_MATRIX(mfma_f32_16x16x16bf16_1k, "v_mfma.f32.bf16.bf16", 16, 4, 8);
EMU_MATRIX(mfma_f32_32x32x8bf16_1k, "v_mfma.f32.bf16.bf16", 32, 4, 8);
EMU_MATRIX(mfma_f32_16x16x8_xf32, "v_mfma.f32.tf32.tf32", 16, 2, 8);
EMU_MATRIX(mfma_f32_16x16x4f32, "v_mfma.f32.f32.f32", 16, 1, 4);
EMU_MATRIX(mfma_f64_16x16x4f64, "v_mfma.f64.f64.f64", 16, 1, 8);
EMU_MATRIX(mfma_i32_16x16x16i8, "v_mfma.i32.i8.i8", 16, 4, 4);
EMU_MATRIX(mfma_i32_16x16x32_i8, "v_mfma.i32.i8.i8", 16, 8, 8);
EMU_MATRIX(mfma_i32_32x32x16_i8, "v_mfma.i32.i8.i8", 32, 8, 8);
EMU_FP8(mfma_f32_16x16x32, , "v_mfma.f32", "f8e4m3fnuz", "f8e5m2fnuz");
#else
EMU_MATRIX(wmma_f32_16x16x16_f16_w32, "v_wmma11.f32.f16.f16", 16, 16, 32);
EMU_MATRIX(wmma_f32_16x16x16_bf16_w32, "v_wmma11.f32.bf16.bf16", 16, 16, 32);
EMU_IU8(wmma_i32_16x16x16_iu8_w32, "v_wmma11.i32", 16);
EMU_MATRIX(wmma_f32_16x16x16_f16_w32_gfx12, "v_wmma12.f32.f16.f16", 16, 8, 16);
EMU_MATRIX(wmma_f32_16x16x16_bf16_w32_gfx12, "v_wmma12.f32.bf16.bf16", 16, 8, 16);
EMU_IU8(wmma_i32_16x16x16_iu8_w32_gfx12, "v_wmma12.i32", 8);
EMU_FP8(wmma_f32_16x16x16, _w32_gfx12, "v_wmma12.f32", "f8e4m3", "f8e5m2");
#endif

// No other thread runs between the two halves of an atomic operation.
template <class T, class Update>
EMU_UNSEEN T emu_atomic(T* pointer, Update update) {
  asm("atomic_access [%0], %1;" ::"l"(pointer), "n"(sizeof(T)));
  const T old = *pointer;
  *pointer = update(old);
  return old;
}
#define EMU_ATOMIC(name, result)                               \
  template <class T, class U>                                  \
  T name(T* pointer, U operand, int, int = 0) {                \
    const T value = operand;                                   \
    return emu_atomic(pointer, [=](T old) { return result; }); \
  }
EMU_ATOMIC(__hip_atomic_fetch_add, old + value);
EMU_ATOMIC(__hip_atomic_fetch_min, value < old ? value : old);
EMU_ATOMIC(__hip_atomic_fetch_max, value > old ? value : old);
EMU_ATOMIC(__hip_atomic_fetch_and, old& value);
EMU_ATOMIC(__hip_atomic_fetch_or, old | value);
EMU_ATOMIC(__hip_atomic_fetch_xor, old ^ value);
EMU_ATOMIC(__hip_atomic_exchange, value);
EMU_ATOMIC(__hip_atomic_store, value);
template <class T, class U>
bool __hip_atomic_compare_exchange_strong(T* pointer, T* expected, U value, int, int, int = 0) {
  const T wanted = *expected;
  *expected = emu_atomic(pointer, [=](T old) { return old == wanted ? T(value) : old; });
  return *expected == wanted;
}
#define __HIP_MEMORY_SCOPE_WORKGROUP 3
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __HIP_MEMORY_SCOPE_SYSTEM 5

#define __builtin_amdgcn_exp2f __builtin_exp2f
#define __builtin_amdgcn_logf __builtin_log2f
#define __builtin_amdgcn_sqrtf __builtin_sqrtf
inline float __builtin_amdgcn_rcpf(float x) { return 1 / x; }
inline float __builtin_amdgcn_rsqf(float x) { return 1 / __builtin_sqrt(x); }

#define EMU_OCML_UNARY(name)                                            \
  float __ocml_##name##_f32(float x) { return __builtin_##name##f(x); } \
  double __ocml_##name##_f64(double x) { return __builtin_##name(x); }
#define EMU_OCML_BINARY(name)                                                       \
  float __ocml_##name##_f32(float x, float y) { return __builtin_##name##f(x, y); } \
  double __ocml_##name##_f64(double x, double y) { return __builtin_##name(x, y); }
extern "C" {
EMU_UNARY(EMU_OCML_UNARY);
EMU_BINARY(EMU_OCML_BINARY);
float __ocml_fma_f32(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
double __ocml_fma_f64(double x, double y, double z) { return __builtin_fma(x, y, z); }
float __ocml_rsqrt_f32(float x) { return 1 / __builtin_sqrt(x); }
double __ocml_rsqrt_f64(double x) { return 1 / __builtin_sqrt(x); }
}
