// Times the C++ interface on a GPU: a process's first launch, and the host's time for each later one.
// Run it twice from the repository's root, so that the second run has a warm disk cache:
//
//   build/bin/bench_launch add|matmul|attention
#include <tilec/tilec.h>

#include <algorithm>
#include <cstdio>

#include "api/cuda.h"

namespace {

using tilec::jit::Stopwatch;
using tilec::test::cuda;

struct Work {
  std::string file;
  tilec::Type type;
  std::vector<int64_t> shape;  // of every tensor; small, so that the GPU keeps up with the host
  int tensors;
};

/// CUDA_KERNEL_NODE_PARAMS_v1
struct RawLaunch {
  void* function;
  std::array<unsigned, 3> grid, block;
  unsigned shared_bytes;
  void **parameters, **extra;
};

RawLaunch only_launch_of(void* graph) {
  void* node = nullptr;
  size_t count = 1;
  RawLaunch launch{};
  cuda("cuGraphGetNodes", graph, &node, &count);
  cuda("cuGraphKernelNodeGetParams", node, &launch);
  return launch;
}

/// In microseconds for each call. The calls are too few to fill the driver's queue.
double time_burst(tilec::Stream stream, const auto& call) {
  constexpr int calls = 100;
  tilec::synchronize(0, stream);
  const Stopwatch watch;
  for (int i = 0; i < calls; ++i) call();
  return watch.seconds() / calls * 1e6;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void measure(const std::string& name, const Work& work) {
  const tilec::Stream stream = tilec::test::start_gpu();
  constexpr size_t bytes = 4 << 20;
  std::vector<tilec::TensorView> views;
  for (int i = 0; i < work.tensors; ++i) {
    void* memory = nullptr;
    cuda("cuMemAlloc_v2", &memory, 2 * bytes);
    cuda("cuMemsetD8Async", memory, static_cast<unsigned char>(0), 2 * bytes, stream);
    views.emplace_back(memory, work.type, work.shape, 0);
  }
  const std::vector<tilec::Value> arguments(views.begin(), views.end());
  cuda("cuStreamSynchronize", stream);

  const Stopwatch first;
  const tilec::Function function = tilec::Module::from_file(work.file).kernel(name);
  function.launch(arguments, stream);
  const double first_seconds = first.seconds();

  // The driver alone is given the very launch that tilec makes.
  const auto launch = [&] { function.launch(arguments, stream); };
  const RawLaunch raw = only_launch_of(tilec::test::capture(stream, launch));
  int (*const launch_kernel)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**,
                             void**) = tilec::jit::Library("libcuda.so.1")["cuLaunchKernel"];
  const auto launch_raw = [&] {
    if (launch_kernel(raw.function, raw.grid[0], 1, 1, raw.block[0], 1, 1, raw.shared_bytes, stream, raw.parameters,
                      nullptr) != 0) {
      throw std::runtime_error("the driver refused the launch");
    }
  };
  std::vector<tilec::Value> moved = arguments;
  size_t offset = 0;
  const auto launch_moved = [&] {
    offset = (offset + 256) % bytes;
    for (size_t i = 0; i < views.size(); ++i) {
      tilec::TensorView view = views[i];
      view.data = static_cast<std::byte*>(view.data) + offset;
      moved[i] = view;
    }
    function.launch(moved, stream);
  };
  std::vector<double> alone;
  std::vector<double> same;
  std::vector<double> fresh;
  for (int round = 0; round < 101; ++round) {
    alone.push_back(time_burst(stream, launch_raw));
    same.push_back(time_burst(stream, launch));
    fresh.push_back(time_burst(stream, launch_moved));
  }
  std::printf("%-9s first launch %6.2f ms; cuLaunchKernel %.2f us; same tensors %+.2f us; new addresses %+.2f us\n",
              name.c_str(), first_seconds * 1e3, median(alone), median(same) - median(alone),
              median(fresh) - median(alone));
}

}  // namespace

int main(int count, char** words) try {
  const std::map<std::string, Work> works{
      {"add", {"samples/elementwise.tile", tilec::Type::f32, {4096}, 3}},
      {"matmul", {"samples/matmul.tile", tilec::Type::bf16, {512, 512}, 3}},
      {"attention", {"samples/attention.tile", tilec::Type::bf16, {1, 2, 256, 128}, 4}},
  };
  if (count != 2 || !works.contains(words[1])) throw std::runtime_error("name one of: add, matmul, attention");
  if (tilec::gpu_count() == 0) throw std::runtime_error("there is no CUDA GPU");
  measure(words[1], works.at(words[1]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
