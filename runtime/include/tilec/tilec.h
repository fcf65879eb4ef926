// Runs tile kernels from C++17 or later, compiling each on first use.
//
//   const tilec::Function matmul = tilec::Module::from_file("matmul.tile").kernel("matmul");
//   const tilec::TensorView a(a_data, tilec::Type::bf16, {m, k}, /*device=*/0);  // and b and c
//   matmul.launch({a, b, c}, stream);
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

namespace tilec {
namespace jit {
class Function;
class Module;
}  // namespace jit

#pragma GCC visibility push(default)

/// What every function here throws. `what()` is ready to print.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// clang-format off
/// An element as memory holds it. A 4-bit tensor is a tensor of `u8`, and `tf32` is held as `f32`.
enum class Type : std::uint8_t {
  boolean, i8, u8, i16, u16, i32, u32, i64, u64, f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz, f8e8m0, f16, bf16, f32, f64,
};
// clang-format on

/// The device of host memory. A GPU's is its number in CUDA or HIP.
inline constexpr int host = -1;

/// A `cudaStream_t`, `CUstream` or `hipStream_t`. Null is the default stream.
using Stream = void*;

/// Where a tensor's elements lie. It owns nothing.
struct TensorView {
  static constexpr int max_rank = 12;

  /// Strides count elements. With none, the tensor is dense, with its last dimension innermost.
  TensorView(const void* data, Type type, const std::vector<std::int64_t>& shape, int device,
             const std::vector<std::int64_t>& strides = {});

  void* data;
  Type type;
  int device, rank;
  std::array<std::int64_t, max_rank> shape{}, strides{};
};

/// One argument: a TensorView, a DLTensor, a number, or `{}` for an absent optional tensor or a scalar's default.
class Value {
  template <class Number>
  using Widest = std::conditional_t<std::is_floating_point_v<Number>, double,
                                    std::conditional_t<std::is_signed_v<Number>, std::int64_t, std::uint64_t>>;

 public:
  Value() = default;
  Value(const TensorView& view) : held_(view) {}

  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  Value(Number number) : held_(static_cast<Widest<Number>>(number)) {}

  /// Only points to the DLTensor, which must last until `launch` returns.
  template <class DLTensor, class = decltype(DLTensor::byte_offset), class = decltype(DLTensor::dtype)>
  Value(const DLTensor& tensor) : held_(static_cast<const void*>(&tensor)) {}

 private:
  friend class Function;
  std::variant<std::monostate, TensorView, const void*, std::int64_t, double, std::uint64_t> held_;
};

struct Options {
  std::map<std::string, std::string> defines = {};  // compile-time parameters, such as {"CAUSAL", "true"}
  std::vector<std::string> settings = {};           // lines of a schedule, such as "m.tile=128"
  bool precise = false;                             // correctly rounded division, and the library's math functions
  bool fma = true;                                  // whether a product may fuse with a sum
  std::optional<double> tune_seconds = {};          // to search for on first use; 0: never. Unset: as TILEC_TUNE says
};

/// A kernel. Copies share their compiled variants, and any number of threads may launch it at once.
class Function {
 public:
  /// Takes the inputs, then the outputs, as they are declared. On a GPU it queues the work on the stream, and host
  /// tensors run on the interpreter. Throws, having written nothing, if the arguments do not fit the kernel.
  void launch(std::initializer_list<Value> arguments, Stream stream = nullptr) const {
    launch(arguments.begin(), arguments.size(), stream);
  }
  void launch(const std::vector<Value>& arguments, Stream stream = nullptr) const {
    launch(arguments.data(), arguments.size(), stream);
  }

  /// How many variants its launches have needed so far.
  std::size_t variant_count() const;

 private:
  friend class Module;
  explicit Function(std::shared_ptr<const jit::Function> function) : function_(std::move(function)) {}
  void launch(const Value* arguments, std::size_t count, Stream stream) const;

  std::shared_ptr<const jit::Function> function_;
};

/// A `.tile` file with all that it imports, as they were when it was made.
class Module {
 public:
  /// Imports are sought beside the file that names them, then in `include_directories`.
  static Module from_file(const std::string& path, const std::vector<std::string>& include_directories = {});
  static Module from_source(const std::string& source, const std::vector<std::string>& include_directories = {});

  /// The name may be left out where there is just one kernel.
  Function kernel(const std::string& name = {}, const Options& options = {}) const;

 private:
  explicit Module(std::shared_ptr<const jit::Module> module) : module_(std::move(module)) {}

  std::shared_ptr<const jit::Module> module_;
};

/// How many GPUs there are: 0 where there is no driver.
int gpu_count();

/// Waits for a GPU's stream. Throws if a kernel's own check failed there, with the file and line.
void synchronize(int device, Stream stream = nullptr);

#pragma GCC visibility pop

}  // namespace tilec
