// A device that leaves everything to another, for tests that change one step.
#pragma once

#include "jit/device.h"

namespace tilec::test {

class ForwardingDevice : public jit::Device {
 public:
  explicit ForwardingDevice(jit::Device& real) : real_(real) {}

  std::string name() const override { return real_.name(); }
  const Target* target() const override { return real_.target(); }
  int cores() const override { return real_.cores(); }
  int memory() const override { return real_.memory(); }
  void* allocate(size_t bytes, jit::Stream stream) override { return real_.allocate(bytes, stream); }
  void release(void* memory, jit::Stream stream) noexcept override { real_.release(memory, stream); }
  void copy(void* to, const void* from, size_t bytes, jit::Stream stream) override {
    real_.copy(to, from, bytes, stream);
  }
  void synchronize(jit::Stream stream) override { real_.synchronize(stream); }
  std::string toolchain() const override { return real_.toolchain(); }
  jit::Image build(const DeviceSource& source, const PrintOptions& options) override {
    return real_.build(source, options);
  }
  std::unique_ptr<jit::Program> open(const jit::Image& image, const std::vector<jit::LaunchInfo>& launches,
                                     jit::Lifetime lifetime) override {
    return real_.open(image, launches, lifetime);
  }

 private:
  jit::Device& real_;
};

}  // namespace tilec::test
