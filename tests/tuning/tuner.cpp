// The tuner, on an emulator whose clock is made up.
#include "jit/tuner.h"

#include <algorithm>

#include "jit/launches.h"
#include "jit/reproducer.h"
#include "jit/run.h"
#include "support/check.h"
#include "support/forwarding.h"

namespace tilec::test {
namespace {

/// Passes for a GPU. A launch takes a millisecond, and another for each block that it has more or fewer than seven.
class TimedDevice final : public ForwardingDevice {
 public:
  TimedDevice() : ForwardingDevice(jit::emulated(target_named("sm_90"))) {}

  int memory() const override { return 0; }
  void* allocate(size_t bytes, jit::Stream stream) override {
    return ++held, ForwardingDevice::allocate(bytes, stream);
  }
  void release(void* memory, jit::Stream stream) noexcept override {
    --held, ForwardingDevice::release(memory, stream);
  }
  std::string toolchain() const override { return "timed"; }

  std::unique_ptr<jit::Program> open(const jit::Image& image, const std::vector<jit::LaunchInfo>& launches,
                                     jit::Lifetime lifetime) override {
    return std::make_unique<Timed>(ForwardingDevice::open(image, launches, lifetime), clock_);
  }

  double seconds_of(const std::function<void()>& queue, jit::Stream /*stream*/) override {
    clock_ = 0;
    queue();
    ++timings;
    return clock_;
  }

  int held = 0, timings = 0;

 private:
  struct Timed final : jit::Program {
    Timed(std::unique_ptr<Program> inner, double& clock) : inner(std::move(inner)), clock(clock) {}
    void launch(const jit::Invocation& invocation) const override {
      clock += 1e-3 * static_cast<double>(1 + std::abs(invocation.blocks - 7));
      inner->launch(invocation);
    }
    void* failure_record(size_t number) const override { return inner->failure_record(number); }
    void encode(const jit::TensorMapValue& map, jit::EncodedMap& encoded) const override {
      inner->encode(map, encoded);
    }

    std::unique_ptr<Program> inner;
    double& clock;
  };

  double clock_ = 0;
};

TimedDevice device;

const std::vector<std::string> all_but_tiles{"warps=1", "persistent=false"};

jit::Tuning tuned(const Function& function, jit::Search search, const jit::Recipe& recipe = {{{"N", 100}}}) {
  const jit::HostArguments arguments = jit::make_arguments(function, recipe, device);
  const jit::Staged staged(function, device, arguments);
  const jit::Results before = staged.results();
  const int held = device.held;
  search.seconds = 1000;
  const jit::Tuning tuning = jit::tune(function, device, staged.values(), nullptr, search);
  CHECK(device.held == held);
  for (const auto& [name, after] : staged.results()) CHECK(inequalities(after, before.at(name)) == "");
  return tuning;
}

// Launched twice on one `at`, it would fail its check.
const char* const advance = R"(
  kernel advance(inout at: i32[N], table: f32[100]) -> (y: f32[N]) {
    parallel n in tiles(N) { y[n] = table[at[n]]; at[n] += 100; }
  })";

TEST_CASE("the tuner finds the fastest schedule, round what is pinned, and touches none of the caller's tensors") {
  const jit::Tuning tuning = tuned(kernel(advance, {}, all_but_tiles), {});
  CHECK(tuning.trials.size() == 5);
  CHECK(tuning.faults.empty());
  CHECK(tuning.best.seconds == doctest::Approx(1e-3));
  CHECK(tuning.untuned.seconds > 2e-3);
  CHECK(settings_in(tuning.best.schedule).at("n.tile") == "16");
  for (const jit::Trial& trial : tuning.trials) CHECK(settings_in(trial.schedule).at("warps") == "1");

  const Function committed = kernel(advance + tuning.text);
  for (const int64_t length : {65, 129}) jit::run(committed, device, jit::make_arguments(committed, {{{"N", length}}}));
  REQUIRE(committed.variant_count() == 2);
  CHECK(settings_in(committed.schedules()[0]) == settings_in(tuning.best.schedule));
  CHECK(settings_in(committed.schedules()[1]).at("n.tile") != "16");
}

TEST_CASE("a schedule that gives another result is reported, and does not win") {
  const Function starts =
      kernel("kernel starts(x: f32[N]) -> (y: f32[N]) { parallel n in tiles(N) { y[n] = x[n] + n.start; } }");
  const jit::Tuning tuning = tuned(starts, {.trials = 0, .schedules = {"n.tile = 16"}});
  CHECK(tuning.best.schedule == tuning.untuned.schedule);
  REQUIRE(tuning.faults.size() == 1);
  CHECK_MESSAGE(tuning.faults[0].find("84 of the 100 elements of 'y' differ") != std::string::npos, tuning.faults[0]);
  const std::string& fault = tuning.faults[0];
  const size_t start = fault.find("'tilec replay ") + 14;
  const std::string path = fault.substr(start, fault.rfind('\'') - start);
  const std::string replayed = join(jit::read_reproducer(path).arguments, "|");
  std::remove(path.c_str());
  CHECK(replayed.starts_with("run|-k|starts|--target|sm_90|--check|"));
  CHECK(replayed.find("|--set|n.tile = 16|") != std::string::npos);
  CHECK(replayed.ends_with("|x=f32[100]"));
}

const char* const parts = R"(
  kernel parts<PARTS in [1, 7, 3], SCALE = 2>(x: f32[N], bias: f32[1]?) -> (y: f32[1] = 0) {
    require PARTS != 3 && (PARTS == 1 || N != 99);
    parallel p in PARTS {
      let span = cdiv(N, PARTS);
      atomic_add(y[0], SCALE * sum[n in p * span..min((p + 1) * span, N)](x[n]));
    }
  })";
