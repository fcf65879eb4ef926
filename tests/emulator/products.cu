// D = A B', where each row of A and of B is 32 bytes of any type. The primitives are the printer's.

#define D4(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3])

template <class Sum> DEVICE void store_sums(Sum* out, const Sum* d, int columns) {
  const int t = thread_index();
  for (int i = 0; i < columns / 2; ++i) out[(t / 32 * 16 + (i & 2) * 4 + t % 32 / 4) * columns + i / 4 * 8 + t % 4 * 2 + i % 2] = d[i];
}

// A has 16 rows and B has 8.
#define MMA(name, Sum, c, form)                                                                     \
  extern "C" __global__ void mma_##name(const u8* a_rows, const u8* b_rows, Sum* out) {             \
    const int lane = thread_index();                                                                \
    copy_async<16>(shared_base() + 16 * lane, a_rows + 16 * lane, true);                            \
    copy_async<8>(shared_base() + 512 + 8 * lane, b_rows + 8 * lane, true);                         \
    copy_async_commit();                                                                            \
    copy_async_wait<0>();                                                                           \
    sync_warp();                                                                                    \
    u32 a[4], b[2];                                                                                 \
    load_matrices<4, false>(a, shared_base() + lane % 16 * 32 + lane / 16 * 16);                    \
    load_matrices<2, false>(b, shared_base() + 512 + lane % 8 * 32 + lane / 8 * 16);                \
    Sum d[4] = {1, 1, 1, 1};                                                                        \
    asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : D4(c, 0) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));             \
    store_sums(out, d, 8);                                                                          \
  }
MMA(f16, f32, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
MMA(bf16, f32, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
MMA(tf32, f32, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
MMA(f8e4m3, f32, "+f", "m16n8k32.row.col.f32.e4m3.e4m3.f32")
MMA(f8e5m2, f32, "+f", "m16n8k32.row.col.f32.e5m2.e5m2.f32")
MMA(i8, i32, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
MMA(u8, i32, "+r", "m16n8k32.row.col.s32.u8.u8.s32")

// A and B have 64 rows, of which B's first 24 count. TMA lays each out in boxes `width` bytes wide, `rows` rows high.
DEVICE u64 fetch(u32 to, const TensorMap& map, int width, bool transposed) {
  const u32 bar = to + 8192, rows = transposed ? 16 : 64, boxes = ((transposed ? 128 : 32) + width - 1) / width;
  if (thread_index() == 0) mbar_init(bar, 1);
  mbar_init_fence();
  sync_block();
  if (warp_index() == 0 && elect_one()) {
    prefetch_map(map);
    mbar_arrive_expect(bar, boxes * rows * width);
    for (u32 box = 0; box < boxes; ++box) tma_load_2d(to + box * rows * width, map, bar, box * width / 2, 0);
  }
  mbar_wait(bar, 0);
  const bool swapped = width == 16 && transposed;
  const u64 leading = swapped ? 8 * width : rows * width, stride = swapped ? rows * width : 8 * width;
  return u64(width == 16 ? 0 : width == 32 ? 3 : width == 64 ? 2 : 1) << 62 | stride >> 4 << 32 | leading >> 4 << 16 | to >> 4;
}

#define WGMMA(name, Sum, c, transposed, form, tail)                                                             \
  extern "C" __global__ void wgmma_##name(const TensorMap a_map, const TensorMap b_map, int width, Sum* out) {  \
    const u64 a = fetch(shared_base(), a_map, width, transposed);                                               \
    const u64 b = fetch(shared_base() + 16384, b_map, width, transposed);                                       \
    Sum d[12];                                                                                                  \
    for (Sum& sum : d) sum = 1;                                                                                 \
    wgmma_fence();                                                                                              \
    asm("wgmma.mma_async.sync.aligned.m64n24" form " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11}, %12, %13, 1" tail \
        : D4(c, 0), D4(c, 4), D4(c, 8) : "l"(a), "l"(b));                                                       \
    wgmma_commit();                                                                                             \
    wgmma_wait<0>();                                                                                            \
    pin<12>(d);                                                                                                 \
    store_sums(out, d, 24);                                                                                     \
  }
WGMMA(f16, f32, "+f", false, "k16.f32.f16.f16", ", -1, -1, 0, 0;")
WGMMA(bf16, f32, "+f", false, "k16.f32.bf16.bf16", ", 1, 1, 0, 0;")
WGMMA(transposed, f32, "+f", true, "k16.f32.f16.f16", ", 1, 1, 1, 1;")
WGMMA(tf32, f32, "+f", false, "k8.f32.tf32.tf32", ", 1, 1;")
WGMMA(f8e4m3, f32, "+f", false, "k32.f32.e4m3.e4m3", ", 1, 1;")
WGMMA(f8e5m2, f32, "+f", false, "k32.f32.e5m2.e5m2", ", 1, 1;")
WGMMA(i8, i32, "+r", false, "k32.s32.s8.s8", ";")
WGMMA(u8, i32, "+r", false, "k32.s32.u8.u8", ";")

// Transposes four 8x8 matrices three times: by a load, by a store, and by loads of one and two.
extern "C" __global__ void transposes(const u32* in, u32* out) {
  const u32 lane = thread_index(), row = shared_base() + 16 * lane, bar = shared_base() + 1024;
  if (lane == 0) mbar_init(bar, 32);
  sync_threads<32>();
  for (int i = 0; i < 4; ++i) copy_async<4>(row + 4 * i, in + 4 * lane + i, lane != 0);
  copy_async_arrive(bar);
  mbar_wait(bar, 0);
  u32 r[4];
  load_matrices<4, true>(r, row);
  store_matrices<4, true>(row + 512, r);
  sync_warp();
  load_matrices<2, false>(r, row + 512);
  load_matrices<1, false>(r + 2, row + 512 + 256);
  load_matrices<1, true>(r + 3, row + 512 + 384);
  store_matrices<2, true>(row, r);
  store_matrices<1, true>(row + 256, r + 2);
  store_matrices<1, false>(row + 384, r + 3);
  sync_warp();
  copy_bytes<16>(out + 4 * lane, shared_at(row));
}

// Copies one box, which starts at element 8 of its rows and at 1 in the other dimensions.
extern "C" __global__ void copy_box(const TensorMap from, const TensorMap to, int rank, u32 bytes) {
  const u32 box = shared_base() + 384, bar = shared_base();
  mbar_init(bar, 2);
  mbar_arrive(bar);
  mbar_arrive_expect(bar, bytes);
  if (rank == 1) tma_load_1d(box, from, bar, 8);
  if (rank == 2) tma_load_2d(box, from, bar, 8, 1);
  if (rank == 3) tma_load_3d(box, from, bar, 8, 1, 1);
  if (rank == 4) tma_load_4d(box, from, bar, 8, 1, 1, 1);
  if (rank == 5) tma_load_5d(box, from, bar, 8, 1, 1, 1, 1);
  mbar_wait(bar, 0);
  fence_async_proxy();
  if (rank == 1) tma_store_1d(to, box, 8);
  if (rank == 2) tma_store_2d(to, box, 8, 1);
  if (rank == 3) tma_store_3d(to, box, 8, 1, 1);
  if (rank == 4) tma_store_4d(to, box, 8, 1, 1, 1);
  if (rank == 5) tma_store_5d(to, box, 8, 1, 1, 1, 1);
  tma_store_commit();
  tma_store_wait<0>();
}
