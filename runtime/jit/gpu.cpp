// A GPU of either vendor. NVIDIA's is reached through its primary context, which the CUDA runtime and PyTorch use too.
#include <algorithm>
#include <climits>
#include <csignal>
#include <cstring>
#include <list>
#include <map>
#include <mutex>

#include "jit/compiler.h"
#include "jit/driver.h"
#include "jit/launches.h"

namespace tilec::jit {
namespace {

using cuda::Handle;

std::string status_text(const cuda::Driver& driver, cuda::Status status) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  driver.error_name(status, &name);
  driver.error_string(status, &meaning);
  return name != nullptr && meaning != nullptr ? text("{} ({})", meaning, name)
                                               : text("{} error {}", driver.is_hip ? "HIP" : "CUDA", status);
}

struct Installation {
  std::optional<cuda::Driver> driver;
  int gpus = 0;
  std::string trouble;  // why there is no GPU
};

Installation start(const Library& library, bool is_hip) {
  if (!library) return {std::nullopt, 0, library.failure()};
  try {
    Installation started{cuda::Driver{library, is_hip}, 0, "the driver sees none"};
    cuda::Status status = started.driver->init(0);
    if (status == 0) status = started.driver->device_count(&started.gpus);
    return status == 0 ? started : Installation{std::nullopt, 0, status_text(*started.driver, status)};
  } catch (const Error&) {
    return {std::nullopt, 0, is_hip ? "HIP is older than ROCm 6" : "the driver is older than CUDA 12"};
  }
}

/// NVIDIA's cards if there are any, and else AMD's.
const Installation& installation() {
  static const Installation found = [] {
    Installation nvidia = start(Library("libcuda.so.1"), false);
    if (nvidia.gpus > 0) return nvidia;
    const std::string& rocm = environment().rocm_path;
    // Streams and memory belong to one run time, so a PyTorch that brings its own must share that.
    Installation amd =
        start(Library::one_of({"libamdhip64.so.7", "libamdhip64.so.6"}, {(rocm.empty() ? "/opt/rocm" : rocm) + "/lib"}),
              true);
    amd.trouble = text("{}; and for AMD's, {}", nvidia.trouble, amd.trouble);
    return amd;
  }();
  return found;
}

/// One card. Its modules and records are never freed, since work in flight or a captured graph may need them.
class Card {
 public:
  /// Makes the card's context current, and then restores the caller's.
  class Current {
   public:
    explicit Current(const Card& card) : driver_(card.driver) {
      if (driver_.is_hip) {
        driver_.hip_current_device(&earlier_);
        pushed_ = earlier_ != card.number && driver_.hip_set_device(card.number) == 0;
        return;
      }
      Handle current = nullptr;
      driver_.current_context(&current);
      pushed_ = current != card.context_ && driver_.push_context(card.context_) == 0;
    }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() {
      Handle popped = nullptr;
      if (pushed_) driver_.is_hip ? driver_.hip_set_device(earlier_) : driver_.pop_context(&popped);
    }

   private:
    const cuda::Driver& driver_;
    bool pushed_ = false;
    int earlier_ = 0;
  };

  /// Also allows the one-off set-up that the driver forbids while any stream is being captured into a graph.
  class SettingUp {
   public:
    explicit SettingUp(const Card& card) : current_(card), driver_(card.driver) {
      driver_.exchange_capture_mode(&mode_);
    }
    SettingUp(const SettingUp&) = delete;
    SettingUp& operator=(const SettingUp&) = delete;
    ~SettingUp() { driver_.exchange_capture_mode(&mode_); }

   private:
    Current current_;
    const cuda::Driver& driver_;
    int mode_ = cuda::relaxed_capture;
  };

