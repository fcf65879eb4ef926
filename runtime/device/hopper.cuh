// Primitives of NVIDIA cards from sm_90 on. See types.cuh for how these files are read.

// ---- Threads

DEVICE bool elect_one() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

template <int COUNT> DEVICE void lower_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT)); }

template <int COUNT> DEVICE void raise_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT)); }

// A kernel may start before the one ahead of it in the stream has ended, so it touches no tensor before this.
DEVICE void follow_earlier_launch() { asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory"); }

// ---- mbarrier

DEVICE void mbar_init(u32 bar, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(bar), "r"(arrivals) : "memory");
}

DEVICE void mbar_init_fence() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

DEVICE void mbar_arrive(u32 bar) { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(bar) : "memory"); }

DEVICE void mbar_arrive_expect(u32 bar, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(bar), "r"(bytes) : "memory");
}

DEVICE void mbar_wait(u32 bar, u32 parity) {
  u32 done;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(bar), "r"(parity) : "memory");
  } while (!done);
}

// Counts as one arrival, once this thread's asynchronous copies have landed.
DEVICE void copy_async_arrive(u32 bar) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(bar) : "memory");
}

// ---- TMA

struct alignas(64) TensorMap { u64 opaque[16]; };

DEVICE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

// On sm_120, a copy that might go to another block is a call. Before CUDA 12.8 no other kind could be spelled.
#if __CUDA_ARCH__ >= 1000
#define OWN_SHARED "shared::cta"
#else
#define OWN_SHARED "shared::cluster"
#endif

DEVICE void tma_load_1d(u32 to, const TensorMap& map, u32 bar, int c0) {
  asm volatile("cp.async.bulk.tensor.1d." OWN_SHARED ".global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%3}], [%2];"
               ::"r"(to), "l"(&map), "r"(bar), "r"(c0) : "memory");
}

DEVICE void tma_load_2d(u32 to, const TensorMap& map, u32 bar, int c0, int c1) {
  asm volatile("cp.async.bulk.tensor.2d." OWN_SHARED ".global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%3, %4}], [%2];"
               ::"r"(to), "l"(&map), "r"(bar), "r"(c0), "r"(c1) : "memory");
}

DEVICE void hinted_tma_load_2d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, u64 policy) {
  asm volatile("cp.async.bulk.tensor.2d." OWN_SHARED ".global.mbarrier::complete_tx::bytes"
               ".L2::cache_hint [%0], [%1, {%3, %4}], [%2], %5;"
               ::"r"(to), "l"(&map), "r"(bar), "r"(c0), "r"(c1), "l"(policy) : "memory");
}

DEVICE void tma_load_3d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, int c2) {
  asm volatile("cp.async.bulk.tensor.3d." OWN_SHARED ".global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%3, %4, %5}], [%2];"
               ::"r"(to), "l"(&map), "r"(bar), "r"(c0), "r"(c1), "r"(c2) : "memory");
}

DEVICE void hinted_tma_load_3d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, int c2, u64 policy) {
  asm volatile("cp.async.bulk.tensor.3d." OWN_SHARED ".global.mbarrier::complete_tx::bytes"
               ".L2::cache_hint [%0], [%1, {%3, %4, %5}], [%2], %6;"
               ::"r"(to), "l"(&map), "r"(bar), "r"(c0), "r"(c1), "r"(c2), "l"(policy) : "memory");
}

DEVICE void tma_load_4d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, int c2, int c3) {
  asm volatile("cp.async.bulk.tensor.4d." OWN_SHARED ".global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%3, %4, %5, %6}], [%2];"
               ::"r"(to), "l"(&map), "r"(bar), "r"(c0), "r"(c1), "r"(c2), "r"(c3) : "memory");
}

DEVICE void hinted_tma_load_4d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, int c2, int c3, u64 policy) {
  asm volatile("cp.async.bulk.tensor.4d." OWN_SHARED ".global.mbarrier::complete_tx::bytes"
               ".L2::cache_hint [%0], [%1, {%3, %4, %5, %6}], [%2], %7;"
               ::"r"(to), "l"(&map), "r"(bar), "r"(c0), "r"(c1), "r"(c2), "r"(c3), "l"(policy) : "memory");
}

