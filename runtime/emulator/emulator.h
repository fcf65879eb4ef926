// Runs printed CUDA or HIP on the CPU, as hostile a GPU as the vendors' documents allow.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tree/error.h"

namespace tilec::emulator {

enum class Family : std::uint8_t { nvidia, cdna, rdna3, rdna4 };

/// Of an architecture such as sm_90 or gfx942.
Family family_of(const std::string& architecture);

/// Global memory that a kernel may touch. Any other access is reported.
struct Buffer {
  const void* data = nullptr;
  std::size_t bytes = 0;
};

struct Statistics {
  std::int64_t shared_requests = 0;  // warp-wide reads and writes of shared memory
  std::int64_t bank_conflicts = 0;   // the extra passes that they took
  std::int64_t matrix_instructions = 0;
};

/// The kernel stopped itself with `trap`. Everything else that the emulator reports is a plain Error.
class Trap : public Error {
 public:
  using Error::Error;
};

/// While it lives, this thread's launches throw `Spent` once they have run so many asm statements and memory accesses.
class Allowance {
 public:
  struct Spent {};

  explicit Allowance(std::int64_t steps);
  ~Allowance();
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
};

/// Returns the compiled object that the recipe stands for, calling `make` if it has none.
using Cache = std::function<std::string(const std::string& recipe, const std::function<std::string()>& make)>;

/// A source file, compiled by the host's C++ compiler. Copies share it.
class Program {
 public:
  Program(const std::string& source, Family family, const Cache& cache = {});

  /// Runs a one-dimensional grid to its end; the cluster size is the kernel's `__cluster_dims__`.
  /// `arguments` points at each parameter's value, as for cuLaunchKernel. `seed` picks the interleaving.
  Statistics launch(const std::string& entry, std::int64_t blocks, int threads, int shared_bytes, void** arguments,
                    const std::vector<Buffer>& buffers, std::uint64_t seed = 0) const;

 private:
  struct Library;
  std::shared_ptr<const Library> library_;
};

struct alignas(64) TensorMap {
  std::array<std::uint64_t, 16> opaque{};
};

/// cuTensorMapEncodeTiled: the same arguments, with the values of CUDA's enumerations. Throws what it would refuse.
TensorMap encode_tensor_map(int data_type, std::uint32_t rank, const void* address, const std::uint64_t* sizes,
                            const std::uint64_t* byte_strides, const std::uint32_t* box,
                            const std::uint32_t* element_strides, int interleave, int swizzle, int l2_promotion,
                            int fill);

}  // namespace tilec::emulator
