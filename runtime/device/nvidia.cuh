// Primitives of every NVIDIA card from sm_80 on. See types.cuh for how these files are read.

// ---- Threads

DEVICE i32 thread_index() { return threadIdx.x; }

DEVICE i32 fresh_thread_index() {  // nothing that follows from it is moved out of a loop
  i32 index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}

DEVICE i32 block_index() { return blockIdx.x; }

DEVICE i32 block_count() { return gridDim.x; }

DEVICE i32 warp_index() {  // the shuffle tells ptxas that the value is the same in all lanes
  u32 first;
  asm volatile("shfl.sync.idx.b32 %0, %1, 0, 31, -1;" : "=r"(first) : "r"(threadIdx.x));
  return first / 32;
}

DEVICE u32 shuffle_word(u32 bits, int lane_mask) {
  u32 other;
  asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=r"(other) : "r"(bits), "r"(lane_mask));
  return other;
}

// The value of one lane in each group of LANES neighbours.
template <int LANES> DEVICE i32 shuffle_from(i32 value, i32 lane) {
  i32 other;
  asm volatile("shfl.sync.idx.b32 %0, %1, %2, %3, -1;" : "=r"(other) : "r"(value), "r"(lane), "n"((32 - LANES) << 8 | 31));
  return other;
}
template <int LANES> DEVICE i64 shuffle_from(i64 value, i32 lane) {
  return i64(u64(shuffle_from<LANES>(i32(value >> 32), lane)) << 32 | u32(shuffle_from<LANES>(i32(value), lane)));
}

DEVICE bool any_lane(bool condition) {
  u32 any;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.any.pred p, p, -1; selp.u32 %0, 1, 0, p; }"
               : "=r"(any) : "r"(u32(condition)));
  return any;
}

DEVICE void sync_warp() { asm volatile("bar.warp.sync -1;" ::: "memory"); }

DEVICE void sync_block() { asm volatile("bar.sync 0;" ::: "memory"); }

template <int THREADS> DEVICE void sync_threads() { asm volatile("bar.sync 1, %0;" ::"n"(THREADS) : "memory"); }

// Makes no call: one anywhere in a kernel slows its asynchronous products.
DEVICE void fail(u32* record, i32 site) {
  *(volatile u32*)record = site;
  asm volatile("fence.sc.sys;" ::: "memory");
  asm volatile("trap;");
}

// ---- Shared memory

DEVICE u32 shared_base() {
  extern __shared__ __align__(1024) u8 shared_memory[];
  return u32(__cvta_generic_to_shared(shared_memory));
}

DEVICE void* shared_at(u32 address) { return __cvta_shared_to_generic(address); }

// Writes zeros, and reads nothing, unless `inside`.
template <int BYTES> DEVICE void copy_async(u32 to, const void* from, bool inside) {
  const u32 size = inside ? BYTES : 0;
  if constexpr (BYTES == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(size) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(BYTES), "r"(size)
                 : "memory");
}

template <bool FIRST> DEVICE u64 eviction_policy() {
  u64 policy;
  if constexpr (FIRST) asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  else asm("createpolicy.fractional.L2::evict_last.b64 %0;" : "=l"(policy));
  return policy;
}

DEVICE void prefetch_line(const void* from) { asm volatile("prefetch.global.L2 [%0];" ::"l"(from) : "memory"); }

// `from + count`, in a form that the compiler cannot rearrange into twice the instructions.
template <class T> DEVICE const T* displaced(const T* from, i64 count) {
  u64 sum;
  asm("add.s64 %0, %1, %2;" : "=l"(sum) : "l"(u64(from)), "l"(count * sizeof(T)));
  return (const T*)sum;
}

// Copies an aligned vector for the sake of its elements from `lo` to before `hi`, but nothing from outside its tensor.
template <class T> DEVICE void fetch_vector(u32 to, const T* from, i32 lo, i32 hi, const T* first, const T* last) {
  constexpr i32 WIDTH = 16 / sizeof(T);
  if (lo >= WIDTH || hi <= 0) return;
  if (from >= first && from <= last - (WIDTH - 1)) return copy_async<16>(to, from, true);
#pragma unroll 1
  for (i32 i = lo > 0 ? lo : 0; i < hi && i < WIDTH; ++i) write(shared_at(to + i * sizeof(T)), read<T>(from + i));
}

DEVICE void copy_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PENDING> DEVICE void copy_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Loads COUNT 8x8 matrices of 16-bit elements. Each lane gives the address of one row.
template <int COUNT, bool TRANSPOSED> DEVICE void load_matrices(void* registers, u32 address) {
  u32 r[COUNT];
  if constexpr (COUNT == 1 && !TRANSPOSED)
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(r[0]) : "r"(address) : "memory");
  if constexpr (COUNT == 1 && TRANSPOSED)
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];" : "=r"(r[0]) : "r"(address) : "memory");
  if constexpr (COUNT == 2 && !TRANSPOSED)
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(r[0]), "=r"(r[1]) : "r"(address) : "memory");
  if constexpr (COUNT == 2 && TRANSPOSED)
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(r[0]), "=r"(r[1]) : "r"(address) : "memory");
  if constexpr (COUNT == 4 && !TRANSPOSED)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(address) : "memory");
  if constexpr (COUNT == 4 && TRANSPOSED)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(address) : "memory");