DEVICE void tma_load_5d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, int c2, int c3, int c4) {
  asm volatile("cp.async.bulk.tensor.5d." OWN_SHARED ".global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];"
               ::"r"(to), "l"(&map), "r"(bar), "r"(c0), "r"(c1), "r"(c2), "r"(c3), "r"(c4) : "memory");
}

DEVICE void hinted_tma_load_5d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, int c2, int c3, int c4, u64 policy) {
  asm volatile("cp.async.bulk.tensor.5d." OWN_SHARED ".global.mbarrier::complete_tx::bytes"
               ".L2::cache_hint [%0], [%1, {%3, %4, %5, %6, %7}], [%2], %8;"
               ::"r"(to), "l"(&map), "r"(bar), "r"(c0), "r"(c1), "r"(c2), "r"(c3), "r"(c4), "l"(policy) : "memory");
}

DEVICE void tma_prefetch_1d(const TensorMap& map, int c0) {
  asm volatile("cp.async.bulk.prefetch.tensor.1d.L2.global [%0, {%1}];"
               ::"l"(&map), "r"(c0) : "memory");
}

DEVICE void tma_prefetch_2d(const TensorMap& map, int c0, int c1) {
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];"
               ::"l"(&map), "r"(c0), "r"(c1) : "memory");
}

DEVICE void tma_prefetch_3d(const TensorMap& map, int c0, int c1, int c2) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];"
               ::"l"(&map), "r"(c0), "r"(c1), "r"(c2) : "memory");
}

DEVICE void tma_prefetch_4d(const TensorMap& map, int c0, int c1, int c2, int c3) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];"
               ::"l"(&map), "r"(c0), "r"(c1), "r"(c2), "r"(c3) : "memory");
}

DEVICE void tma_prefetch_5d(const TensorMap& map, int c0, int c1, int c2, int c3, int c4) {
  asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %2, %3, %4, %5}];"
               ::"l"(&map), "r"(c0), "r"(c1), "r"(c2), "r"(c3), "r"(c4) : "memory");
}

DEVICE void tma_store_1d(const TensorMap& map, u32 from, int c0) {
  asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {%2}], [%1];"
               ::"l"(&map), "r"(from), "r"(c0) : "memory");
}

DEVICE void tma_store_2d(const TensorMap& map, u32 from, int c0, int c1) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%2, %3}], [%1];"
               ::"l"(&map), "r"(from), "r"(c0), "r"(c1) : "memory");
}

DEVICE void tma_store_3d(const TensorMap& map, u32 from, int c0, int c1, int c2) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];"
               ::"l"(&map), "r"(from), "r"(c0), "r"(c1), "r"(c2) : "memory");
}

DEVICE void tma_store_4d(const TensorMap& map, u32 from, int c0, int c1, int c2, int c3) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5}], [%1];"
               ::"l"(&map), "r"(from), "r"(c0), "r"(c1), "r"(c2), "r"(c3) : "memory");
}

DEVICE void tma_store_5d(const TensorMap& map, u32 from, int c0, int c1, int c2, int c3, int c4) {
  asm volatile("cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5, %6}], [%1];"
               ::"l"(&map), "r"(from), "r"(c0), "r"(c1), "r"(c2), "r"(c3), "r"(c4) : "memory");
}

DEVICE void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

template <int PENDING> DEVICE void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Stores COUNT 8x8 matrices of 16-bit elements. Each lane gives the address of one row.
template <int COUNT, bool TRANSPOSED> DEVICE void store_matrices(u32 address, const void* registers) {
  u32 r[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; ++i) r[i] = word((const u32*)registers + i);
  if constexpr (COUNT == 1 && !TRANSPOSED)
    asm volatile("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" ::"r"(address), "r"(r[0]) : "memory");
  if constexpr (COUNT == 1 && TRANSPOSED)
    asm volatile("stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%0], {%1};" ::"r"(address), "r"(r[0]) : "memory");
  if constexpr (COUNT == 2 && !TRANSPOSED)
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};"
                 ::"r"(address), "r"(r[0]), "r"(r[1]) : "memory");
  if constexpr (COUNT == 2 && TRANSPOSED)
    asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};"
                 ::"r"(address), "r"(r[0]), "r"(r[1]) : "memory");
  if constexpr (COUNT == 4 && !TRANSPOSED)
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 ::"r"(address), "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]) : "memory");
  if constexpr (COUNT == 4 && TRANSPOSED)
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                 ::"r"(address), "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]) : "memory");
}

