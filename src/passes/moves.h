// What follows from a statement's layout: the instructions that move its data, and where its results end up.
#pragma once

#include "analysis/access.h"
#include "layout/layout.h"
#include "target/target.h"

namespace tilec {

/// How a thread makes an access, a few registers at a time.
struct Move {
  Layout walk;                       // with the registers that move together first
  std::vector<Digit> address_lanes;  // whose element each lane gives the address of
  Vector vector;                     // its width counts the registers that move together
  int matrices = 0;                  // if not 0, the warp moves this many 8 x 8 matrices
  bool is_transposed = false;
  int sharing = 1;       // of a move with no vector: the registers in a row that get the same element
  int lanes_in_row = 1;  // whose vectors are neighbours
};

/// How many of the first registers a load fills with one and the same element.
int shared_run(const Access& access, const Layout& layout, Bounds& bounds);

/// Plans within the first `registers` registers, or all if that is 0.
Move plan_move(const Access& access, const Layout& layout, const Target& target, Bounds& bounds, int registers = 0);

/// An operand's layout with the registers of one instruction's depth first, and how many those are.
std::pair<Layout, int> by_depth_steps(Layout operand, const Product& product);

bool is_asynchronous_product(const Stmt& stmt);
inline bool awaits_products(const Stmt& stmt) { return is_sync(stmt, Sync::Kind::await_products); }

/// Whether it may stand between asynchronous products and their wait.
inline bool joins_products(const Stmt& stmt) {
  return stmt.as<Product>() || stmt.as<Array>() || is_sync(stmt, Sync::Kind::acquire);
}

/// Whether some product in the block loads its operands' fragments into registers.
bool has_synchronous_product(const Block& block);

/// The box that each warp stages and sends at a time in a TMA store.
struct Piece {
  Axis outer, inner;
  int rows, columns;
  Layout walk;  // with one piece's registers first
  int registers;
};
std::optional<Piece> plan_piece(const Box& box, Scalar type, const Layout& layout);

/// A Fold combines registers and lanes. If its results have an axis that its layout lacks, that one numbers the warps.
Layout result_layout(const Fold& fold, const Layout& layout);

/// Moves values between threads wherever two layouts meet, or warps share a reduction.
void convert_between_layouts(Block& body);

/// The axis that an index is, alone or modulo a power of two.
Axis plain_axis(const Expr& index);
/// The same, or divided by a power of two.
Axis digits_axis(const Expr& index);

/// Of a store to a tensor that each block of a cluster has: the index `i % share` that sends each element to the block
/// `i / share` alone. If it is null, every block gets every element.
Expr scattered_index(const Access& access);

}  // namespace tilec
