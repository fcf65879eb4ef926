// How a load or a store walks through memory.
#pragma once

#include "analysis/bounds.h"

namespace tilec {

constexpr int kVectorBytes = 16;                    // the most that a thread moves at once
constexpr int kLineBytes = 128, kSectorBytes = 32;  // of the cache

/// A load, store or atomic, with stored indices.
struct Access {
  Tensor tensor;
  std::vector<Expr> indices;
  Expr mask;
  bool writes = false;
  Axes fill_axes = {};  // of a load

  static Access of(const Expr& load) {
    return {load->tensor(), load->indices(), load->mask(), false, load->fill()->axes};
  }
  bool is_on_chip() const { return tensor->role == Role::on_chip; }
};

inline bool fills_zero(const Expr& load) { return same(load->fill(), zero(load->type)); }

/// A statement's own accesses: its loads, then its store.
std::vector<Access> accesses_of(const Stmt& stmt);

/// A stored dimension's stride, which is a constant where the facts allow.
Expr stride_of(const Tensor& tensor, size_t dimension, Facts& facts);

/// The stored dimension that most likely has unit stride.
std::optional<size_t> unit_dimension(const Tensor& tensor, Facts& facts);

/// The condition that every row which an access may reach starts on a boundary of so many bytes.
Expr rows_are_aligned(const Access& access, size_t unit, int bytes);

/// The axis along which neighbours most likely lie side by side, or null.
Axis contiguous_axis(const Access& access, Facts& facts);
/// The same, with the step along it that leads to the next element in memory. Only an encoding makes that more than 1.
Digit contiguous_digit(const Access& access, Facts& facts);

/// Sorts digits by how far they most likely lead through memory.
std::vector<Digit> memory_order(const Access& access, std::vector<Digit> digits, Facts& facts);

/// Misaligned elements that are wider than this move faster singly, with neighbouring lanes side by side.
constexpr int kWidestShiftedBytes = 2;

struct Vector {
  int width = 1;
  /// If not, a vector lies wholly within the mask when its two ends do.
  bool has_uniform_mask = true;
  bool is_shifted = false;  // it starts anywhere, and is cut from aligned ones
};

/// The most elements along a sized axis, up to `limit` and 16 bytes, that one aligned access can move.
Vector widest_vector(const Access& access, const Axis& axis, int limit, Bounds& bounds);

/// Whether an axis leads through neighbours in memory, of which the mask lets one unbroken stretch through, in a
/// tensor whose first and last elements are its ends in memory.
bool is_one_stretch(const Access& access, const Axis& axis, Bounds& bounds);

/// The widest vector, or else 16 bytes that start anywhere, where no aligned access of half that will do. A store needs
/// some `lanes` to have neighbouring vectors.
Vector fastest_vector(const Access& access, const Axis& axis, int limit, int lanes, Bounds& bounds);

/// Whether each aligned run of so many neighbours along an axis meets one element, as the runs of a block meet its
/// scale.
bool is_same_within(const Access& access, const Axis& axis, int run, Bounds& bounds);

/// The longest such run that is a power of two.
int repeating_run(const Access& access, const Axis& axis, Bounds& bounds);

/// Whether no two trips of a loop reach the same element.
bool differs_each_trip(const Access& access, const Loop& loop);

/// How many elements past a 16-byte boundary an element of a tensor lies, give or take whole vectors.
Expr place_in_memory(const Tensor& tensor, const std::vector<Expr>& indices, Facts& facts);

constexpr int kLongestBox = 256;  // along each dimension

/// An access that TMA can make: one dimension runs along each axis, and the first axis is contiguous.
struct Box {
  std::vector<size_t> dimensions;  // innermost first
  std::vector<Expr> corner;        // for each of them, where the tile starts
  Axes along;                      // and its axis, or null
  Expr residue;                    // the part of the mask that clipping to the tensor does not give
};
std::optional<Box> box_of(const Access& access, Bounds& bounds);

/// The scalar condition under which a mask holds for every element, or null if there is none.
Expr throughout(const Expr& mask, Bounds& bounds);

}  // namespace tilec
