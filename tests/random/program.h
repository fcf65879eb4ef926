// A generated kernel with its schedule and its data, in a form from which statements can be dropped.
#pragma once

#include "jit/run.h"
#include "support/placement.h"
#include "tree/expr.h"

namespace tilec::test {

struct Size {
  std::string name;  // or a literal
  int64_t value;
  bool is_constant = false;  // a compile-time parameter
};

/// A compile-time parameter. Wherever the manual says that a value must lose, the program offers a wrong one.
struct Parameter {
  enum class Way : uint8_t { by_default, listed_first, defined, set, scheduled, inferred };
  std::string name, value, wrong;
  Way way;
};

enum class Packing : uint8_t { plain, paired, blocked, swizzled };

struct ProgramTensor {
  std::string name;
  Scalar type;
  Role role;
  std::vector<Size> shape;
  std::string type_name, encoding, fill;  // the first two may be parameters
  Packing packing = Packing::plain;
  Placement placement = Placement::dense;
  int64_t lo = 0, hi = 1;  // an input holds whole numbers in `lo..hi`
  bool is_sorted = false;
  bool repeats = false;  // its first stride is 0
  bool is_optional = false, is_absent = false;
  uint64_t seed = 0;
};

struct ProgramScalar {
  std::string name;
  Scalar type;
  int64_t value;
  bool is_default;
};

struct Setting {
  std::string subject, line;
  bool is_written = false;  // in the `schedule` block, and not as a `--set` line
};

/// The `schedule` block, which holds the written settings and the scheduled parameters.
struct ScheduleBlock {
  enum class Home : uint8_t { kernels_file, library_file, own_file } home = Home::kernels_file;
  bool names_target = false, has_condition = false;
  bool has_rivals = false;  // blocks before it that do not apply, and one after it
};

/// Only the arguments, parameters and settings whose names the lines mention count.
struct Program {
  std::vector<Size> sizes;
  std::vector<Parameter> parameters;
  std::vector<ProgramTensor> tensors;
  std::vector<ProgramScalar> scalars;
  std::vector<std::string> lines;  // of the body; a compound statement ends at a lone `}` of the same indentation
  std::vector<Setting> settings;
  ScheduleBlock block;
  bool imports = false;           // what it uses, instead of defining that in its own file
  bool prefers_in_place = false;  // an output is one of the inputs, if the compiler finds that harmless for any

  const ProgramTensor& tensor(const std::string& name) const;
  /// The interpreter has no target.
  jit::Sources sources(const Target* target) const;
  jit::Options options() const;
  std::vector<Setting> schedule() const;
  jit::HostArguments arguments() const;
  /// The files, the options, the sizes and the placements.
  std::string description(const Target* target) const;

  /// In one file, with no schedule, and with each parameter's value as its default.
  Program plain() const;
  /// Without the statement that starts at a line.
  Program without_statement(size_t line) const;
};

/// Whether the name stands in the source as a whole word.
bool mentions(const std::string& source, const std::string& name);

/// The definitions of the functions, constants and encodings that a kernel mentions.
std::string library_for(const std::string& kernel);

/// The results of the program depend neither on the schedule nor on the order of evaluation.
/// A brief one has a single block with a single statement, which may hold others, and loads less.
Program generate(uint64_t seed, bool is_brief = false);

}  // namespace tilec::test
