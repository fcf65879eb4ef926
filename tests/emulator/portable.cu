// The printer's primitives that both vendors have.

extern "C" __global__ void threads(i32* out) {
  i32* own = out + 4 * (block_index() * 128 + thread_index());
  own[0] = block_count();
  own[1] = warp_index();
  own[2] = i32(shuffle_xor(i64(thread_index()) << 32, 5) >> 32);
  own[3] = any_lane(thread_index() == 70);
}

extern "C" __global__ void fails(u32* record) { fail(record, 9); }

template <class T> DEVICE void update(T* cells) {
  const T value = T(thread_index() + 1);
  atomic_add(cells, value);
  atomic_min(cells + 1, value);
  atomic_max(cells + 2, value);
  if (thread_index() == 0) atomic_cas(cells + 3, atomic_exchange(cells + 4, T(7)), T(9));
}

#define ATOMICS(T) extern "C" __global__ void atomics_##T(T* cells) { update(cells); }
ATOMICS(u8) ATOMICS(i16) ATOMICS(i32) ATOMICS(u64) ATOMICS(i64) ATOMICS(f16) ATOMICS(bf16) ATOMICS(f32) ATOMICS(f64)

#define ROUNDS(T) \
  extern "C" __global__ void round_##T(f32* x, int count) { for (int i = 0; i < count; ++i) x[i] = T(x[i]); }
ROUNDS(f16) ROUNDS(bf16) ROUNDS(tf32)

extern "C" __global__ void arithmetic(f32* y, f32 nan) {
  bf16 pair[2];
  convert_pair(pair, 1.0f, 2.0f);
  const f32 results[] = {fast_exp2(3),      fast_log2(32),     fast_sqrt(9),         fast_rsqrt(16),
                         fast_div(3, 4),    min_f32(2, -1),    max_f32(2, -1),       f32(is_nan(max_f32(nan, 1))),
                         unfused_mul(y[0], 3.0f), f32(saturate_i32(-3e9f)), f32(saturate_i32(nan)), pair[0], pair[1]};
  for (const f32 result : results) *y++ = result;
}