// ---- wgmma

template <int SWIZZLE_BYTES, int LEADING_BYTES, int STRIDE_BYTES> DEVICE u64 matrix_descriptor(u32 address) {
  constexpr u64 mode = SWIZZLE_BYTES == 128 ? 1 : SWIZZLE_BYTES == 64 ? 2 : SWIZZLE_BYTES == 32 ? 3 : 0;
  return mode << 62 | u64(STRIDE_BYTES >> 4) << 32 | (LEADING_BYTES >> 4 << 16 | (address & 0x3FFFF) >> 4);
}

// Adds to the low word alone, so that the high word stays a constant.
DEVICE u64 advance(u64 descriptor, u32 bytes) { return descriptor >> 32 << 32 | (u32(descriptor) + (bytes >> 4)); }

DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING> DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Emits nothing; keeps the C++ compiler from moving uses of COUNT registers across the wait beside it.
template <int COUNT> DEVICE void pin(f32* registers) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) asm volatile("" : "+f"(registers[i]));
}
template <int COUNT> DEVICE void pin(i32* registers) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) asm volatile("" : "+r"(registers[i]));
}
template <int COUNT> DEVICE void pin(void* registers) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) {
    u32 bits = word((u32*)registers + i);
    asm volatile("" : "+r"(bits));
    write((u32*)registers + i, bits);
  }
}

// For COUNT registers that nothing reads before it is written. Until CUDA 12.9, ptxas runs all products one at a time
// unless it can see that theirs are set.
template <int COUNT> DEVICE void leave_unset(void* registers) {
  if constexpr (__CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 9) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) write((u32*)registers + i, 0u);
  }
}

// ---- Clusters

DEVICE void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// Orders no memory, and so need not wait for the block's stores.
DEVICE void meet_cluster() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }

// The manual orders memory across blocks only at `.cluster` scope, which is far slower. This relies on the slot having
// only been read, by instructions that have finished.
DEVICE void mbar_arrive_remote(u32 bar, i32 rank) {
  asm volatile("{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a]; }"
               ::"r"(bar), "r"(rank) : "memory");
}

DEVICE void tma_load_for_pair_2d(u32 to, const TensorMap& map, u32 bar, int c0, int c1) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               " [%0], [%1, {%4, %5}], [%2], %3;"
               ::"r"(to), "l"(&map), "r"(bar), "h"(u16(3)), "r"(c0), "r"(c1) : "memory");
}

DEVICE void hinted_tma_load_for_pair_2d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, u64 policy) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               ".L2::cache_hint [%0], [%1, {%4, %5}], [%2], %3, %6;"
               ::"r"(to), "l"(&map), "r"(bar), "h"(u16(3)), "r"(c0), "r"(c1), "l"(policy) : "memory");
}

DEVICE void tma_load_for_pair_3d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, int c2) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               " [%0], [%1, {%4, %5, %6}], [%2], %3;"
               ::"r"(to), "l"(&map), "r"(bar), "h"(u16(3)), "r"(c0), "r"(c1), "r"(c2) : "memory");
}

DEVICE void hinted_tma_load_for_pair_3d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, int c2, u64 policy) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               ".L2::cache_hint [%0], [%1, {%4, %5, %6}], [%2], %3, %7;"
               ::"r"(to), "l"(&map), "r"(bar), "h"(u16(3)), "r"(c0), "r"(c1), "r"(c2), "l"(policy) : "memory");
}

