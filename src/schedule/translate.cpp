#include "schedule/translate.h"

#include <algorithm>
#include <chrono>
#include <sstream>

#include "passes/passes.h"
#include "schedule/planner.h"

namespace tilec {
namespace {

std::set<std::string> axis_names(const Kernel& kernel) {
  std::set<std::string> names;
  each_stmt(kernel.body, [&](const Stmt& stmt) {
    if (const auto* whole = stmt.as<WholeAxis>()) names.insert(whole->axis->name);
    if (const auto* loop = stmt.as<For>()) names.insert(loop->range.name());
    const auto* parallel = stmt.as<Parallel>();
    if (parallel == nullptr || parallel->number <= 0) return;
    for (const Parallel::Level& level : parallel->levels) names.insert(level.range.name());
  });
  return names;
}

/// Passes copy statements all the time, and each copy counts a reference to its file. With a count of their own,
/// translations on different threads do not wait for each other.
void count_files_apart(Kernel& kernel) {
  const auto own = std::make_shared<std::set<std::shared_ptr<const SourceFile>>>();
  each_block(kernel.body, [&](Block& block) {
    for (Stmt& stmt : block) stmt.where.file = {own, own->insert(stmt.where.file).first->get()};
  });
}

class Translator {
 public:
  Translator(const Kernel& checked, const Target& target, const TranslateOptions& options)
      : kernel_(checked), target_(target), options_(options), facts_(checked, options.sample, options.assume) {
    count_files_apart(kernel_);
  }

  Variant translate() {
    try {
      const std::set<std::string> written = axis_names(kernel_);
      run(early_passes(), kernel_);
      std::ranges::set_difference(axis_names(kernel_), written, std::inserter(made_axes_, made_axes_.end()));
      fit_first_schedule();
      if (options_.most_spilled && spilled_registers(kernel_, target_) > *options_.most_spilled)
        throw Error(kernel_.where, "this schedule would spill registers");
      run(late_passes(), kernel_);
    } catch (...) {
      report();
      throw;
    }
    report();
    return {std::move(kernel_),   facts_.assumptions(), facts_.choices(), description_, facts_.useful_sizes(),
            facts_.preferences(), estimates_,           seconds_,         runners_up_,  warnings_};
  }

  double predict() {
    only_plans_ = true;
    run(early_passes(), kernel_);
    fit_first_schedule();
    return seconds_;
  }

