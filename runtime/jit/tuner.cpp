// Every core takes a proposal, translates and compiles it, and then waits its turn to check and time it.
#include "jit/tuner.h"

#include <sched.h>

#include <algorithm>
#include <deque>
#include <future>

#include "jit/archive.h"
#include "jit/launches.h"
#include "jit/rig.h"
#include "jit/run.h"
#include "jit/signature.h"
#include "jit/system.h"

namespace tilec::jit {
namespace {

constexpr double kSearchingShare = 0.9;  // of the time; the finals have the rest
constexpr double kBurstSeconds = 200e-6, kFinalBurstSeconds = 1e-3;
constexpr double kFirstLaunchSeconds = 3e-3;  // the most that loading may add to the launch that is checked
constexpr int kLongestBurst = 64, kBursts = 3;
constexpr double kContending = 1.1;  // a candidate further than this behind the best is timed no more
constexpr double kHopeless = 1.5;
constexpr double kLeastGain = 1.005;
constexpr size_t kFinalists = 8, kLeastRounds = 3, kMostRounds = 15;
constexpr int kMostFruitless = 2000;  // proposals in a row, after which the space counts as spent
constexpr size_t kMostFaults = 3;

int usable_cores() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  return std::max(CPU_COUNT(&cores), 1);
}

std::string text_of(const Settings& settings) { return join(lines_of(settings), "; "); }

/// A candidate that is ready to load.
struct Entrant {
  Trial trial;
  Plan plan;
  std::vector<LaunchInfo> launches;
  Image image;
  std::unique_ptr<Program> program;
  std::vector<double> times;
};

class Tuner {
 public:
  Tuner(const Function& function, Device& device, std::span<const Value> arguments, Stream stream, const Search& search)
      : function_(function),
        device_(device),
        arguments_(arguments),
        stream_(stream),
        search_(search),
        candidates_(function, device, arguments),
        signature_(function.declaration(), *candidates_.untuned().checked, arguments),
        rig_(function.declaration(), device, arguments, stream, search.is_warm),
        evolution_(candidates_.space().sizes(), starts(), search.is_random ? Strategy::random : Strategy::evolution,
                   search.seed) {}

  Tuning run() {
    std::vector<std::future<void>> workers;
    const std::shared_ptr<void> stop_workers(nullptr, [&](void*) { is_over_ = true; });
    // The others compile meanwhile, but none may be timed before there is a result to compare it with.
    std::unique_lock turn(device_turn_);
    for (int core = usable_cores(); core > 0; --core)
      workers.push_back(std::async(std::launch::async, [&] { work(); }));
    enter_untuned();
    turn.unlock();
    for (std::future<void>& worker : workers) {
      while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
        if (search_.goes_on && !search_.goes_on(progress())) is_over_ = is_interrupted_ = true;
      }
      worker.get();
    }
    turn.lock();
    hold_finals();
    return std::move(result_);
  }

 private:
  std::vector<Point> starts() {
    for (const std::string& schedule : search_.schedules)
      queue_.push_back(candidates_.make(settings_in(schedule)).settings);
    if (!search_.is_guided) return {};
    std::vector<Point> points{candidates_.space().nearest(candidates_.untuned().settings)};
    for (const Settings& settings : queue_) points.push_back(candidates_.space().nearest(settings));
    for (const RunnerUp& other : candidates_.untuned().variant.runners_up) {
      Settings settings = settings_in(other.schedule);
      settings.merge(candidates_.parameters_in(candidates_.untuned().settings));
      points.push_back(candidates_.space().nearest(settings));
    }
    return points;
  }

  Progress progress() {
    const std::scoped_lock lock(mutex_);
    const double share = std::max(watch_.seconds() / search_.seconds, 1.0 * started_ / std::max(search_.trials, 1));
    return {std::min(share, 1.0), static_cast<int>(result_.trials.size()), best_seconds_, untuned_.trial.seconds};
  }

  bool has_time() const { return !is_over_ && watch_.seconds() < kSearchingShare * search_.seconds; }

  void work() try {
    while (has_time()) {
      std::unique_lock lock(mutex_);
      std::optional<Settings> given;
      std::optional<Evolution::Proposal> proposal;
      if (!queue_.empty()) {
        given = std::move(queue_.front());
        queue_.pop_front();
      } else if (started_ < search_.trials && fruitless_ < kMostFruitless) {
        ++fruitless_;
        proposal = evolution_.propose();
      }
      if (!given && !proposal) return;
      lock.unlock();
      try {
        attempt(given, proposal.value_or(Evolution::Proposal()));
      } catch (const std::logic_error& error) {
        report_fault(given ? *given : candidates_.space().at(proposal->point), error.what());
      }
    }
  } catch (...) {
    is_over_ = true;
    throw;
  }

