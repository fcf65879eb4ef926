// A user's program, for the stand-in for HIP. It launches kernel.tile on DLTensors of GPU 1, which are ROCm's or
// CUDA's. A second argument names a run time that it loads before tilec looks for one.
#include <dlfcn.h>
#include <dlpack/dlpack.h>
#include <tilec/tilec.h>

#include <cstdio>

float* memory = nullptr;  // held to the end, which a sanitizer then knows for no leak

int main(int count, char** words) try {
  void* hip = count > 2 ? dlopen(words[2], RTLD_LAZY) : nullptr;
  if (hip == nullptr && tilec::gpu_count() > 0) hip = dlopen("libamdhip64.so.7", RTLD_LAZY | RTLD_NOLOAD);
  if (hip != nullptr) {
    reinterpret_cast<int (*)(float**, size_t)>(dlsym(hip, "hipMallocFromPoolAsync"))(&memory, 8 * sizeof(float));
    for (int i = 0; i < 4; ++i) memory[i] = static_cast<float>(i * i);
  }
  int64_t length = 3;
  const DLDevice device{std::string(words[1]) == "rocm" ? kDLROCM : kDLCUDA, 1};
  const auto vector_at = [&](size_t first) {
    return DLTensor{memory, device, 1, {kDLFloat, 32, 1}, &length, nullptr, first * sizeof(float)};
  };
  auto* const stream = reinterpret_cast<tilec::Stream>(0x70);
  tilec::Module::from_file("kernel.tile").kernel().launch({vector_at(1), vector_at(4)}, stream);
  tilec::synchronize(1, stream);
  if (hip == nullptr) return 1;

  int current = -1;
  reinterpret_cast<int (*)(int*)>(dlsym(hip, "hipGetDevice"))(&current);
  std::printf("y is %g %g %g; GPU %d is current\n", memory[4], memory[5], memory[6], current);
} catch (const tilec::Failure& failure) {
  std::printf("failure: %s", failure.what());
  if (void* hip = dlopen("libamdhip64.so.7", RTLD_LAZY | RTLD_NOLOAD))
    std::printf("HIP's last error is %d\n", reinterpret_cast<int (*)()>(dlsym(hip, "hipGetLastError"))());
}
