// Matrix instructions as data: `result[row, column] += a[row, depth] * b[depth, column]`.
#pragma once

#include "target/target.h"
#include "tree/stmt.h"

namespace tilec {

enum class Side : uint8_t { row, column, depth };

/// Where each bit of a register, lane and warp number moves in an operand or a result.
struct Fragment {
  struct Step {
    Side side;
    int stride;
  };
  std::vector<Step> registers, lanes, warps;
};

/// One use of an instruction.
struct MatrixCall {
  int columns;
  bool a_in_registers, a_is_transposed, b_is_transposed;  // transposed: depth is not the contiguous axis
};

struct MatrixInstruction {
  Scalar input, sum;
  int rows, columns, depth;
  /// Above `columns` for an asynchronous instruction, which reads b, and a if asked to, from shared memory and is
  /// called as (sum, a, b, accumulate). Others are called as (sum, a, b) on registers.
  int most_columns;
  Fragment a, b, result;
  std::function<Primitive(const MatrixCall&)> primitive;

  bool is_asynchronous() const { return most_columns > columns; }
  int warps() const { return 1 << result.warps.size(); }
};

std::vector<const MatrixInstruction*> mma_instructions();
std::vector<const MatrixInstruction*> wgmma_instructions();
std::vector<const MatrixInstruction*> mfma_instructions();

/// The type in which a target's matrix units take operands of a type, exactly, if they do.
std::optional<Scalar> matrix_input(const Target& target, Scalar type);

/// How a product's sum lies in the threads. With `rows_first`, warps spread over the rows while there are any, and
/// otherwise evenly over rows and columns.
Layout sum_layout(const Product& product, int warps, bool rows_first);

/// How the operand with the product's rows, or its columns, must lie in registers to give a sum that lies so.
Layout operand_layout(const Product& product, Side side, const Layout& sum);

}  // namespace tilec
