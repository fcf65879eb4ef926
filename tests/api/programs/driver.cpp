// Stands in for libcuda.so.1. It has two sm_90 cards that run nothing, and it prints each launch.
#include <elf.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <string>
#include <vector>

namespace {

std::array<int, 2> contexts{0, 1};
thread_local std::vector<int*> current;
std::deque<size_t> image_hashes;

int give(int* result, int value) {
  *result = value;
  return 0;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned /*flags*/) { return 0; }
int cuDeviceGetCount(int* count) { return give(count, contexts.size()); }
int cuDeviceGet(int* device, int number) { return give(device, number); }

int cuDriverGetVersion(int* version) { return give(version, std::getenv("OLD_DRIVER") != nullptr ? 12000 : 13000); }

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  constexpr int major = 75;
  constexpr int minor = 76;
  constexpr int most_shared_bytes = 97;
  const char* chosen = std::getenv("GENERATION");
  const int generation = chosen != nullptr ? std::stoi(chosen) : 90;
  if (attribute == most_shared_bytes) return give(value, 48 << 10);
  return give(value, attribute == major ? generation / 10 : attribute == minor ? generation % 10 : 132);
}

int cuDevicePrimaryCtxRetain(int** context, int device) {
  *context = &contexts.at(device);
  return 0;
}

int cuCtxGetCurrent(int** context) {
  *context = current.empty() ? nullptr : current.back();
  return 0;
}

int cuCtxPushCurrent_v2(int* context) {
  current.push_back(context);
  return 0;
}

int cuCtxPopCurrent_v2(int** context) {
  *context = current.back();
  current.pop_back();
  return 0;
}

int cuModuleLoadDataEx(size_t** module, const char* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  const bool is_ptx = image[0] != ELFMAG0;
  is_ptx ? std::printf("image: PTX\n") : std::printf("image: sm_%u\n", header.e_flags >> 8 & 0xFF);
  const size_t size = is_ptx ? std::strlen(image)
                             : std::max(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr),
                                        header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr));
  *module = &image_hashes.emplace_back(std::hash<std::string_view>{}({image, size}));
  return 0;
}

int cuModuleGetFunction(size_t** function, size_t* module) {
  *function = module;
  return 0;
}

int cuLaunchKernel(const size_t* function, unsigned blocks, unsigned /*y*/, unsigned /*z*/, unsigned threads,
                   unsigned /*y*/, unsigned /*z*/, unsigned /*shared_bytes*/, size_t stream) {
  std::printf("launch: image %zx, %u blocks of %u, GPU %d, stream %zu\n", *function, blocks, threads, *current.back(),
              stream);
  return 0;
}

struct LaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned shared_bytes;
  size_t stream;
};

int cuLaunchKernelEx(const LaunchConfig* config, const size_t* function) {
  return cuLaunchKernel(function, config->grid[0], 1, 1, config->block[0], 1, 1, config->shared_bytes, config->stream);
}

int cuThreadExchangeStreamCaptureMode() { return 0; }
int cuFuncSetAttribute() { return 0; }

#define NOT_CALLED(name) \
  void name() { std::abort(); }
NOT_CALLED(cuGetErrorName)
NOT_CALLED(cuGetErrorString)
NOT_CALLED(cuMemPoolCreate)
NOT_CALLED(cuMemPoolSetAttribute)
NOT_CALLED(cuMemAllocFromPoolAsync)
NOT_CALLED(cuMemFreeAsync)
NOT_CALLED(cuMemHostRegister_v2)
NOT_CALLED(cuMemHostGetDevicePointer_v2)
NOT_CALLED(cuMemcpyAsync)
NOT_CALLED(cuStreamSynchronize)
NOT_CALLED(cuMemsetD8Async)
NOT_CALLED(cuStreamIsCapturing)
NOT_CALLED(cuEventCreate)
NOT_CALLED(cuEventDestroy_v2)
NOT_CALLED(cuEventRecord)
NOT_CALLED(cuEventElapsedTime)
NOT_CALLED(cuModuleUnload)
NOT_CALLED(cuTensorMapEncodeTiled)
}
#pragma GCC visibility pop