  /// Whether this is the first time that the search has met the key.
  bool is_new(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    return met_.insert(key).second;
  }

  /// The model may be as far out about any schedule as it is about the best.
  double hopeless_seconds() {
    const std::scoped_lock lock(mutex_);
    return search_.is_guided ? kHopeless * std::max(candidates_.untuned().variant.seconds, best_seconds_) : HUGE_VAL;
  }

  void attempt(const std::optional<Settings>& given, Evolution::Proposal proposal) {
    std::optional<Candidate> candidate =
        given ? candidates_.make(*given) : candidates_.at(proposal.point, hopeless_seconds());
    if (!candidate || candidate->settings == candidates_.untuned().settings || !is_new(text_of(candidate->settings)))
      return;
    // What is timed must be just what the winner's lines will give.
    try {
      candidate = candidates_.make(candidate->settings);
    } catch (const Error& error) {
      return report_fault(candidate->settings, error.what());
    }
    const DeviceSource source = print_device(candidate->variant.kernel, *device_.target(), function_.options().print);
    Entrant entrant = entrant_for(*candidate, source);
    if (!given) {
      if (!is_new(key_of(source.text, entrant.plan).hex)) return;
      const std::scoped_lock lock(mutex_);
      if (started_ >= search_.trials) return;
      ++started_;
      fruitless_ = 0;
    }
    entrant.image = device_.build(source, function_.options().print);
    const std::scoped_lock turn(device_turn_);
    if (is_over_) return;
    entrant.program = device_.open(entrant.image, entrant.launches, Lifetime::program);
    if (!passes_check(*candidate, entrant)) return;
    measure(entrant);
    proposal.point = candidates_.space().nearest(candidate->settings);
    record(proposal, entrant.trial);
    leaders_.push_back(std::move(entrant));
    std::ranges::sort(leaders_, {}, [](const Entrant& each) { return each.trial.seconds; });
    if (leaders_.size() > kFinalists) leaders_.pop_back();
  }

  Entrant entrant_for(const Candidate& candidate, const DeviceSource& source) const {
    return {{text_of(candidate.settings), 0, candidate.variant.seconds},
            Plan(*candidate.checked, {.kernel = candidate.variant.kernel}),
            launches_of(candidate.variant.kernel, source)};
  }

  Rig::Launcher launcher_of(const Entrant& entrant) {
    return [this, &entrant](std::span<const Value> arguments) {
      const Inputs inputs = signature_.read(device_, arguments);
      std::vector<Region> regions;
      std::vector<Prepared> launches;
      Plan::Frame frame;
      signature_.check(arguments, inputs, regions);
      entrant.plan.serves(inputs, frame);  // only to start the frame: it has no guards
      entrant.plan.run(frame, device_, *entrant.program, regions, stream_, launches);
    };
  }

  void enter_untuned() try {
    const Candidate& candidate = candidates_.untuned();
    const DeviceSource source = print_device(candidate.variant.kernel, *device_.target(), function_.options().print);
    Entrant entrant = entrant_for(candidate, source);
    entrant.program = device_.load(candidate.variant.kernel, source, function_.options().print);
    rig_.take_reference(launcher_of(entrant), working_precision(*candidate.checked));
    if (const std::string found = rig_.check(launcher_of(entrant)).differences; !found.empty()) {
      throw Error(candidate.checked->where, "'{}' cannot be tuned, as two launches of it disagree: {}",
                  candidate.checked->name, found)
          .help("a schedule may win only if it gives the same result, which rules out some uses of atomics");
    }
    measure(entrant);
    record({candidates_.space().nearest(candidate.settings)}, entrant.trial, search_.is_guided);
    const std::scoped_lock lock(mutex_);
    untuned_ = std::move(entrant);
  } catch (...) {
    is_over_ = true;
    throw;
  }

  bool passes_check(const Candidate& candidate, Entrant& entrant) {
    try {
      const auto [found, seconds] = rig_.check(launcher_of(entrant));
      entrant.trial.seconds = seconds;
      if (!found.empty()) report_fault(candidate.settings, found + " from the untuned result");
      return found.empty();
    } catch (const Error& error) {
      report_fault(candidate.settings, error.what());
      // After a fault on the device, nothing more can run there.
      try {
        device_.synchronize(stream_);
      } catch (const Error&) {
        throw error.note({}, "the search ends here\n{}", fault_text(candidate.settings, "its launch failed"));
      }
      return false;
    }
  }

