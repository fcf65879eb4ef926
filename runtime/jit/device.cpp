// The devices that work on host memory, and all devices by name.
#include "jit/device.h"

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "emulator/emulator.h"
#include "jit/cache.h"
#include "jit/launches.h"
#include "jit/system.h"

namespace tilec::jit {
namespace {

std::string with_architecture(const std::string& source, const Target& target) {
  if (target.vendor != Vendor::nvidia) return source;
  return text("#undef __CUDA_ARCH__\n#define __CUDA_ARCH__ {}0\n#line 1\n{}", target.generation, source);
}

/// A printed kernel reaches memory only through primitives, so its own accesses are to its registers. Those need
/// watching only where a wgmma may be using them, and watching them slows both the compile and the run.
std::string with_registers_unwatched(std::string source) {
  constexpr std::string_view kernel = "\nextern \"C\" __global__";
  for (size_t at = source.find(kernel), next = 0; at != std::string::npos; at = source.find(kernel, next)) {
    next = std::min(source.find(kernel, at + 1), source.size());
    if (std::string_view(source).substr(at, next - at).find("wgmma") == std::string::npos)
      source.insert(at + kernel.size(), R"( __attribute__((no_sanitize("thread"))))");
  }
  return source;
}

std::string cached_library(const std::string& recipe, const std::function<std::string()>& compile) {
  return cached(Key::of(recipe), Sharing::machine, "a library for the emulator", compile);
}

class EmulatedProgram final : public Program {
 public:
  EmulatedProgram(const Image& image, std::vector<LaunchInfo> launches, const Target& target, uint64_t seed,
                  std::atomic<int64_t>& bank_conflicts)
      : program_(image.code, emulator::family_of(target.name), cached_library),
        launches_(std::move(launches)),
        seed_(seed),
        bank_conflicts_(&bank_conflicts) {}

  void launch(const Invocation& invocation) const override {
    const LaunchInfo& launch = launches_[invocation.number];
    std::vector<emulator::Buffer> buffers{{&failed_site, sizeof failed_site}};
    for (const Region& region : invocation.regions) {
      if (region.bytes > 0) buffers.push_back({region.start, region.bytes});
    }
    failed_site = 0;
    try {
      *bank_conflicts_ += program_
                              .launch(launch.entry, invocation.blocks, launch.threads, launch.shared_bytes,
                                      invocation.parameters, buffers, seed_)
                              .bank_conflicts;
    } catch (const emulator::Trap&) {
      if (failed_site == 0) throw;
    }
    if (failed_site != 0) throw launch.failure(failed_site);
  }

  void* failure_record(size_t /*number*/) const override { return &failed_site; }

  void encode(const TensorMapValue& map, EncodedMap& encoded) const override {
    encoded.bytes = std::bit_cast<decltype(encoded.bytes)>(encode_with(emulator::encode_tensor_map, map));
  }

 private:
  static inline thread_local uint32_t failed_site = 0;  // a launch is over before its thread starts another

  emulator::Program program_;
  std::vector<LaunchInfo> launches_;
  uint64_t seed_;
  std::atomic<int64_t>* bank_conflicts_;
};

/// The emulator of a target or, with none, the interpreter.
class HostDevice final : public Device {
 public:
  HostDevice(const Target* target, int cores, uint64_t seed) : target_(target), cores_(cores), seed_(seed) {}

  std::string name() const override { return target_ != nullptr ? "emulate:" + target_->name : "cpu"; }
  const Target* target() const override { return target_; }
  int cores() const override { return cores_; }
  int memory() const override { return TensorView::host; }
  int64_t bank_conflicts() const override { return bank_conflicts_; }

  void* allocate(size_t bytes, Stream /*stream*/) override {
    // A narrow atomic swaps the whole word around it.
    void* memory = ::operator new(bytes + (-bytes % 4), alignment, std::nothrow);
    if (memory == nullptr) throw Error({}, "there is not enough host memory for {} more bytes", bytes);
    return std::memset(memory, 0xff, bytes);  // NaN, as a float
  }
  void release(void* memory, Stream /*stream*/) noexcept override { ::operator delete(memory, alignment); }
  void copy(void* to, const void* from, size_t bytes, Stream /*stream*/) override { std::memcpy(to, from, bytes); }
  void synchronize(Stream /*stream*/) override {}

  std::string toolchain() const override { return "emulator"; }

  Image build(const DeviceSource& source, const PrintOptions& /*options*/) override {
    if (target_ == nullptr) throw InternalError("the interpreter runs no printed code");
    return {with_architecture(with_registers_unwatched(source.text), *target_)};
  }

  std::unique_ptr<Program> open(const Image& image, const std::vector<LaunchInfo>& launches,
                                Lifetime /*lifetime*/) override {
    return std::make_unique<EmulatedProgram>(image, launches, *target_, seed_, bank_conflicts_);
  }

 private:
  static constexpr std::align_val_t alignment{256};

  const Target* target_;
  int cores_;
  uint64_t seed_;
  std::atomic<int64_t> bank_conflicts_ = 0;
};

Device& host_device(const Target* target, int cores, uint64_t seed) {
  static std::mutex mutex;
  static std::map<std::tuple<const Target*, int, uint64_t>, HostDevice> devices;
  const std::scoped_lock lock(mutex);
  return devices.try_emplace({target, cores, seed}, target, cores, seed).first->second;
}

}  // namespace

std::vector<LaunchInfo> launches_of(const Kernel& kernel, const DeviceSource& source) {
  std::vector<LaunchInfo> launches;
  each_stmt(kernel.body, [&](const Stmt& stmt) {
    if (const auto* launch = stmt.as<Launch>()) {
      launches.push_back({source.entries.at(launches.size()), launch->threads, launch->shared_bytes, launch->sites,
                          launch->starts_early});
    }
  });
  return launches;
}

std::unique_ptr<Program> Device::load(const Kernel& kernel, const DeviceSource& source, const PrintOptions& options) {
  return open(build(source, options), launches_of(kernel, source), Lifetime::process);
}

void Device::spoil(void* memory, size_t bytes, Stream /*stream*/) { std::memset(memory, 0xff, bytes); }

double Device::seconds_of(const std::function<void()>& queue, Stream /*stream*/) {
  const Stopwatch watch;
  queue();
  return watch.seconds();
}

Error LaunchInfo::failure(uint32_t site) const {
  if (site > sites.size()) throw InternalError("{} reported check {}, and has {}", entry, site, sites.size());
  return {sites[site - 1].where, "{}", sites[site - 1].message};
}

Device& interpreter(int cores) { return host_device(nullptr, cores, 0); }

Device& emulated(const Target& target, uint64_t seed) { return host_device(&target, default_cores, seed); }

Device& device_named(const std::string& name) {
  if (name == "auto") return gpu_count() > 0 ? gpu() : interpreter();
  if (name == "cpu") return interpreter();
  if (name == "gpu") return gpu();
  const std::string target = name.substr(name.find(':') + 1);
  if (name.starts_with("gpu:")) return gpu(0, &target_named(target));
  if (name.starts_with("emulate:")) return emulated(target_named(target));
  throw Error({}, "there is no device '{}'", name)
      .help("the devices are auto, gpu, gpu:TARGET, cpu and emulate:TARGET");
}

}  // namespace tilec::jit