DEVICE void tma_load_for_pair_4d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, int c2, int c3) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               " [%0], [%1, {%4, %5, %6, %7}], [%2], %3;"
               ::"r"(to), "l"(&map), "r"(bar), "h"(u16(3)), "r"(c0), "r"(c1), "r"(c2), "r"(c3) : "memory");
}

DEVICE void hinted_tma_load_for_pair_4d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, int c2, int c3, u64 policy) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               ".L2::cache_hint [%0], [%1, {%4, %5, %6, %7}], [%2], %3, %8;"
               ::"r"(to), "l"(&map), "r"(bar), "h"(u16(3)), "r"(c0), "r"(c1), "r"(c2), "r"(c3), "l"(policy) : "memory");
}

DEVICE void tma_load_for_pair_5d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, int c2, int c3, int c4) {
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               " [%0], [%1, {%4, %5, %6, %7, %8}], [%2], %3;"
               ::"r"(to), "l"(&map), "r"(bar), "h"(u16(3)), "r"(c0), "r"(c1), "r"(c2), "r"(c3), "r"(c4) : "memory");
}

DEVICE void hinted_tma_load_for_pair_5d(u32 to, const TensorMap& map, u32 bar, int c0, int c1, int c2, int c3, int c4, u64 policy) {
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               ".L2::cache_hint [%0], [%1, {%4, %5, %6, %7, %8}], [%2], %3, %9;"
               ::"r"(to), "l"(&map), "r"(bar), "h"(u16(3)), "r"(c0), "r"(c1), "r"(c2), "r"(c3), "r"(c4), "l"(policy) : "memory");
}

// Stores to the same shared address in another block of the cluster.
template <class T> DEVICE void write_remote(u32 address, i32 rank, T value) {
  u32 remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address), "r"(rank));
  if constexpr (sizeof(T) == 8) asm volatile("st.shared::cluster.b64 [%0], %1;" ::"r"(remote), "l"(u64(bits_of(value))) : "memory");
  if constexpr (sizeof(T) == 4) asm volatile("st.shared::cluster.b32 [%0], %1;" ::"r"(remote), "r"(u32(bits_of(value))) : "memory");
  if constexpr (sizeof(T) == 2) asm volatile("st.shared::cluster.b16 [%0], %1;" ::"r"(remote), "h"(u16(bits_of(value))) : "memory");
  if constexpr (sizeof(T) == 1) asm volatile("st.shared::cluster.b8 [%0], %1;" ::"r"(remote), "h"(u16(bits_of(value))) : "memory");
}

template <int BYTES> DEVICE void copy_remote(u32 address, i32 rank, const void* registers) {
  const u32* r = (const u32*)registers;
  u32 remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address), "r"(rank));
  if constexpr (BYTES == 8)
    asm volatile("st.shared::cluster.v2.b32 [%0], {%1, %2};" ::"r"(remote), "r"(word(r)), "r"(word(r + 1)) : "memory");
  if constexpr (BYTES == 16)
    asm volatile("st.shared::cluster.v4.b32 [%0], {%1, %2, %3, %4};"
                 ::"r"(remote), "r"(word(r)), "r"(word(r + 1)), "r"(word(r + 2)), "r"(word(r + 3)) : "memory");
}

// Copies COUNT registers with an instruction each, as every grid has one row. ptxas 13.0 merges a plain copy away even
// where its source is made while a product is still reading the destination.
template <int COUNT> DEVICE void copy_apart(void* to, void* from) {
  pin<COUNT>(from);
#pragma unroll
  for (int i = 0; i < COUNT; ++i) write((u32*)to + i, word((u32*)from + i) ^ (gridDim.y - 1));
}

// Gives COUNT registers a use that never runs, as every grid has one row. If a product in a loop is their only use,
// ptxas 13.0 lets another product of the same shape overwrite them with its own operand.
template <int COUNT> DEVICE void protect(const void* registers) {
  if (gridDim.y != 2) return;
#pragma unroll
  for (int i = 0; i < COUNT; ++i) *(volatile u32*)shared_at(shared_base()) = word((const u32*)registers + i);
}
