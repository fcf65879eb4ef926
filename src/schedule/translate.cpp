#include "schedule/translate.h"

#include <algorithm>
#include <chrono>

#include "passes/passes.h"
#include "schedule/planner.h"

namespace tilec {
namespace {

class Translator {
 public:
  Translator(const Kernel& checked, const Target& target, const TranslateOptions& options)
      : kernel_(checked), target_(target), options_(options), facts_(checked, options.sample, options.assume) {}

  Variant translate() {
    try {
      run(early_passes(), kernel_);
      fit_first_schedule();
      run(late_passes(), kernel_);
    } catch (...) {
      report();
      throw;
    }
    report();
    return {std::move(kernel_), facts_.assumptions(), facts_.choices(), description_, facts_.assumes_sizes()};
  }

 private:
  struct Step {
    const char* pass;
    Kernel result;
    double seconds;
  };

  void run(std::span<const Pass> passes, Kernel& kernel) {
    for (const Pass& pass : passes) {
      const auto start = std::chrono::steady_clock::now();
      try {
        pass.run(kernel, {target_, facts_, schedule_});
        const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
        if (options_.observe) steps_.push_back({pass.name, kernel, elapsed.count()});
        verify(kernel, pass.form);
      } catch (const std::logic_error& error) {
        throw InternalError("in the pass `{}`: {}", pass.name, error.what());
      }
    }
  }

  void report() const {
    for (const Step& step : steps_) options_.observe(step.pass, step.result, step.seconds);
  }

  /// The first written schedule whose condition holds and which can serve the arguments, or else none.
  void fit_first_schedule() {
    for (const WrittenSchedule& written : std::vector(kernel_.schedules)) {
      const bool is_for_target = written.target.empty() || target_.name == written.target;
      if (!is_for_target || (written.when && !facts_.likely(written.when))) continue;
      try {
        return fit(written.knobs);
      } catch (const Unservable&) {
        continue;
      }
    }
    fit({});
  }

  void fit(std::vector<Knob> knobs) {
    knobs.insert(knobs.end(), options_.knobs.begin(), options_.knobs.end());
    // The variant that serves any arguments can copy them in one way only.
    if (options_.assume == Assume::nothing) std::erase_if(knobs, [](const Knob& knob) { return knob.name == "via"; });
    Bounds bounds(facts_, kernel_);
    std::map<int, Planner> planners;
    each_on_host<Parallel>(kernel_.body, [&](const Parallel& parallel, const Stmt& stmt) {
      planners.try_emplace(parallel.number, parallel, stmt.where, knobs, target_, bounds);
    });
    for (const Knob& knob : options_.knobs) {
      if (!planners.contains(knob.block))
        throw Error(knob.where, "`{}` has no `parallel` block {}", kernel_.name, knob.block);
    }
    for (bool fits = false; !fits;) {
      steps_.resize(std::min(steps_.size(), early_passes().size()));
      for (const auto& [number, planner] : planners) schedule_[number] = planner.schedule();
      Kernel attempt = kernel_;
      run(middle_passes(), attempt);
      fits = true;
      each_launch(attempt, [&](const Launch& launch) { fits &= planners.at(launch.number).accepts(launch); });
      if (fits) kernel_ = std::move(attempt);
    }
    for (const auto& [number, planner] : planners) description_ += number > 0 ? planner.to_string() : "";
  }

  Kernel kernel_;
  const Target& target_;
  const TranslateOptions& options_;
  Facts facts_;
  Schedule schedule_;
  std::string description_;
  std::vector<Step> steps_;
};

}  // namespace

Variant translate(const Kernel& checked, const Target& target, const TranslateOptions& options) {
  return Translator(checked, target, options).translate();
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const std::span<const Pass> passes : {early_passes(), middle_passes(), late_passes()}) {
    for (const Pass& pass : passes) names.emplace_back(pass.name);
  }
  return names;
}

}  // namespace tilec
