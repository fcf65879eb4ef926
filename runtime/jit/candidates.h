// The legal schedules of one call: its space, with the kernel's `in [...]` parameters, less what the caller has pinned.
// Written schedules play no part. It needs no GPU, and every method is thread-safe.
#pragma once

#include <cmath>
#include <mutex>

#include "jit/function.h"
#include "jit/plan.h"
#include "schedule/space.h"

namespace tilec::jit {

/// A size's value, and the range of those that are tuned as one with it: up to the next power of two.
struct Size {
  Symbol symbol;
  int64_t value, least, most;
};
std::vector<Size> sizes_of(const Kernel& checked, const Inputs& inputs);

struct Candidate {
  Settings settings;  // every choice, the parameters' too
  std::shared_ptr<const Kernel> checked;
  Variant variant;
};

class Candidates {
 public:
  Candidates(const Function& function, Device& device, std::span<const Value> arguments);

  const Inputs& inputs() const { return inputs_; }
  const Candidate& untuned() const { return untuned_; }
  const Space& space() const { return space_; }

  /// The compiler chooses what the settings leave open. Throws an Error if they are refused.
  Candidate make(const Settings& settings, size_t runners_up = 0, std::optional<int> most_spilled = {}) const;
  /// None if the point is refused, would spill registers or is predicted to take longer than the limit, even with the
  /// compiler choosing what follows from the rest.
  std::optional<Candidate> at(const Point& point, double most_seconds = HUGE_VAL) const;

  /// The `in [...]` parameters: as the settings have them, or else as a launch would.
  Settings parameters_in(const Settings& settings) const;

  /// For a schedule's `when`: the same compile-time parameters, and sizes between the same powers of two. Where
  /// the settings' own parameters change what the kernel requires, only these very sizes are known to meet that.
  std::string condition(const Settings& settings = {}) const;
  /// Saves a file with which `tilec replay` checks a schedule on random tensors like the arguments. Returns its path.
  std::string reproducer(std::span<const Value> arguments, const Settings& settings, const std::string& failure) const;

 private:
  std::shared_ptr<const Kernel> checked_for(const Settings& parameters) const;
  TranslateOptions options_for(const Kernel& checked, Settings settings) const;

  const Function function_;
  const Target& target_;
  const Instance instance_;
  const Kernel& declared_;  // as a launch checks it
  const std::vector<FixedParameter> parameters_;
  const Settings pinned_;
  const Inputs inputs_;
  mutable std::mutex mutex_;
  mutable std::map<Settings, std::shared_ptr<const Kernel>> kernels_;
  const Candidate untuned_;
  Space space_;
};

}  // namespace tilec::jit
