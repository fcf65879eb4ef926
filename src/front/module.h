// The front end's door: source text in, checked kernels out.
#pragma once

#include <map>
#include <set>

#include "tree/stmt.h"

namespace tilec {

/// Finds the file that `import "name";` means in the file `from`, or returns nothing. Equal paths mean one file.
using Importer = std::function<std::optional<SourceFile>(const std::string& name, const std::string& from)>;

/// What a caller knows about one use of a kernel.
struct Instance {
  struct Given {
    std::optional<Scalar> type;
    std::optional<std::vector<int64_t>> extents;
  };
  std::map<std::string, std::string> defines;  // `-D NAME=VALUE`, the value as source text
  std::map<std::string, Given> tensors;        // to infer parameters from; an optional tensor is present if it is here
  std::vector<std::string> settings;           // `--set` lines that may pin a parameter, such as `PARTS=4`
  std::string target;                          // picks the schedules whose pinned parameters count
};

/// A kernel as it is declared, before its parameters are fixed.
struct Declaration {
  struct Slot {
    std::string name;
    bool is_tensor, is_output, is_inout, is_optional;
  };
  std::string name;
  std::vector<std::string> parameters;  // compile-time ones
  std::vector<Slot> slots;              // inputs, then outputs
  bool is_tunable = false;              // a schedule may pin one of its parameters
};

/// A compile-time parameter in one use of its kernel, with its values as source text.
struct FixedParameter {
  std::string name, value;
  std::vector<std::string> choices;  // that the tuner may pick from
  bool is_comparable;                // in a schedule's condition
};

/// A parsed file with all that it imports. Immutable, and safe to share between threads.
class ParsedModule {
 public:
  /// `schedules` are further files, as from `--schedule`, whose schedules come first. Throws every syntax error as one.
  ParsedModule(SourceFile file, const Importer& importer, std::vector<SourceFile> schedules = {});

  /// The root file's own kernels.
  const std::vector<Declaration>& kernels() const;

  /// Every file that was read, the root first.
  std::vector<std::shared_ptr<const SourceFile>> files() const;

  /// Throws all of the kernel's errors as one.
  Kernel check(const std::string& kernel, const Instance& instance) const;

  /// Of a kernel that `check` accepts.
  std::vector<FixedParameter> parameters(const std::string& kernel, const Instance& instance) const;

  /// Of a kernel that `check` accepts: its signature alone, and the conditions of the schedules that decide which
  /// parameters are pinned. None if no schedule could pin any.
  std::optional<Kernel> pinning_conditions(const std::string& kernel, const Instance& instance) const;

  struct Contents;

 private:
  std::shared_ptr<const Contents> contents_;
};

/// Throws the syntax errors of a file, taken alone.
void check_syntax(SourceFile file);

/// The knobs among `--set` lines such as `m.tile=128` or `order=[n, m]`.
std::vector<Knob> parse_knobs(const std::vector<std::string>& settings);

}  // namespace tilec
