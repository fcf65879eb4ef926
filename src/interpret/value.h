// The interpreter's values: a number for each element of a box of axes.
//
// A large value is not held. It keeps the way to compute any window of itself, and whatever consumes it goes window by
// window, so `sum[i, j](x[i] * x[j])` needs memory for `x` and not for its square.
#pragma once

#include "tree/expr.h"
#include "tree/scalar_series.h"

namespace tilec::interpreter {

/// Consecutive indices of an axis.
struct Extent {
  const AxisInfo* axis;
  int64_t begin, size;

  bool operator==(const Extent&) const = default;
};

/// Elements in row-major order. The axes may stand in any order.
using Box = std::vector<Extent>;
using Numbers = std::vector<Number>;

/// The most elements in a window.
constexpr int64_t window_limit = 1 << 16;

int64_t saturating_product(int64_t a, int64_t b);
int64_t count_of(const Box& box);
Box joined(Box box, const Box& more);          // followed by the axes that it lacks
Box shared(const Box& box, const Box& other);  // only the axes that the other has too
Box apart(const Box& box, const Box& other);   // only the rest

/// `m=3`, and so on for each axis, of the element at a position.
std::vector<std::string> coordinates(const Box& box, int64_t position);

/// Cuts a box into windows of at most `limit` elements, which follow each other in its order. An empty box has none.
void each_window(const Box& box, const std::function<void(const Box&)>& action, int64_t limit = window_limit);

/// Immutable and cheap to copy. Only a scalar may be shared between threads.
class Value {
 public:
  /// Gives the elements of a window, which has the value's axes in any order.
  using Recipe = std::function<Numbers(const Box& window)>;

  Value() = default;
  explicit Value(Number scalar) : scalar_(scalar) {}
  Value(Box box, Numbers elements);
  /// Runs the recipe now if the box is small, and otherwise whenever a window is wanted.
  static Value computed(Box box, Recipe recipe);

  bool is_scalar() const { return !tile_; }
  Number scalar() const { return scalar_; }
  const Box& box() const;

  /// The same value with all of its elements in memory.
  Value held() const { return over(box()); }

  /// The value laid out as a window that has at least its axes. A scalar stays one.
  Value over(const Box& window) const;
  /// The elements of a result of `over`, for as long as that object lives.
  Series series() const&;
  Series series() const&& = delete;
  /// Likewise, as a copy in which a scalar is repeated.
  Numbers elements(const Box& window) const;

 private:
  struct Tile;

  Number scalar_{};
  std::shared_ptr<Tile> tile_;
};

}  // namespace tilec::interpreter