  Card(const cuda::Driver& driver, int number) : driver(driver), number(number) {
    check(driver.device(&device_, number), "open the GPU");
    if (driver.is_hip) {
      cuda::HipProperties properties{};
      check(driver.hip_properties(&properties, number), "describe the GPU");
      cores = properties.cores;
      architecture.assign(properties.architecture, std::strcspn(properties.architecture, ":"));
      report_on_abort();
      return;
    }
    check(driver.retain_primary_context(&context_, device_), "open the GPU");
    cores = attribute(cuda::multiprocessor_count);
    generation = attribute(cuda::capability_major) * 10 + attribute(cuda::capability_minor);
    architecture = text("sm_{}", generation);
  }

  Card(const Card&) = delete;
  Card& operator=(const Card&) = delete;

  /// A program that waits for the GPU by its own means learns only of a trap, and usually ends there.
  ~Card() {
    last_watched = nullptr;
    print_failed_checks();
  }

  int attribute(cuda::DeviceAttribute which) {
    int value = 0;
    check(driver.attribute(&value, which, device_), "describe the GPU");
    return value;
  }

  /// ROCm 7 keeps a failure until it is asked for, and the caller's next launch would be blamed.
  bool failed(cuda::Status status) const {
    if (status != 0 && driver.is_hip) driver.hip_take_error();
    return status != 0;
  }

  /// A failed check of any kernel comes first: its trap is what makes every later call fail.
  void check(cuda::Status status, std::string_view action) {
    if (!failed(status)) return;
    throw_failed_check();
    throw Error({}, "cannot {}: {}", action, status_text(driver, status));
  }

  void throw_failed_check() {
    const std::scoped_lock lock(records_mutex_);
    for (const auto& [site, launch] : records_) {
      if (const uint32_t failed = *site; failed != 0) {
        *site = 0;
        throw launch.failure(failed);
      }
    }
  }

  /// The device's address of a new word of host memory, which can still be read after a trap.
  void* new_failure_record(const LaunchInfo& launch) {
    constexpr size_t words_per_page = sizeof(Page) / sizeof(uint32_t);
    const std::scoped_lock lock(setup_mutex_);
    if (records_.size() % words_per_page == 0)
      check(driver.pin_host(&pages_.emplace_back(), sizeof(Page), cuda::portable_and_mapped), "pin memory");
    uint32_t* page = pages_.back().words.data();
    uint32_t* site = page + records_.size() % words_per_page;
    void* on_device = nullptr;
    check(driver.map_host(&on_device, page, 0), "map pinned memory");
    const std::scoped_lock records_lock(records_mutex_);
    records_.emplace_back(site, launch);
    return static_cast<uint32_t*>(on_device) + (site - page);
  }

  /// Loads each image once, however many functions come to need it.
  Handle module(const std::string& image) {
    const std::scoped_lock lock(setup_mutex_);
    const auto known = modules_.find(image);
    return known != modules_.end() ? known->second : modules_[image] = new_module(image);
  }

  Handle new_module(const std::string& image) {
    std::array<char, 4096> log{};
    std::array options{cuda::error_log, cuda::error_log_bytes};
    std::array<void*, 2> values{log.data(), std::bit_cast<void*>(log.size() - 1)};
    Handle module = nullptr;
    const cuda::Status status = driver.load_module(&module, image.c_str(), 2, options.data(), values.data());
    check(status, log.front() == '\0' ? "load the kernel" : text("load the kernel ({})", log.data()));
    return module;
  }

  /// Calls one of the driver's functions on a handle once nothing holds it.
  std::shared_ptr<void> owning(Handle handle, cuda::Status (*destroy)(Handle)) const {
    return {handle, [this, destroy](Handle held) {
              const SettingUp setting_up(*this);
              destroy(held);
            }};
  }

  /// Unlike the default pool, this one keeps some memory over a synchronisation, so that scratch stays cheap.
  Handle pool() {
    const std::scoped_lock lock(setup_mutex_);
    if (pool_ == nullptr) {
      const SettingUp setting_up(*this);
      const cuda::PoolProperties properties{.device = device_};
      uint64_t kept_bytes = uint64_t{256} << 20;
      check(driver.create_pool(&pool_, &properties), "create a memory pool");
      check(driver.set_pool_attribute(pool_, cuda::release_threshold, &kept_bytes), "set up a memory pool");
    }
    return pool_;
  }

