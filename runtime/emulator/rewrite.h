// Turns preprocessed CUDA or HIP into plain C++, line for line:
//   asm("ex2.approx.f32 %0, %1;" : "=f"(y) : "f"(x))   ->   emu_execute(7, ..., &y, bits of x)
//   extern __shared__ float tile[]; ... tile[i]         ->   (*(float(*)[])emu_shared(0, 0))[i]
// and appends an `emu_kernel_NAME` record for each __global__ function.
#pragma once

#include <string>
#include <vector>

namespace tilec::emulator {

struct AsmStatement {
  struct Binding {
    int bytes;
    bool is_output;  // passed by address
  };
  std::string text;
  std::vector<Binding> bindings;
};

struct HostSource {
  std::string text;
  std::vector<AsmStatement> statements;
};

HostSource rewrite_for_host(const std::string& preprocessed);

}  // namespace tilec::emulator
