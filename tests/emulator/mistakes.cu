// Each kernel is right unless `wrong` is set.

typedef unsigned u32;
typedef unsigned long long u64;
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(256, 1) name(int* out, int wrong)
#define PTX(...) asm volatile(__VA_ARGS__)

template <int COUNT> struct alignas(4 * COUNT) Words { int words[COUNT]; };

extern __shared__ __align__(1024) int tile[];
__device__ u32 address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }
__device__ void init(u32 bar, u32 count) { PTX("mbarrier.init.shared.b64 [%0], %1;" ::"r"(bar), "r"(count)); }
__device__ void arrive(u32 bar) { PTX("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(bar)); }
__device__ void await(u32 bar, u32 parity) {
  for (u32 done = 0; !done;)
    PTX("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(bar), "r"(parity));
}
__device__ void copy(int* to, const int* from) {
  PTX("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address(to)), "l"(from));
}

KERNEL(read_after_write) {
  tile[threadIdx.x] = 1;
  if (!wrong) __syncthreads();
  out[threadIdx.x] = tile[127 - threadIdx.x];
}

KERNEL(write_after_read) {
  for (int trip = 0; trip < 2; ++trip) {
    tile[threadIdx.x] = trip;
    __syncthreads();
    out[threadIdx.x] = tile[127 - threadIdx.x];
    if (!wrong) __syncthreads();
  }
}

KERNEL(write_after_write) {
  __shared__ int flag;
  flag = wrong ? threadIdx.x : 7;
  out[threadIdx.x] = flag;
}

KERNEL(within_a_warp) {
  ((char*)tile)[threadIdx.x] = 1;
  if (wrong) PTX("{ .reg .b32 a; shfl.sync.bfly.b32 a, 0, 1, 31, -1; }");
  else __syncwarp();
  out[threadIdx.x] = ((char*)tile)[threadIdx.x ^ 1];
}

KERNEL(read_after_atomic) {
  if (threadIdx.x == 0) tile[0] = 0;
  __syncthreads();
  atomicAdd(tile, 1);
  if (!wrong) __syncthreads();
  out[threadIdx.x] = tile[0];
}

KERNEL(copy_not_awaited) {
  copy(tile + threadIdx.x, out);
  PTX("cp.async.commit_group;");
  if (wrong) PTX("cp.async.wait_group 1;");
  else PTX("cp.async.wait_group 0;");
  __syncthreads();
  out[1 + threadIdx.x] = tile[127 - threadIdx.x];
}

KERNEL(copy_awaited_too_late) {
  copy(tile + threadIdx.x, out);
  if (wrong) __syncthreads();
  PTX("cp.async.commit_group; cp.async.wait_group 0;");
  if (!wrong) __syncthreads();
  out[1 + threadIdx.x] = tile[127 - threadIdx.x];
}

KERNEL(copy_behind_mbarrier) {
  const u32 bar = address(tile + 256);
  if (threadIdx.x == 0) init(bar, 128);
  __syncthreads();
  copy(tile + threadIdx.x, out);
  if (wrong) arrive(bar);
  else PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(bar));
  await(bar, 0);
  out[1 + threadIdx.x] = tile[127 - threadIdx.x];
}

KERNEL(barrier_not_initialized) {
  if (threadIdx.x == 0) init(address(tile), 128);
  if (!wrong) __syncthreads();
  arrive(address(tile));
}

KERNEL(too_few_arrivals) {
  if (threadIdx.x == 0) init(address(tile), 128 + wrong);
  __syncthreads();
  arrive(address(tile));
  await(address(tile), 0);
}

KERNEL(divergent_barrier) {
  if (threadIdx.x % 2 < wrong) __syncthreads();
  else __syncthreads();
}

KERNEL(too_many_registers) {
  if (wrong) PTX("setmaxnreg.inc.sync.aligned.u32 260;");
  else PTX("setmaxnreg.inc.sync.aligned.u32 256;");
}

KERNEL(stray_global) { out[255 + wrong] = 0; }
KERNEL(stray_shared) { tile[1023 + wrong] = 0; }
KERNEL(misaligned_global) { *(Words<4>*)(out + wrong) = Words<4>{}; }
KERNEL(misaligned_shared) { *(Words<2>*)(tile + wrong) = Words<2>{}; }
KERNEL(divides) { out[0] = 1 / (1 - wrong); }
KERNEL(traps) { if (wrong) __trap(); }
KERNEL(unknown_instruction) { if (wrong) PTX("fence.sideways;"); }

KERNEL(stray_local) {
  int values[4] = {};
  out[0] = values[3 + wrong];
}

KERNEL(store_outlives_block) {
  if (threadIdx.x > 0) return;
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16; cp.async.bulk.commit_group;" ::"l"(out), "r"(address(tile)));
  if (!wrong) PTX("cp.async.bulk.wait_group.read 0;");
}

KERNEL(load_outlives_block) {
  if (threadIdx.x > 0) return;
  const u32 bar = address(tile);
  init(bar, 1);
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(bar), "r"(16 + 16 * wrong));
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];"
      ::"r"(address(tile + 8)), "l"(out), "r"(bar));
  if (!wrong) await(bar, 0);
}