#pragma unroll
  for (int i = 0; i < COUNT; ++i) write((u32*)registers + i, r[i]);
}

// ---- Atomics that the hardware has

template <class T> DEVICE T compare_and_swap(void* place, T expected, T value) {
  return atomicCAS((T*)place, expected, value);
}

template <class T> DEVICE T native_add(void* place, T value) { return atomicAdd((T*)place, value); }

template <class T> DEVICE T native_min(void* place, T value) { return atomicMin((T*)place, value); }

template <class T> DEVICE T native_max(void* place, T value) { return atomicMax((T*)place, value); }

template <class T> DEVICE T native_and(void* place, T value) { return atomicAnd((T*)place, value); }

template <class T> DEVICE T native_or(void* place, T value) { return atomicOr((T*)place, value); }

template <class T> DEVICE T native_xor(void* place, T value) { return atomicXor((T*)place, value); }

template <class T> DEVICE T native_exchange(void* place, T value) { return atomicExch((T*)place, value); }

template <class T> DEVICE T narrow_atomic_add(void* place, T value) {
  return atomic_update<T>(place, [=](T old) { return T(old + value); });
}
DEVICE f16 narrow_atomic_add(void* place, f16 value) {
  f16 old;
  asm volatile("atom.add.noftz.f16 %0, [%1], %2;" : "=h"(old.bits) : "l"(place), "h"(value.bits) : "memory");
  return old;
}
#if __CUDA_ARCH__ >= 900
DEVICE bf16 narrow_atomic_add(void* place, bf16 value) {
  bf16 old;
  asm volatile("atom.add.noftz.bf16 %0, [%1], %2;" : "=h"(old.bits) : "l"(place), "h"(value.bits) : "memory");
  return old;
}
#endif

// ---- Conversions

struct f16 {
  u16 bits;
  f16() = default;
  DEVICE explicit f16(f32 x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  DEVICE operator f32() const {
    f32 x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
  static DEVICE u32 pack(f32 low, f32 high) {
    u32 pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  }
};

struct bf16 {
  u16 bits;
  bf16() = default;
  DEVICE explicit bf16(f32 x) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  DEVICE operator f32() const { return bitcast<f32>(u32(bits) << 16); }
  static DEVICE u32 pack(f32 low, f32 high) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  }
};

struct tf32 {
  u32 bits;
  tf32() = default;
#if __CUDA_ARCH__ >= 900
  DEVICE explicit tf32(f32 x) { asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x)); }
#else  // the only conversion in hardware rounds ties away from zero
  DEVICE explicit tf32(f32 x) : bits(round_off<13>(x) << 13) {}
#endif
  DEVICE operator f32() const { return bitcast<f32>(bits); }
};

template <int EXPONENT> struct Float8 {
  u8 bits;
  Float8() = default;
  DEVICE explicit Float8(f32 x) : bits(u8(pack(x, 0))) {}
  DEVICE operator f32() const {
    u32 pair;
    if constexpr (EXPONENT == 4) asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(u16(bits)));
    if constexpr (EXPONENT == 5) asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(pair) : "h"(u16(bits)));
    return bitcast<f16>(u16(pair));
  }
  static DEVICE u16 pack(f32 low, f32 high) {
    u16 pair;
    if constexpr (EXPONENT == 4) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    if constexpr (EXPONENT == 5) asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
  }
};

#if __CUDA_ARCH__ >= 890
using f8e4m3 = Float8<4>;
#else
using f8e4m3 = SmallFloat<3, 7, 0x80, 0x7E, 0, 0x7F>;
#endif

#if __CUDA_ARCH__ >= 890
using f8e5m2 = Float8<5>;
#else
using f8e5m2 = SmallFloat<2, 15, 0x80, 0x7B, 0x7C, 0x7F>;
#endif

template <class T> DEVICE void convert_pair(T* to, f32 low, f32 high) { write(to, T::pack(low, high)); }

DEVICE i32 saturate_i32(f32 x) {
  i32 y;
  asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(y) : "f"(x));
  return y;
}

// ---- Arithmetic

DEVICE f32 min_f32(f32 a, f32 b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }

DEVICE f32 max_f32(f32 a, f32 b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }

DEVICE f32 unfused_mul(f32 a, f32 b) { asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
DEVICE f64 unfused_mul(f64 a, f64 b) { asm("mul.rn.f64 %0, %0, %1;" : "+d"(a) : "d"(b)); return a; }

DEVICE u32 halves_times_256(u32 x) { asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(x) : "r"(0x5C005C00)); return x; }

DEVICE f32 normal_reciprocal(f32 x) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }

// As `div.full`, but spelled out so that quotients with one divisor share its reciprocal.
DEVICE f32 fast_div(f32 a, f32 b) {
  const f32 size = fabsf(b), scale = size > 0x1p126f ? 0.25f : size < 0x1p-126f ? 0x1p24f : 1.0f;
  return a * scale * normal_reciprocal(b * scale);
}

DEVICE f32 fast_exp2(f32 x) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }

DEVICE f32 fast_log2(f32 x) { asm("lg2.approx.f32 %0, %0;" : "+f"(x)); return x; }

DEVICE f32 fast_sqrt(f32 x) { asm("sqrt.approx.f32 %0, %0;" : "+f"(x)); return x; }

DEVICE f32 fast_rsqrt(f32 x) { asm("rsqrt.approx.f32 %0, %0;" : "+f"(x)); return x; }

// ---- Two f16 or bf16 in a word

template <class T> DEVICE u32 fma_halves(u32 a, u32 b, u32 c) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}
template <> DEVICE u32 fma_halves<bf16>(u32 a, u32 b, u32 c) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

template <class T> DEVICE int fraction_bits() { return 10; }
template <> DEVICE int fraction_bits<bf16>() { return 7; }

// 2^exponent in both halves.
template <class T> DEVICE u32 power_halves(int exponent) {
  return 0x10001u * (((0x4000 >> fraction_bits<T>()) - 1 + exponent) << fraction_bits<T>());
}

template <class T> DEVICE u32 add_halves(u32 a, u32 b) { return fma_halves<T>(a, power_halves<T>(0), b); }

template <class T> DEVICE u32 sub_halves(u32 a, u32 b) { return fma_halves<T>(b, power_halves<T>(0) | 0x80008000, a); }

template <class T> DEVICE u32 mul_halves(u32 a, u32 b) { return fma_halves<T>(a, b, 0x80008000); }

template <class T> DEVICE u32 rounded_halves(f32 low, f32 high) { return T::pack(low, high); }

template <class T> DEVICE u32 twice(T half) { return half.bits * 0x10001u; }

// A byte's two nibbles, each XORed into the low bits of one half. The compiler would take two instructions for the lop3.
DEVICE u32 spread_nibbles(u8 byte, u32 into) {
  asm("lop3.b32 %0, %1, 0x000F000F, %0, 0x6A;" : "+r"(into) : "r"(byte * 0x1001u));
  return into;
}

// Each nibble plus 2^fraction_bits, and a signed one plus 8 more.
template <class T> DEVICE u32 u4_halves(u8 byte) { return spread_nibbles(byte, power_halves<T>(fraction_bits<T>())); }

template <class T> DEVICE u32 i4_halves(u8 byte) {
  return spread_nibbles(byte, power_halves<T>(fraction_bits<T>()) | 0x00080008);
}

// The bits land at the foot of the exponent, where the subnormals of both types agree.
template <class T> DEVICE u32 e2m1_halves(u8 byte) {
  const u32 nibbles = byte * 0x1001u, sizes = (nibbles & 0x00070007) << (fraction_bits<T>() - 1);
  return mul_halves<T>(sizes | (nibbles << 12 & 0x80008000), power_halves<T>((0x4000 >> fraction_bits<T>()) - 2));
}

// ---- 16 bytes of global memory, which the caches should give up first or last

template <bool FIRST> DEVICE void load_evicting(void* to, const void* from) {
  u32 w[4];
  if constexpr (FIRST) {
    asm volatile("ld.global.cs.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "l"(from) : "memory");
  } else {
    asm volatile("ld.global.L1::evict_last.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "l"(from) : "memory");
  }
  for (int i = 0; i < 4; ++i) write((u32*)to + i, w[i]);
}

template <bool FIRST> DEVICE void store_evicting(void* to, const void* from) {
  const u32 a = word(from), b = word((const u32*)from + 1), c = word((const u32*)from + 2), d = word((const u32*)from + 3);
  if constexpr (FIRST) {
    asm volatile("st.global.cs.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
  } else {
    asm volatile("st.global.L1::evict_last.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
  }
}

// NVIDIA's compiler cuts a plain copy of 16 bytes into words, and does not always put them together again.
DEVICE void store_vector(void* to, const void* from) {
  const u32 a = word(from), b = word((const u32*)from + 1), c = word((const u32*)from + 2), d = word((const u32*)from + 3);
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
}

// A store to global memory that is predicated, not branched round.
template <class T> DEVICE void write_if(bool inside, void* to, T value) {
  const u32 p = inside;
  if constexpr (sizeof(T) == 8) asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.b64 [%1], %2; }" ::"r"(p), "l"(to), "l"(u64(bits_of(value))) : "memory");
  if constexpr (sizeof(T) == 4) asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.b32 [%1], %2; }" ::"r"(p), "l"(to), "r"(u32(bits_of(value))) : "memory");
  if constexpr (sizeof(T) == 2) asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.b16 [%1], %2; }" ::"r"(p), "l"(to), "h"(u16(bits_of(value))) : "memory");
  if constexpr (sizeof(T) == 1) asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.b8 [%1], %2; }" ::"r"(p), "l"(to), "h"(u16(bits_of(value))) : "memory");
}
