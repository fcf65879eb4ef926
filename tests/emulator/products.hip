// D = A B', where A and B have SIZE rows, of 8 bytes for each of the 64 / SIZE lanes that share one.

template <int SIZE, class Sum, class Multiply> DEVICE void product(const u64* a, const u64* b, Sum* out, Multiply multiply) {
  typedef Sum Sums __attribute__((vector_size(SIZE * SIZE / 16)));
  const int lane = thread_index(), run = lane / SIZE, own = lane % SIZE * (64 / SIZE) + run;
  const Sums d = multiply(a[own], b[own], Sums{} + 1);
  for (int i = 0; i < SIZE * SIZE / 64; ++i) out[(i / 4 * 8 + run * 4 + i % 4) * SIZE + lane % SIZE] = d[i];
}

#define MFMA(name, size, Sum, builtin)                                                                        \
  extern "C" __global__ void mfma_##size##_##name(const u64* a, const u64* b, Sum* out) {                     \
    product<size>(a, b, out, [](u64 x, u64 y, auto d) { return __builtin_amdgcn_mfma_##builtin(x, y, d, 0, 0, 0); }); \
  }
MFMA(f16, 16, f32, f32_16x16x16f16)
MFMA(f16, 32, f32, f32_32x32x8f16)
MFMA(bf16, 16, f32, f32_16x16x16bf16_1k)
MFMA(bf16, 32, f32, f32_32x32x8bf16_1k)
MFMA(i8, 16, i32, i32_16x16x32_i8)
MFMA(i8, 32, i32, i32_32x32x16_i8)

extern "C" __global__ void exchange(i32* out, int fenced) {
  write(shared_at(4 * thread_index()), thread_index());
  if (fenced) sync_block();
  else __builtin_amdgcn_s_barrier();
  out[thread_index()] = read<i32>(shared_at(4 * (127 - thread_index())));
}