extern "C" __global__ void __cluster_dims__(2, 1, 1) arrival_outlives_block(int*, int wrong) {
  if (threadIdx.x == 0) init(address(tile), 1);
  PTX("barrier.cluster.arrive; barrier.cluster.wait;");
  if (threadIdx.x == 0)
    PTX("{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a]; }"
        ::"r"(address(tile)), "r"(blockIdx.x ^ 1));
  if (wrong) PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
  else PTX("barrier.cluster.arrive; barrier.cluster.wait;");
}

__device__ void product(float* d, const u32* a) {
  PTX("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, {%4, %5, %6, %7}, %8, 1, 1, 1, 0;"
      "wgmma.commit_group.sync.aligned;"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(u64(8 << 16 | address(tile) >> 4)));
}

KERNEL(wgmma_odd_integer_columns) {
  if (wrong) PTX("wgmma.mma_async.sync.aligned.m64n40k32.s32.s8.s8 {_,_,_,_,_,_,_,_,_,_,_,_,_,_,_,_,_,_,_,_}, 0, 0, 0;");
}

enum Slip { none, unfenced_registers, unfenced_memory, early_result, early_operand, early_refill, idle_warp };

__device__ void multiply(int* out, int slip) {
  float d[4] = {};
  u32 a[4] = {};
  tile[threadIdx.x] = 0;
  if (slip != unfenced_memory) PTX("fence.proxy.async;");
  __syncthreads();
  PTX("wgmma.fence.sync.aligned;");
  if (slip == unfenced_registers) a[2] = 1;
  if (slip != idle_warp || threadIdx.x < 96) product(d, a);
  if (slip == early_result) out[threadIdx.x] = d[1];
  if (slip == early_operand) a[2] = 1;
  PTX("wgmma.wait_group.sync.aligned 0;");
  if (slip != early_refill) __syncthreads();
  tile[threadIdx.x] = a[2] = d[1];
}

KERNEL(wgmma_unfenced_registers) { multiply(out, wrong * unfenced_registers); }
KERNEL(wgmma_unfenced_memory) { multiply(out, wrong * unfenced_memory); }
KERNEL(wgmma_early_result) { multiply(out, wrong * early_result); }
KERNEL(wgmma_early_operand) { multiply(out, wrong * early_operand); }
KERNEL(wgmma_early_refill) { multiply(out, wrong * early_refill); }
KERNEL(wgmma_idle_warp) { multiply(out, wrong * idle_warp); }

// Reads fresh memory, `stride` words apart in each lane, as single words or as matrices.
extern "C" __global__ void strided(int* out, int stride, int matrices) {
  int* word = tile + threadIdx.x * stride;
  if (matrices) PTX("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(out[threadIdx.x]) : "r"(address(word)));
  else out[threadIdx.x] = *word;
}
