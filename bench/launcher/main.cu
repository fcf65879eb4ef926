// Runs each kernel through its emitted launcher and through tilec::tilec, compares the bytes, and times both in turn.
#include <cuda_runtime_api.h>
#include <tilec/tilec.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <functional>
#include <random>

#include "attention.h"
#include "elementwise.h"
#include "matmul.h"
#include "rows.h"

namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

/// Dense and normally distributed, of bf16 or of f32.
struct Tensor {
  Tensor(std::vector<int64_t> shape, tilec::Type type = tilec::Type::bf16) : view(nullptr, type, shape, 0) {
    static const std::vector<uint16_t> noise = [] {
      std::mt19937 engine;
      std::normal_distribution<float> normal;
      std::vector<uint16_t> halves(1 << 22);
      for (uint16_t& half : halves) {
        const float value = normal(engine);
        std::memcpy(&half, reinterpret_cast<const char*>(&value) + 2, 2);
      }
      return halves;
    }();
    bytes = shape[0] * view.strides[0] * (type == tilec::Type::bf16 ? 2 : 4);
    check(cudaMalloc(&view.data, bytes));
    for (size_t at = 0, step = 2 * noise.size(); at < bytes; at += step) {
      check(
          cudaMemcpy(static_cast<char*>(view.data) + at, noise.data(), std::min(step, bytes - at), cudaMemcpyDefault));
    }
  }
  Tensor(const Tensor&) = delete;
  ~Tensor() { cudaFree(view.data); }

  /// As a tilec_tensorN.
  template <class Passed, class = decltype(Passed::strides)>
  operator Passed() const {
    Passed passed{view.data, {}, {}};
    std::copy_n(view.shape.begin(), std::size(passed.sizes), passed.sizes);
    std::copy_n(view.strides.begin(), std::size(passed.strides), passed.strides);
    return passed;
  }

  tilec::TensorView view;
  size_t bytes;
};

tilec::Value value_of(const Tensor& tensor) { return tensor.view; }
tilec::Value value_of(float number) { return number; }

std::vector<char> result_of(const std::function<void()>& launch, const Tensor& output) {
  std::vector<char> bytes(output.bytes);
  check(cudaMemset(output.view.data, 0xFF, output.bytes));
  launch();
  check(cudaMemcpy(bytes.data(), output.view.data, output.bytes, cudaMemcpyDefault));
  return bytes;
}

float microseconds(const std::function<void()>& launch) {
  constexpr int burst = 8;
  cudaEvent_t start, stop;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  launch();
  check(cudaEventRecord(start));
  for (int i = 0; i < burst; ++i) launch();
  check(cudaEventRecord(stop));
  check(cudaEventSynchronize(stop));
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start, stop));
  return milliseconds * 1000 / burst;
}

void race(const std::string& name, const Tensor& output, const std::array<std::function<void()>, 2>& launches) {
  constexpr int rounds = 15;
  const bool is_same = result_of(launches[0], output) == result_of(launches[1], output);
  std::array<std::array<float, rounds>, 2> times;
  for (int round = 0; round < rounds; ++round) {
    for (const int side : {round % 2, 1 - round % 2}) times[side][round] = microseconds(launches[side]);
  }
  for (auto& side : times) std::sort(side.begin(), side.end());
  const float emitted = times[0][rounds / 2], at_run_time = times[1][rounds / 2];
  std::printf("%-16s %6lld x %-6lld emitted %8.1f us, at run time %8.1f us, ratio %.3f, %s bytes\n", name.c_str(),
              static_cast<long long>(output.view.shape[0]), static_cast<long long>(output.view.strides[0]), emitted,
              at_run_time, emitted / at_run_time, is_same ? "the same" : "DIFFERENT");
}

template <class Launcher, class... Inputs>
void compare(const std::string& file, const std::string& name, Launcher launcher, const Tensor& output,
             const Inputs&... inputs) {
  const tilec::Function function = tilec::Module::from_file(SAMPLES + file).kernel(name);
  const auto emitted = [&] {
    const tilec_status status = launcher(inputs..., output, nullptr);
    if (status.code != TILEC_OK) throw std::runtime_error(status.message);
  };
  race(name, output, {emitted, [&] { function.launch({value_of(inputs)..., output.view}); }});
}

}  // namespace

int main() try {
  for (const auto [m, n, k] : {std::array{4096, 4096, 4096}, {8192, 8192, 8192}, {3000, 5000, 1000}}) {
    compare("matmul.tile", "matmul", matmul_launch, Tensor({m, n}), Tensor({m, k}), Tensor({k, n}));
  }
  const Tensor weights({14336, 4096}), wide({8192, 14336}), flat({1 << 26}, tilec::Type::f32);
  compare("matmul.tile", "gated_mlp", gated_mlp_launch, Tensor({4096, 14336}), Tensor({4096, 4096}), weights, weights);
  const Tensor heads({4, 32, 4096, 128});
  compare("attention.tile", "attention", attention_launch, Tensor({4, 32, 4096, 128}), heads, heads, heads);
  compare("elementwise.tile", "add", add_launch, Tensor({1 << 26}, tilec::Type::f32), flat, flat);
  compare("elementwise.tile", "swiglu", swiglu_launch, Tensor({8192, 14336}), wide, wide);
  compare("elementwise.tile", "transpose", transpose_launch, Tensor({14336, 8192}), wide);
  for (const int n : {1024, 4096, 5120, 16384, 131072}) {
    const int m = (1 << 27) / n;
    const Tensor x({m, n}), y({m, n}), row({n});
    compare("rows.tile", "row_softmax", row_softmax_launch, y, x);
    compare("rows.tile", "layer_norm", layer_norm_launch, y, x, row, row, 1e-5f);
  }
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
