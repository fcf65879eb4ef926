// Runs a kernel on host data, on any device: what `tilec run` and the tests do.
//
//   const Function add = Module::from_file("elementwise.tile").kernel("add");
//   const HostArguments given = make_arguments(add, {.sizes = {{"N", 1000}}});
//   const Results got = run(add, device_named("emulate:sm_90"), given);
//   CHECK(differences(got.at("z"), run(add, interpreter(), given).at("z")) == "");
#pragma once

#include "jit/function.h"

namespace tilec::jit {

using HostValue = std::variant<HostTensor, int64_t, double, uint64_t>;
using HostArguments = std::map<std::string, HostValue>;
using Results = std::map<std::string, HostTensor>;

/// The arguments in the order of the declaration's slots.
std::vector<Value> host_values(const Declaration& declaration, const HostArguments& arguments);

/// Copies of host arguments on a device, with the same strides, alignment and aliasing. A required output that is not
/// given is made dense, with all bits clear.
class Staged {
 public:
  Staged(const Function& function, Device& device, const HostArguments& arguments);

  std::span<const Value> values() const { return values_; }
  /// Waits for the device, and copies back the outputs and `inout`s, each with all of its storage.
  Results results() const;

 private:
  Device& device_;
  std::vector<Value> values_;
  Results written_;
  std::map<const std::byte*, std::shared_ptr<void>> copies_;  // by the host storage
};

/// Launches once and waits. The arguments are left as they were.
Results run(const Function& function, Device& device, const HostArguments& arguments);

/// What is known of the arguments to make up.
struct Recipe {
  struct Integers {
    int64_t lo, hi;
    bool sorted = false;  // rising from lo to hi itself, as offsets into `lo..hi` do
  };
  std::map<std::string, int64_t> sizes = {};
  HostArguments given = {};            // a float tensor is rounded to its parameter's type
  std::set<std::string> present = {};  // optional tensors
  std::map<std::string, Integers> integers = {};
  uint64_t seed = 0;
  int64_t row_length = 4096;  // of a typical tensor, where `sizes` leaves it open
};

/// Completes the arguments with seeded random inputs. Throws an Error that names any size or scalar that is missing.
HostArguments make_arguments(const Function& function, const Recipe& recipe, Device& device = interpreter());

/// The checked kernel that a recipe selects. With no target, it is the interpreter's.
Kernel check_for(const Function& function, const Recipe& recipe, const Target* target);

/// What `Recipe::sizes` may name, besides compile-time parameters.
std::vector<std::string> size_names(const Kernel& checked);

/// The arguments of a launch on dense, aligned tensors, made with no data. Sizes that the recipe lacks are large, and
/// meet the `require`s.
Values typical_sample(const Function& function, const Kernel& checked, const Recipe& recipe, const Target& target);

/// The variant for that sample.
Variant typical_variant(const Function& function, const Kernel& checked, const Recipe& recipe, const Target& target,
                        TranslateOptions::Assume assume);

/// The source of the typical variant that a launch would compile.
DeviceSource typical_source(const Function& function, const Recipe& recipe, const Target& target);

/// The narrowest float that a kernel's own arithmetic rounds to, for `differences`.
Scalar working_precision(const Kernel& checked);

}  // namespace tilec::jit