  const cuda::Driver& driver;
  const int number;
  int cores = 0, generation = 0;  // AMD's have none
  std::string architecture;

 private:
  void print_failed_checks() const {
    for (const auto& [site, launch] : records_) {
      if (*site != 0) std::fputs(launch.failure(*site).what(), stderr);
    }
  }

  /// ROCm's run time aborts the process when a kernel traps, so a failed check must be named on the way out.
  void report_on_abort() {
    static struct sigaction earlier;
    struct sigaction reporting{};
    reporting.sa_handler = [](int signal) {
      for (const Card* card = last_watched; card != nullptr; card = card->watched_before_) card->print_failed_checks();
      sigaction(signal, &earlier, nullptr);
      std::raise(signal);
    };
    watched_before_ = last_watched;
    last_watched = this;
    if (watched_before_ == nullptr) sigaction(SIGABRT, &reporting, &earlier);
  }

  static inline const Card* last_watched = nullptr;
  const Card* watched_before_ = nullptr;
  int device_ = 0;
  Handle context_ = nullptr, pool_ = nullptr;
  /// Not the driver's own memory, which may be gone by the time that the program ends.
  struct alignas(4096) Page {
    std::array<uint32_t, 1024> words;
  };
  std::list<Page> pages_;
  std::map<std::string, Handle> modules_;
  std::vector<std::pair<volatile uint32_t*, LaunchInfo>> records_;
  std::mutex setup_mutex_, records_mutex_;
};

class GpuProgram final : public Program {
 public:
  GpuProgram(Card& card, const std::string& image, const std::vector<LaunchInfo>& launches, Lifetime lifetime,
             bool starts_early)
      : card_(card), starts_early_(starts_early) {
    const cuda::Driver& driver = card.driver;
    const Card::SettingUp setting_up(card);
    if (lifetime == Lifetime::program) own_module_ = card.owning(card.new_module(image), driver.unload_module);
    Handle module = own_module_ ? own_module_.get() : card.module(image);
    for (const LaunchInfo& launch : launches) {
      Entry& entry = entries_.emplace_back(Entry{launch, "launch " + launch.entry});
      card.check(driver.function(&entry.function, module, launch.entry.c_str()), "find " + launch.entry);
      if (!driver.is_hip)
        card.check(driver.set_function_attribute(entry.function, cuda::max_dynamic_shared_bytes, launch.shared_bytes),
                   text("give {} its {} bytes of shared memory", launch.entry, launch.shared_bytes));
      if (!launch.sites.empty()) entry.failure_record = card.new_failure_record(launch);
    }
  }

  void launch(const Invocation& invocation) const override {
    const Entry& entry = entries_[invocation.number];
    if (invocation.blocks > INT_MAX) {
      throw Error({}, "cannot {}: it needs {} blocks, and the limit is {}", entry.action, invocation.blocks, INT_MAX);
    }
    const Card::Current current(card_);
    if (starts_early_ && entry.info.starts_early) {
      static constexpr cuda::EarlyStart early;
      const cuda::LaunchConfig config{{static_cast<unsigned>(invocation.blocks), 1, 1},
                                      {static_cast<unsigned>(entry.info.threads), 1, 1},
                                      static_cast<unsigned>(entry.info.shared_bytes),
                                      invocation.stream,
                                      &early,
                                      1};
      return card_.check(card_.driver.launch_with(&config, entry.function, invocation.parameters, nullptr),
                         entry.action);
    }
    card_.check(card_.driver.launch(entry.function, invocation.blocks, 1, 1, entry.info.threads, 1, 1,
                                    entry.info.shared_bytes, invocation.stream, invocation.parameters, nullptr),
                entry.action);
  }

  void* failure_record(size_t number) const override { return entries_[number].failure_record; }

