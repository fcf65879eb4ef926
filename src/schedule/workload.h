// What one run of a `parallel` block does, in the terms that the cost model prices. Axes are numbered as in the Survey.
#pragma once

#include "schedule/survey.h"

namespace tilec {

using AxisNumbers = std::vector<size_t>;

bool has(const AxisNumbers& axes, size_t axis);

/// A statement, or several alike. It acts on a tile of its axes once for each trip of its loops.
struct Task {
  AxisNumbers axes, loops;
  int sweeps = 1;  // that do it again, unless its whole axes are held
};

struct ProductTask : Task {
  size_t rows, columns, depth;
  const MatrixInstruction* instruction;  // or null
  Scalar type;
  bool may_swap_sides;
  bool has_computed_rows;  // which are in registers already
  bool has_decoded_rows;   // from a narrower type, in each trip
  bool has_lasting_rows;   // which are the same for each trip, and so may be
  bool continues = false;  // another's sum, in the same registers
};

struct MemoryTask : Task {
  double element_bytes;
  bool writes, is_operand;
  bool varies_with_scalars;  // of the block's
  double straddling;         // the share of its rows that start inside a line of the cache
  bool is_gathered;          // at places that were loaded
  std::optional<size_t> contiguous;
  bool is_encoded;
  int alike = 1;       // loads of the same tensor, this one among them
  Expr most_elements;  // the tensor's, where the axes may count some of them many times
  Tensor tensor;
};

struct ArithmeticTask : Task {
  double operations;  // for each element
};

/// What threads do together for a reduction or a scan.
struct FoldTask : Task {
  AxisNumbers folded;
  int values;
  double operations;  // to combine two
  bool is_scan;
};

/// The lengths that a workload is priced at. A length that varies from run to run is its mean.
struct Lengths {
  std::vector<double> axes;
  std::vector<double> most_elements;  // of each MemoryTask
  double scalar_runs = 1;
};

struct Workload {
  /// An axis of the survey, or after those a scalar loop.
  struct Extent {
    Expr length;
    bool is_parallel = false;
    bool varies = false;  // from run to run
    bool is_moved_by_scalars = false;
    std::optional<size_t> grows_with = {};  // by half of that axis's tile
  };

  Workload(const Parallel& parallel, const Survey& survey, const Axes& held, const Target& target, Facts& facts);

  /// `measure` gives a value to an expression that the host knows, of at least some floor.
  Lengths lengths(const std::function<int64_t(const Expr&, int64_t floor)>& measure) const;

  std::vector<AxisUse> uses;
  std::vector<Extent> extents;
  Expr scalar_runs = integer(1);
  std::vector<ProductTask> products;
  std::vector<MemoryTask> moves;
  std::vector<ArithmeticTask> arithmetic;
  std::vector<FoldTask> folds;
  std::vector<Task> variables;
  int fold_depth = 0;  // the longest chain of reductions, each of which needs the last one's result
};

}  // namespace tilec
