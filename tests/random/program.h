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

enum class Packing : uint8_t { plain, blocked, swizzled };

struct ProgramTensor {
  std::string name;
  Scalar type;
  Role role;
  std::vector<Size> shape;
  std::string fill;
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
};

/// Only the arguments and settings whose names the lines mention count.
struct Program {
  std::vector<Size> sizes;
  std::vector<ProgramTensor> tensors;
  std::vector<ProgramScalar> scalars;
  std::vector<std::string> lines;  // of the body; a compound statement ends at a lone `}` of the same indentation
  std::vector<Setting> settings;
  bool prefers_in_place = false;  // an output is one of the inputs, if the compiler finds that harmless for any

  const ProgramTensor& tensor(const std::string& name) const;
  std::string source() const;
  std::vector<std::string> schedule() const;
  jit::HostArguments arguments() const;
  /// The source, the schedule, the sizes and the placements.
  std::string description() const;

  /// Without the statement that starts at a line.
  Program without_statement(size_t line) const;
};

/// The results of the program depend neither on the schedule nor on the order of evaluation.
/// A brief one has a single block with a single statement, which may hold others, and loads less.
Program generate(uint64_t seed, bool is_brief = false);

}  // namespace tilec::test
