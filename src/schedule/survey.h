// What a `parallel` block does with each of its axes: all that the rules for sizing them look at.
#pragma once

#include <set>

#include "analysis/access.h"
#include "passes/sweep.h"
#include "target/target.h"

namespace tilec {

struct AxisUse {
  enum class Kind : uint8_t { parallel, serial, whole };
  Axis axis;
  Kind kind;
  Expr length;
  int64_t given_tile = 0;  // in the source
  std::optional<Obstacle> obstacle;
  int contiguous_bytes = 0;      // of an element, if some access runs through memory along it
  bool is_stored_along = false;  // and one of those is a store
  bool is_misaligned = false;    // or has rows that start off an 8-byte boundary
  int64_t least_tile = 1;        // that covers a few lines of an encoded tensor
  int sinks = 0;                 // statements that consume it
  // Of the matrix instruction whose depth it is.
  int instruction_depth = 0, operand_bytes = 2;
  bool is_scanned = false, is_sorted = false;
  bool has_running_maximum = false;  // if it is looped over
  bool is_plain =
      false;  // parallel, of a length that the host knows, not combined over, and inside all that it indexes
  bool is_divided = false;  // by a constant
  // In a dot: its rows or columns; its depth; or a further axis, which the matrix units have no place for.
  bool is_free = false, is_depth = false, is_beside = false;

  bool is_shifted() const { return is_misaligned && contiguous_bytes <= kWidestShiftedBytes; }
  /// Whether what lies past a tensor's end along it can only reach results that are not stored.
  bool may_ignore_overhang() const { return is_plain && is_free && !obstacle; }
  bool is_in_dot() const { return is_free || is_depth; }
};

struct DotUse {
  Axes result;
  Axis rows, columns, depth;
  bool on_matrix_units;
};

struct Survey {
  Survey(const Parallel& parallel, const Target& target, Bounds& bounds);

  size_t number_of(const Axis& axis) const { return numbers_.at(axis); }
  AxisUse& use_of(const Axis& axis) { return axes[number_of(axis)]; }

  std::vector<AxisUse> axes;      // in order of declaration
  std::vector<Expr> scalar_runs;  // the lengths of the block's scalar variables
  std::vector<std::string> loops, tensors, written;
  std::vector<Symbol> loaded;  // the values that are loads
  std::vector<Axes> shapes;    // of its statements
  Axes outer_product;          // a shape that no access has all of, so that what it loads is reused
  std::vector<DotUse> dots;
  std::vector<Symbol> operands;    // of its dots
  int loads = 0;                   // of the arguments
  int narrowest_bytes = 4;         // of the elements that it loads and stores
  bool converts_operands = false;  // the threads must work on something narrow before a dot can take it

 private:
  void add_range(const Range& range, AxisUse::Kind kind, Bounds& bounds);
  void note_indices(const Access& load, Bounds& bounds);
  void add_dot(const Expr& dot, const Target& target);
  void add_shape(const Axes& shape);

  std::unordered_map<Axis, size_t> numbers_;
  std::set<Axes> known_shapes_;
};

}  // namespace tilec