  void encode(const TensorMapValue& map, EncodedMap& encoded) const override {
    const Card::Current current(card_);
    const cuda::Status status =
        encode_with([&](auto... arguments) { return card_.driver.encode_map(&encoded, arguments...); }, map);
    if (status == 0) return;
    const auto listed = [](const auto& numbers, int count) {
      return shape_text({numbers.begin(), numbers.begin() + count});
    };
    card_.check(status, text("make a tensor map at {} with extents {}, strides {}, box {} and swizzle {}", map.address,
                             listed(map.extents, map.rank), listed(map.strides, map.rank - 1),
                             listed(map.box, map.rank), map.swizzle_bytes));
  }

 private:
  struct Entry {
    LaunchInfo info;
    std::string action;
    Handle function = nullptr;
    void* failure_record = nullptr;
  };

  Card& card_;
  bool starts_early_;
  std::shared_ptr<void> own_module_;
  std::vector<Entry> entries_;
};

class Gpu final : public Device {
 public:
  Gpu(Card& card, const Target* wanted)
      : card_(card),
        target_(wanted != nullptr ? *wanted : own_target(card)),
        name_(wanted != nullptr ? "gpu:" + wanted->name : "gpu") {
    // Code for an architecture such as sm_90a runs on that one alone.
    const bool portable = target_.vendor == Vendor::nvidia && target_.generation <= card.generation &&
                          !target_.architecture.ends_with('a');
    if (target_.name != card.architecture && !portable) {
      throw Error({}, "GPU {} is {}, and cannot run code for {}", card.number, card.architecture, target_.name)
          .help("the device emulate:{} can", target_.name);
    }
    if (portable && target_.generation < card.generation)
      target_.shared_bytes = std::min(target_.shared_bytes, card.attribute(cuda::most_shared_bytes));
  }

  std::string name() const override { return name_; }
  const Target* target() const override { return &target_; }
  int cores() const override { return card_.cores; }
  int memory() const override { return card_.number; }

  std::optional<Rates> rates() const override {
    constexpr double transfers_per_cycle = 2;
    if (card_.driver.is_hip) return std::nullopt;
    return Rates{card_.generation, 1e3 * card_.attribute(cuda::clock_khz),
                 1e3 * card_.attribute(cuda::memory_clock_khz) * transfers_per_cycle *
                     card_.attribute(cuda::memory_bus_bits) / CHAR_BIT};
  }

  void* allocate(size_t bytes, Stream stream) override {
    const Card::Current current(card_);
    void* memory = nullptr;
    const cuda::Status status = card_.driver.allocate(&memory, std::max<size_t>(bytes, 1), card_.pool(), stream);
    if (status != 0) card_.check(status, text("allocate {} bytes on GPU {}", bytes, card_.number));
    return memory;
  }

  void release(void* memory, Stream stream) noexcept override {
    const Card::Current current(card_);
    card_.failed(card_.driver.free(memory, stream));
  }

  void copy(void* to, const void* from, size_t bytes, Stream stream) override {
    const Card::Current current(card_);
    const cuda::Driver& driver = card_.driver;
    if (bytes > 0) {
      card_.check(driver.is_hip ? driver.hip_copy(to, from, bytes, cuda::infer_direction, stream)
                                : driver.copy(to, from, bytes, stream),
                  "copy a tensor");
    }
    synchronize(stream);
  }

  void synchronize(Stream stream) override {
    const Card::Current current(card_);
    card_.check(card_.driver.synchronize(stream), "finish the GPU's work");
    card_.throw_failed_check();
  }

  void spoil(void* memory, size_t bytes, Stream stream) override {
    const Card::Current current(card_);
    card_.check(card_.driver.fill(memory, UCHAR_MAX, bytes, stream), "fill a tensor");
  }

  double seconds_of(const std::function<void()>& queue, Stream stream) override {
    const Card::Current current(card_);
    const cuda::Driver& driver = card_.driver;
    const auto now = [&] {
      Handle event = nullptr;
      card_.check(driver.create_event(&event, 0), "create an event");
      std::shared_ptr<void> owner = card_.owning(event, driver.destroy_event);
      card_.check(driver.record_event(event, stream), "record an event");
      return owner;
    };
    const std::shared_ptr<void> start = now();
    queue();
    const std::shared_ptr<void> end = now();
    synchronize(stream);
    float milliseconds = 0;
    card_.check(driver.milliseconds_between(&milliseconds, start.get(), end.get()), "read the GPU's clock");
    return milliseconds / 1e3;
  }

