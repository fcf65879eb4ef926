// The samples' tests would notice if a pass left out a barrier, a fence, a wait or a mask.
#include "jit/run.h"
#include "support/check.h"
#include "support/forwarding.h"

namespace tilec::test {
namespace {

/// The emulator, for kernels in which one piece of text is replaced throughout.
class Saboteur final : public ForwardingDevice {
 public:
  Saboteur(const std::string& target, std::string from, std::string to)
      : ForwardingDevice(jit::emulated(target_named(target))), from_(std::move(from)), to_(std::move(to)) {}

  jit::Image build(const DeviceSource& source, const PrintOptions& options) override {
    DeviceSource changed = source;
    size_t at = changed.text.find(from_, changed.text.find("extern \"C\" __global__"));
    REQUIRE(at != std::string::npos);
    for (; at != std::string::npos; at = changed.text.find(from_, at + to_.size()))
      changed.text.replace(at, from_.size(), to_);
    return ForwardingDevice::build(changed, options);
  }

  std::string toolchain() const override { return text("{} for {}", to_, from_); }

 private:
  std::string from_, to_;
};

/// What goes wrong with `matmul`: the emulator's report, or the differences from the interpreter.
std::string trouble(jit::Device& device, int64_t depth) {
  const Function matmul = sample("matmul", "matmul");
  const jit::HostArguments arguments = jit::make_arguments(matmul, {.sizes = {{"M", 136}, {"N", 264}, {"K", depth}}});
  try {
    return jit::differences(jit::run(matmul, device, arguments).at("c"),
                            jit::run(matmul, jit::interpreter(), arguments).at("c"), bf16);
  } catch (const Error& error) {
    return error.what();
  }
}

TEST_SUITE("code") {
  TEST_CASE("a product without its barriers, fences, waits or masks fails") {
    struct Omission {
      std::string target, call;
      int64_t depth;  // an odd one makes the threads fill the tiles
      const char* report;
    };
    for (const Omission& omission : std::vector<Omission>{{"sm_80", "sync_block(", 264, "race"},
                                                          {"sm_80", "copy_async_wait<", 264, "race"},
                                                          {"sm_90", "mbar_wait(", 264, "error"},
                                                          {"sm_90", "wgmma_wait<", 264, "wait"},
                                                          {"sm_90", "wgmma_fence(", 264, "no wgmma.fence"},
                                                          {"sm_90", "fence_async_proxy(", 131, "no proxy fence"},
                                                          {"gfx942", "sync_shared(", 264, "race"}}) {
      Saboteur device(omission.target, omission.call, "if (false) " + omission.call);
      const std::string found = trouble(device, omission.depth);
      CHECK_MESSAGE(found.find(omission.report) != std::string::npos, omission.call, found);
      CHECK(found.find("cannot compile") == std::string::npos);
    }
    Saboteur unmasked("gfx942", "if (", "if (true || ");
    CHECK(trouble(unmasked, 264).find("stray access") != std::string::npos);
    Saboteur harmless("sm_90", "mbar_wait(", "if (true) mbar_wait(");
    CHECK(trouble(harmless, 264) == "");
  }
}

}  // namespace
}  // namespace tilec::test
