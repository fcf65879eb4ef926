// The vendors' run-time compilers, NVRTC and HIPRTC. Each is loaded when first needed, and needs no GPU.
#pragma once

#include "emit/emit.h"

namespace tilec::jit {

/// What one device function takes of the hardware.
struct Resources {
  std::string entry;
  int registers = 0;    // for each thread
  int spill_bytes = 0;  // likewise
  int stack_bytes = 0;  // likewise, with the spills
};

struct Binary {
  std::string image;                 // a cubin, an AMD code object, or PTX
  std::vector<Resources> resources;  // none for PTX
  std::vector<std::string> notes;    // warnings, and what ptxas says about lost performance
};

struct CompileOptions {
  bool fma = true;
  bool ptx = false;
  int newest = 13;  // the major version of CUDA or ROCm whose code the driver can load
  bool line_info = false;
};

/// Throws an Error if the compiler is not installed, and an InternalError if it refuses the source.
Binary compile(const std::string& source, const Target& target, const CompileOptions& options = {});

/// The same through the caches. A binary is decided by the source, the flags and the compiler's build, so those are
/// its key, and programs that hold different builds of one version of tilec share it.
Binary compile_cached(const std::string& source, const Target& target, const CompileOptions& options);

/// The file of the compiler that `compile` uses.
std::string compiler_path(const Target& target, const CompileOptions& options);

/// Its version, numbered as CUDA's driver numbers its own: 12080 for 12.8.
int compiler_version(const Target& target, const CompileOptions& options);

/// Whether `compile` can find the vendor's compiler.
bool has_compiler(Vendor vendor);

}  // namespace tilec::jit
