// A user's program, for the stand-in driver. With GPU 0 current, it launches kernel.tile from one vector to another.
#include <dlfcn.h>
#include <tilec/tilec.h>

#include <cstdio>

int main(int count, char** words) try {
  std::map<std::string, std::string> given{{"gpu", "0"}, {"length", "4096"}, {"step", "1"}};
  for (int i = 1; i + 1 < count; i += 2) given[words[i]] = words[i + 1];
  tilec::Options options{.precise = given.contains("precise"), .fma = !given.contains("unfused")};
  if (given.contains("GAIN")) options.defines["GAIN"] = given["GAIN"];
  if (given.contains("set")) options.settings = {given["set"]};

  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  const int* context = nullptr;
  reinterpret_cast<int (*)(const int**, int)>(dlsym(driver, "cuDevicePrimaryCtxRetain"))(&context, 0);
  reinterpret_cast<int (*)(const int*)>(dlsym(driver, "cuCtxPushCurrent_v2"))(context);

  const auto vector_at = [&](uintptr_t address) {
    return tilec::TensorView(reinterpret_cast<void*>(address), tilec::Type::f32, {std::stol(given["length"])},
                             std::stoi(given["gpu"]), {std::stol(given["step"])});
  };
  const tilec::Function kernel = tilec::Module::from_file("kernel.tile").kernel("", options);
  kernel.launch({vector_at(1UL << 40), vector_at(2UL << 40)}, reinterpret_cast<tilec::Stream>(7));

  reinterpret_cast<int (*)(const int**)>(dlsym(driver, "cuCtxGetCurrent"))(&context);
  std::printf("GPU %d is current\n", *context);
  if (dlopen("libnvrtc.so.13", RTLD_LAZY | RTLD_NOLOAD) != nullptr) std::puts("NVRTC is loaded");
} catch (const tilec::Failure& failure) {
  std::printf("failure: %s", failure.what());
}