  double burst(const Entrant& entrant, double seconds) {
    const double launches = std::clamp<double>(seconds / entrant.trial.seconds, 1, kLongestBurst);
    return rig_.seconds(launcher_of(entrant), static_cast<int>(launches));
  }

  /// Whatever disturbs a burst only makes it longer.
  void measure(Entrant& entrant) {
    double& seconds = entrant.trial.seconds;
    if (seconds > kContending * best_seconds_ + kFirstLaunchSeconds) return;
    seconds = best_seconds_ > 0 ? best_seconds_ : kBurstSeconds;
    seconds = burst(entrant, kBurstSeconds);
    for (int more = 1; more < kBursts && (best_seconds_ == 0 || seconds < kContending * best_seconds_); ++more)
      seconds = std::min(seconds, burst(entrant, kBurstSeconds));
  }

  void record(const Evolution::Proposal& proposal, const Trial& trial, bool breeds = true) {
    const std::scoped_lock lock(mutex_);
    if (breeds) evolution_.report(proposal, trial.seconds);
    result_.trials.push_back(trial);
    if (best_seconds_ == 0 || trial.seconds < best_seconds_) best_seconds_ = trial.seconds;
  }

  std::string fault_text(const Settings& settings, const std::string& failure) const {
    const std::string path = candidates_.reproducer(arguments_, settings, failure);
    return render_diagnostic({}, "warning",
                             text("a schedule of '{}' cannot win: {}", function_.declaration().name, failure)) +
           render_diagnostic({}, "note", "it is " + text_of(settings)) +
           render_diagnostic(
               {}, "note",
               "this is a fault of tilec, unless the result depends on the bounds of runs or the order of atomics") +
           (path.empty() ? "" : render_diagnostic({}, "note", text("'tilec replay {}' runs it again", path)));
  }

  void report_fault(const Settings& settings, const std::string& failure) {
    const std::scoped_lock lock(mutex_);
    if (result_.faults.size() < kMostFaults) result_.faults.push_back(fault_text(settings, failure));
  }

  /// The finalists take turns, so that the card's changing clock favours none.
  void hold_finals() {
    std::vector<Entrant*> finalists{&untuned_};
    for (Entrant& leader : leaders_) finalists.push_back(&leader);
    std::mt19937_64 engine(search_.seed);
    const auto has_time_left = [&] { return !is_interrupted_ && watch_.seconds() < search_.seconds; };
    for (size_t round = 0; round < kLeastRounds || (round < kMostRounds && has_time_left()); ++round) {
      std::ranges::shuffle(finalists, engine);
      for (Entrant* finalist : finalists) finalist->times.push_back(burst(*finalist, kFinalBurstSeconds));
    }
    for (Entrant* finalist : finalists) {
      std::ranges::sort(finalist->times);
      finalist->trial.seconds = finalist->times[finalist->times.size() / 2];
      result_.finalists.push_back(finalist->trial);
    }
    std::ranges::sort(result_.finalists, {}, &Trial::seconds);
    result_.untuned = untuned_.trial;
    const bool gains = kLeastGain * result_.finalists.front().seconds < result_.untuned.seconds;
    result_.best = gains ? result_.finalists.front() : result_.untuned;
    const std::string condition = candidates_.condition(settings_in(result_.best.schedule));
    result_.text = text("schedule {} for {}{} {{\n  {};\n}}\n", function_.declaration().name, device_.target()->name,
                        condition.empty() ? "" : "\n    when " + condition,
                        join(lines_of(settings_in(result_.best.schedule)), ";\n  "));
  }

  const Stopwatch watch_;
  const Function& function_;
  Device& device_;
  std::span<const Value> arguments_;
  Stream stream_;
  const Search& search_;
  const Candidates candidates_;
  const Signature signature_;

  static inline std::mutex device_turn_;  // among all of the process's searches; it guards the next two
  Rig rig_;
  std::vector<Entrant> leaders_;

  std::mutex mutex_;  // guards the rest
  Entrant untuned_;
  std::deque<Settings> queue_;
  Evolution evolution_;
  std::set<std::string> met_;
  int started_ = 0, fruitless_ = 0;
  double best_seconds_ = 0;
  Tuning result_;
  std::atomic<bool> is_over_ = false;
  bool is_interrupted_ = false;
};

}  // namespace

Tuning tune(const Function& function, Device& device, std::span<const Value> arguments, Stream stream,
            const Search& search) {
  if (device.target() == nullptr) throw Error({}, "tuning needs a GPU, and these tensors are on the host");
  if (!(search.seconds > 0) || search.trials < 0)
    throw Error({}, "a search cannot take {} seconds or {} trials", search.seconds, search.trials);
  return Tuner(function, device, arguments, stream, search).run();
}

}  // namespace tilec::jit
