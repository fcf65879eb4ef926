// Compiles many kernels as one source, since most of a small compile is its start and the primitives.
#pragma once

#include <deque>

#include "emit/device.h"
#include "jit/launches.h"
#include "schedule/translate.h"
#include "support/forwarding.h"

namespace tilec::test {

/// Until `compile` is called, it copies nothing, and a launch or a wait throws `Waiting`.
/// It serves functions that `add` each variant printed.
class Batch final : public ForwardingDevice {
 public:
  struct Waiting {};

  explicit Batch(jit::Device& real) : ForwardingDevice(real), printer_(real.target()->vendor, {}) {}

  void add(const Variant& variant);
  void compile();

  void copy(void* to, const void* from, size_t bytes, jit::Stream stream) override;
  void synchronize(jit::Stream stream) override;
  jit::Image build(const DeviceSource& /*source*/, const PrintOptions& /*options*/) override { return {}; }
  std::unique_ptr<jit::Program> open(const jit::Image& image, const std::vector<jit::LaunchInfo>& launches,
                                     jit::Lifetime lifetime) override;

 private:
  std::deque<Kernel> kernels_;  // the printer looks at them last of all
  DevicePrinter printer_;
  std::vector<jit::LaunchInfo> launches_;
  std::unique_ptr<jit::Program> whole_;
};

}  // namespace tilec::test
