#include "random/batch.h"

namespace tilec::test {
namespace {

/// One variant's launches among the batch's.
class Part final : public jit::Program {
 public:
  Part(const std::unique_ptr<jit::Program>& whole, size_t first) : whole_(whole), first_(first) {}

  void launch(const jit::Invocation& invocation) const override {
    jit::Invocation shifted = invocation;
    shifted.number += first_;
    whole().launch(shifted);
  }
  void* failure_record(size_t number) const override { return whole().failure_record(first_ + number); }
  void encode(const jit::TensorMapValue& map, jit::EncodedMap& encoded) const override { whole().encode(map, encoded); }

 private:
  const jit::Program& whole() const {
    if (!whole_) throw Batch::Waiting();
    return *whole_;
  }

  const std::unique_ptr<jit::Program>& whole_;
  size_t first_;
};

}  // namespace

void Batch::add(const Variant& variant) {
  DeviceSource source;
  each_stmt(kernels_.emplace_back(variant.kernel).body, [&](const Stmt& stmt) {
    if (const auto* launch = stmt.as<Launch>())
      source.entries.push_back(printer_.add(*launch, *target(), launch->name));
  });
  std::ranges::move(jit::launches_of(variant.kernel, source), std::back_inserter(launches_));
}

void Batch::compile() {
  whole_ = ForwardingDevice::open(ForwardingDevice::build({printer_.source()}, {}), launches_, jit::Lifetime::program);
}

void Batch::copy(void* to, const void* from, size_t bytes, jit::Stream stream) {
  if (whole_) ForwardingDevice::copy(to, from, bytes, stream);
}

void Batch::synchronize(jit::Stream stream) {
  if (!whole_) throw Waiting();
  ForwardingDevice::synchronize(stream);
}

std::unique_ptr<jit::Program> Batch::open(const jit::Image& /*image*/, const std::vector<jit::LaunchInfo>& launches,
                                          jit::Lifetime /*lifetime*/) {
  return std::make_unique<Part>(whole_, launches_.size() - launches.size());
}

}  // namespace tilec::test