 private:
  /// The block of the source that a block is, or is a part of.
  struct Origin {
    int number;
    std::vector<Knob> knobs;
    std::optional<Split> split;
    bool is_flattened = false;
  };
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
        // A broken tree stays broken, so only a dump needs to know which pass broke it.
        if (options_.observe || &pass == &passes.back()) verify(kernel, pass.form);
      } catch (const std::logic_error& error) {
        throw InternalError("in the pass '{}': {}", pass.name, error.what());
      }
    }
  }

  void report() const {
    for (const Step& step : steps_) options_.observe(step.pass, step.result, step.seconds);
  }

  /// The first written schedule whose condition holds and which can serve the arguments, or else none.
  void fit_first_schedule() {
    for (const WrittenSchedule& written : std::vector(kernel_.schedules)) {
      const std::vector<std::string> names = target_names();
      if (!written.target.empty() && std::find(names.begin(), names.end(), written.target) == names.end()) {
        throw Error(written.where, "there is no target '{}'", written.target).help("the targets are {}", join(names));
      }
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
    for (const Knob& later : options_.knobs) {
      std::erase_if(knobs,
                    [&](const Knob& knob) { return knob.block == later.block && spelling(knob) == spelling(later); });
      knobs.push_back(later);
    }
    // The variant that serves any arguments can copy them in one way only.
    if (options_.assume == Assume::nothing) std::erase_if(knobs, [](const Knob& knob) { return knob.name == "via"; });
    Kernel planned = kernel_;
    if (unroll_short_axes(planned, knobs, facts_)) simplify_checked(planned, {target_, facts_, schedule_});
    std::map<int, Origin> origins;
    int last_number = 0;
    each_on_host<Parallel>(planned.body, [&](const Parallel& parallel, const Stmt&) {
      last_number = std::min(last_number, parallel.number);
      Origin& origin = origins[parallel.number] = {parallel.number};
      std::copy_if(knobs.begin(), knobs.end(), std::back_inserter(origin.knobs),
                   [&](const Knob& knob) { return knob.block == parallel.number; });
    });
    for (const Knob& knob : options_.knobs) {
      if (!origins.contains(knob.block))
        throw Error(knob.where, "'{}' has no 'parallel' block {}", kernel_.name, knob.block);
    }
    Bounds bounds(facts_, planned);
    std::map<int, Planner> planners;
    plan(planned.body, origins, last_number, bounds, planners);
    const auto take_schedules = [&] {
      for (const auto& [number, planner] : planners) schedule_[number] = planner.schedule();
    };
    for (bool fits = only_plans_; !fits;) {
      steps_.resize(std::min(steps_.size(), early_passes().size()));
      take_schedules();
      Kernel attempt = planned;
      run(middle_passes(), attempt);
      fits = true;
      each_launch(attempt, [&](const Launch& launch) { fits &= planners.at(launch.number).accepts(launch); });
      if (fits) kernel_ = std::move(attempt);
    }
    take_schedules();
    describe(planned, origins, planners);
    // The variant that serves any arguments goes without much that the others have.
    if (!only_plans_ && options_.assume != Assume::nothing) warn_of_unmet(knobs, origins, planners);
  }

  /// A knob has had its effect if it did in any of its block's launches, but one that only merges.
  void warn_of_unmet(const std::vector<Knob>& knobs, const std::map<int, Origin>& origins,
                     const std::map<int, Planner>& planners) {
    for (const Knob& knob : knobs) {
      std::optional<Unmet> unmet;
      bool is_met = false;
      for (const auto& [number, planner] : planners) {
        if (origins.at(number).number != knob.block || !planner.is_pinned(spelling(knob))) continue;
        unmet = planner.unmet(knob);
        is_met |= !unmet;
      }
      if (unmet && !is_met) warnings_.push_back(unmet->warning(knob));
    }
  }

  /// Drops the lines about axes that a pass made, which no schedule can name.
  std::string nameable(const std::string& description) const {
    std::istringstream lines(description);
    std::string kept;
    for (std::string line; std::getline(lines, line);) {
      const std::string_view knob = std::string_view(line).substr(0, line.find(' '));
      const std::string_view owner = knob.substr(0, knob.rfind('.'));
      if (!made_axes_.contains(std::string(owner.substr(owner.find('.') + 1)))) kept += line + "\n";
    }
    return kept;
  }

  /// Of the launches that the sample makes.
  double seconds_of(const Block& host) const {
    double seconds = 0;
    for (const Stmt& stmt : host) {
      if (const auto* parallel = stmt.as<Parallel>())
        seconds += std::ranges::find(estimates_, parallel->number, &Estimate::block)->seconds;
      if (const auto* branch = stmt.as<If>()) {
        const bool is_taken = !facts_.knows(branch->condition) || facts_.peek(branch->condition) != 0;
        seconds += seconds_of(is_taken ? branch->then : branch->otherwise);
      }
    }
    return seconds;
  }

  void describe(Kernel& planned, const std::map<int, Origin>& origins, const std::map<int, Planner>& planners) {
    // Of a split block's launches, the first does the most.
    std::set<int> described;
    std::optional<Estimate> longest;
    std::string of_longest;
    each_on_host<Parallel>(planned.body, [&](const Parallel& parallel, const Stmt&) {
      const Planner& planner = planners.at(parallel.number);
      Estimate& estimate = estimates_.emplace_back(planner.estimate());
      estimate.block = parallel.number;
      const int number = origins.at(parallel.number).number;
      if (number <= 0 || !described.insert(number).second) return;
      const std::string lines = nameable(planner.to_string(number));
      description_ += lines;
      if (!longest || estimate.seconds > longest->seconds) longest = estimate, of_longest = lines;
    });
    seconds_ = seconds_of(planned.body);
    if (!longest || options_.runners_up == 0) return;
    runners_up_ = planners.at(longest->block).runners_up(origins.at(longest->block).number, options_.runners_up);
    for (RunnerUp& other : runners_up_) {
      other.schedule =
          std::string(description_).replace(description_.find(of_longest), of_longest.size(), nameable(other.schedule));
      other.seconds += seconds_ - longest->seconds;
    }
  }

  /// Gives each block a planner. One that its planner has rewritten is planned again.
  void plan(Block& host, std::map<int, Origin>& origins, int& last_number, Bounds& bounds,
            std::map<int, Planner>& planners) {
    for (size_t i = 0; i < host.size();) {
      if (host[i].as<If>()) {
        for (Block* side : blocks_of(host[i])) plan(*side, origins, last_number, bounds, planners);
      }
      auto* parallel = host[i].as<Parallel>();
      if (parallel == nullptr) {
        ++i;
        continue;
      }
      Origin origin = origins.at(parallel->number);
      const bool pins_copies = std::ranges::any_of(origin.knobs, [&](const Knob& knob) {
        return knob.name == "via" && std::ranges::any_of(kernel_.arguments, [&](const Argument& argument) {
                 return argument.tensor && argument.tensor->role == Role::input &&
                        argument.tensor->name == knob.subject;
               });
      });
      if (Block copies =
              pins_copies || !target_.async_copies ? Block() : realign_operands(host[i], facts_, last_number);
          !copies.empty()) {
        each_stmt(copies, [&](const Stmt& stmt) {
          bounds.learn(stmt);
          if (const auto* made = stmt.as<Parallel>()) origins[made->number] = {made->number};
        });
        host.insert(host.begin() + static_cast<std::ptrdiff_t>(i), copies.begin(), copies.end());
        continue;
      }
      Planner planner(*parallel, host[i].where, origin.knobs, origin.split, origin.is_flattened, target_, bounds,
                      options_.runners_up != 0);
      Block rewritten;
      if (planner.wanted_split()) {
        origin.split = planner.wanted_split();
        rewritten = split_axis(host[i], *origin.split, facts_, last_number);
      } else if (planner.wants_flattening() && flatten_axes(*parallel, facts_)) {
        origin.is_flattened = true;
        rewritten = {host[i]};
      } else {
        for (auto& [number, other] : origins) {
          if (other.number == origin.number)
            std::ranges::copy(planner.sizes_to_share(), std::back_inserter(other.knobs));
        }
        planners.emplace(parallel->number, std::move(planner));
        ++i;
        continue;
      }
      each_stmt(rewritten, [&](const Stmt& stmt) {
        bounds.learn(stmt);
        if (const auto* made = stmt.as<Parallel>()) origins[made->number] = origin;
      });
      const auto place = host.erase(host.begin() + static_cast<std::ptrdiff_t>(i));
      host.insert(place, rewritten.begin(), rewritten.end());
    }
  }

  Kernel kernel_;
  const Target& target_;
  const TranslateOptions& options_;
  Facts facts_;
  Schedule schedule_;
  bool only_plans_ = false;
  std::set<std::string> made_axes_;
  std::string description_;
  std::vector<Estimate> estimates_;
  double seconds_ = 0;
  std::vector<RunnerUp> runners_up_;
  std::vector<std::string> warnings_;
  std::vector<Step> steps_;
};

}  // namespace

Variant translate(const Kernel& checked, const Target& target, const TranslateOptions& options) {
  return Translator(checked, target, options).translate();
}

int spilled_registers(const Kernel& allocated, const Target& target) {
  int most = 0;
  each_on_host<Launch>(allocated.body, [&](const Launch& launch, const Stmt&) {
    most = std::max(most, launch.registers + kSpareRegisters - register_budget(launch, target));
  });
  return most;
}

double predict(const Kernel& checked, const Target& target, const TranslateOptions& options) {
  return Translator(checked, target, options).predict();
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const std::span<const Pass> passes : {early_passes(), middle_passes(), late_passes()}) {
    for (const Pass& pass : passes) names.emplace_back(pass.name);
  }
  return names;
}

}  // namespace tilec
