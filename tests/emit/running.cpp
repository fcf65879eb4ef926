#include "running.h"

#include <doctest/doctest.h>

#include "jit/compiler.h"

namespace tilec::trees {

std::vector<jit::Device*> devices() {
  std::vector<jit::Device*> all{&jit::device_named("emulate:sm_90"), &jit::device_named("emulate:gfx942")};
  if (jit::gpu_count() > 0) all.insert(all.end(), {&jit::device_named("gpu"), &jit::device_named("gpu:sm_80")});
  return all;
}

void run(jit::Device& device, const Kernel& kernel, int blocks, const std::vector<std::vector<uint64_t>*>& buffers,
         const PrintOptions& options) {
  std::vector<jit::Region> regions;
  for (const std::vector<uint64_t>* buffer : buffers) {
    const size_t bytes = buffer->size() * sizeof(uint64_t);
    regions.push_back({static_cast<std::byte*>(device.allocate(bytes, nullptr)), bytes});
    device.copy(regions.back().start, buffer->data(), bytes, nullptr);
  }
  std::vector<void*> parameters;
  for (jit::Region& region : regions) parameters.push_back(&region.start);
  const auto program = device.load(kernel, print_device(kernel, *device.target(), options), options);
  program->launch({.blocks = blocks, .parameters = parameters.data(), .regions = regions});
  device.synchronize(nullptr);
  for (size_t i = 0; i < buffers.size(); ++i) {
    device.copy(buffers[i]->data(), regions[i].start, regions[i].bytes, nullptr);
    device.release(regions[i].start, nullptr);
  }
}

void check_compiles(const Kernel& kernel, const std::vector<std::string>& targets, const PrintOptions& options) {
  for (const std::string& name : targets) {
    const Target& target = target_named(name);
    if (!jit::has_compiler(target.vendor)) {
      MESSAGE("skipped: no run-time compiler for ", name);
      continue;
    }
    CHECK(join(jit::compile(print_device(kernel, target, options).text, target, {.fma = options.fma}).notes) == "");
  }
}

}  // namespace tilec::trees
