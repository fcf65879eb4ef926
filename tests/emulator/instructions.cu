typedef unsigned u32;

#define ROUNDS(type)                                                                                       \
  extern "C" __global__ void round_f8##type(float* x, int count) {                                         \
    for (int i = 0; i < count; ++i)                                                                        \
      asm("{ .reg .b16 pair, low; .reg .b32 wide; cvt.rn.satfinite." #type "x2.f32 pair, 0f3F800000, %0;" \
          "cvt.rn.f16x2." #type "x2 wide, pair; mov.b32 {low, _}, wide; cvt.f32.f16 %0, low; }"           \
          : "+f"(x[i]));                                                                                   \
  }
ROUNDS(e4m3) ROUNDS(e5m2)

extern "C" __global__ void bits(u32* out) {
  asm("prmt.b32 %0, 0x33221100, 0xF7665544, 0xF851;" : "=r"(out[0]));
  asm("lop3.b32 %0, 0xFFFF0000, 0x0F0F0F0F, 0x333333F0, 0xCA;" : "=r"(out[1]));  // a ? b : c
  asm("cvt.rna.tf32.f32 %0, 0f3F801000;" : "=r"(out[2]));                        // a tie
  asm("fma.rn.f16x2 %0, %1, %1, %2;" : "=r"(out[3]) : "r"(0x40003C00), "r"(0x00004000));
  asm("{ .reg .b16 h; cvt.rz.f16.f32 h, %1; cvt.u32.u16 %0, h; }" : "=r"(out[4]) : "f"(1e9f));
}

// Each block reads the other's shared memory.
extern "C" __global__ void __cluster_dims__(2, 1, 1) neighbours(u32* out) {
  extern __shared__ u32 cell[];
  cell[0] = blockIdx.x;
  asm("{ .reg .b32 a; barrier.cluster.arrive; barrier.cluster.wait; and.b32 a, %%ctaid.x, 1; xor.b32 a, a, 1;"
      "mapa.shared::cluster.u32 a, %1, a; ld.shared::cluster.u32 %0, [a]; barrier.cluster.arrive; barrier.cluster.wait; }"
      : "=r"(out[blockIdx.x]) : "r"(u32(__cvta_generic_to_shared(cell))));
}