  /// The driver refuses to answer for a stream that would disturb another's capture.
  bool is_capturing(Stream stream) override {
    const Card::Current current(card_);
    int status = 0;
    return card_.failed(card_.driver.is_capturing(stream, &status)) || status != 0;
  }

  std::string toolchain() const override {
    const Environment& set = environment();
    return text(
        "{} driver {} {}", card_.architecture, driver_version(),
        join({set.library_path, set.cuda_home, set.cuda_path, set.rocm_path, set.virtual_env, set.conda_prefix}, "\n"));
  }

  Image build(const DeviceSource& source, const PrintOptions& options) override {
    const bool is_hip = card_.driver.is_hip;
    CompileOptions wanted{options.fma, !is_hip && target_.generation != card_.generation,
                          driver_version() / (is_hip ? 10'000'000 : 1000), options.line_info};
    Target target = target_;
    // A driver takes machine code from any compiler of its major version, but no PTX that is newer than itself.
    if (wanted.ptx && compiler_version(target, wanted) > driver_version())
      wanted.ptx = false, target.architecture = card_.architecture;
    const std::string compiler = compiler_path(target, wanted);
    return {compile_cached(source.text, target, wanted).image, compiler, file_stamp(compiler)};
  }

  std::unique_ptr<Program> open(const Image& image, const std::vector<LaunchInfo>& launches,
                                Lifetime lifetime) override {
    constexpr int first_to_capture_early_starts = 12030;
    return std::make_unique<GpuProgram>(card_, image.code, launches, lifetime,
                                        !card_.driver.is_hip && driver_version() >= first_to_capture_early_starts);
  }

 private:
  int driver_version() const {
    int version = 0;
    card_.check(card_.driver.version(&version), "read the driver's version");
    return version;
  }

  /// An NVIDIA card that is not in the table takes the latest earlier target whose code it can run.
  static Target own_target(Card& card) {
    std::optional<Target> nearest;
    for (const std::string& name : target_names()) {
      const Target& target = target_named(name);
      if (name == card.architecture) return target;
      if (target.vendor == Vendor::nvidia && target.generation < card.generation && !target.architecture.ends_with('a'))
        nearest = target;
    }
    if (!nearest) {
      throw Error({}, "GPU {} is {}, which tilec has no target for", card.number, card.architecture)
          .help("the targets are {}, and any later NVIDIA card", join(target_names()));
    }
    nearest->shared_bytes = card.attribute(cuda::most_shared_bytes);
    return *nearest;
  }

  Card& card_;
  Target target_;
  std::string name_;
};

}  // namespace

int gpu_count() { return installation().gpus; }

Vendor gpu_vendor() {
  const Installation& installed = installation();
  return installed.driver && installed.driver->is_hip ? Vendor::amd : Vendor::nvidia;
}

Device& gpu(int number, const Target* target) {
  thread_local Device* usual = nullptr;  // so that launches take no lock
  if (target == nullptr && usual != nullptr && usual->memory() == number) return *usual;
  const Installation& installed = installation();
  if (!installed.driver || installed.gpus == 0) {
    throw Error({}, "there is no GPU: {}", installed.trouble).help("the devices cpu and emulate:TARGET need none");
  }
  if (number < 0 || number >= installed.gpus) {
    throw Error({}, "there is no GPU {}: they are numbered from 0 to {}", number, installed.gpus - 1);
  }
  static std::mutex mutex;
  static std::map<int, Card> cards;
  static std::map<std::pair<int, const Target*>, Gpu> devices;
  const std::scoped_lock lock(mutex);
  Card& card = cards.try_emplace(number, *installed.driver, number).first->second;
  Device& device = devices.try_emplace({number, target}, card, target).first->second;
  if (target == nullptr) usual = &device;
  return device;
}

}  // namespace tilec::jit