const std::vector<std::string> all_but_parts{"warps=1", "persistent=false", "n.tile=32", "n.stages=1", "n.unroll=1"};

TEST_CASE("the tuner picks a parameter from those that the arguments allow") {
  const jit::Tuning tuning = tuned(kernel(parts, {}, all_but_parts), {});
  CHECK(tuning.trials.size() == 2);
  CHECK(tuning.text.starts_with("schedule parts for sm_90\n    when SCALE == 2 && !bias && N == 100 {\n  PARTS = 7;"));
  // The schedule's parameter is for its own sizes, whichever come first.
  const Function committed = kernel(parts + tuning.text);
  for (const int64_t length : {100, 99, 100}) {
    const jit::Staged staged(committed, device, jit::make_arguments(kernel(parts), {{{"N", length}}}));
    committed.launch(device, staged.values());
    CHECK(to_string(committed.checked(device, staged.values())).find(length == 100 ? "0..7" : "0..1") !=
          std::string::npos);
  }
  CHECK(tuned(kernel(parts, {{"PARTS", "1"}}, all_but_parts), {}).trials.size() == 1);
}

TEST_CASE("a kernel that tunes on first use does so once for sizes that are alike, and stays right") {
  // A name of its own keeps an earlier run's result in the cache from being found.
  const jit::Module module = jit::Module::from_source(text("{} // {}", parts, std::random_device()()));
  const auto searches = [&](const Function& function, int64_t length) {
    const int before = device.timings;
    const jit::HostArguments arguments = jit::make_arguments(function, {{{"N", length}}});
    CHECK(jit::differences(jit::run(function, device, arguments).at("y"),
                           jit::run(function, jit::interpreter(), arguments).at("y")) == "");
    return device.timings > before;
  };
  const jit::Options options{.settings = all_but_parts, .tuning_seconds = 1000};
  const Function function = module.kernel("parts", options);
  CHECK(searches(function, 100));
  CHECK(!searches(function, 104));
  CHECK(function.variant_count() == 1);
  CHECK(!searches(function, 99));
  CHECK(searches(function, 200));
  CHECK(!searches(module.kernel("parts", options), 200));

  const jit::Module committed = jit::Module::from_source(text("{} schedule parts {{ PARTS = 1; }}", parts));
  CHECK(!searches(committed.kernel("parts", options), 100));
}

TEST_CASE("a search that is stopped gives the best so far") {
  const jit::Tuning tuning = tuned(kernel(advance), {.goes_on = [](const jit::Progress&) { return false; }});
  CHECK(tuning.trials.size() < 20);
  CHECK(tuning.best.seconds <= tuning.untuned.seconds);
  CHECK(tuning.text.starts_with("schedule advance"));
}

}  // namespace
}  // namespace tilec::test
