#include "passes/moves.h"

#include <algorithm>
#include <bit>

#include "layout/banks.h"
#include "target/matrix.h"

namespace tilec {

Axis plain_axis(const Expr& index) {
  const bool is_digit =
      index->op == Op::mod && std::has_single_bit(static_cast<uint64_t>(integer_value(index->args[1]).value_or(0)));
  const Expr& inner = is_digit ? index->args[0] : index;
  return inner->op == Op::axis_index ? inner->axis() : nullptr;
}

Expr scattered_index(const Access& access) {
  const auto found = std::find_if(access.indices.begin(), access.indices.end(),
                                  [](const Expr& index) { return index->op == Op::mod && !index->axes.empty(); });
  return found == access.indices.end() ? nullptr : *found;
}

Axis digits_axis(const Expr& index) {
  return plain_axis(index->op == Op::div && index->args[0]->op == Op::axis_index ? index->args[0] % index->args[1]
                                                                                 : index);
}

int shared_run(const Access& access, const Layout& layout, Bounds& bounds) {
  if (access.writes || access.is_on_chip() || layout.registers.empty()) return 1;
  const Axis& axis = layout.registers[0].axis;
  const int run = run_along(layout.registers, axis);
  return run > 1 && is_same_within(access, axis, run, bounds) ? run : 1;
}

Move plan_move(const Access& access, const Layout& layout, const Target& target, Bounds& bounds, int registers) {
  Layout head = layout;
  while (registers != 0 && count_of(head.registers) > registers) head.registers.pop_back();
  const Digit next = contiguous_digit(access, bounds.facts());
  const Axis& axis = next.axis;
  Move move{led_by(head, axis, kVectorBytes / bytes_of(access.tensor->type), next.stride), layout.lanes};
  const int in_registers = run_along(move.walk.registers, axis, next.stride);
  // All of a warp's lanes take part in a shifted store.
  if (!is_replicated({{}, layout.lanes, {}}))
    move.lanes_in_row = run_along(layout.lanes, axis, kVectorBytes / bytes_of(access.tensor->type));
  move.vector = fastest_vector(access, axis, in_registers, move.lanes_in_row, bounds);

  if (access.writes && access.tensor->copies > 1) {
    const Axis shared_out = scattered_index(access) ? plain_axis(scattered_index(access)) : axis;
    if (shared_out == axis || move.vector.width * bytes_of(access.tensor->type) < 8) return {layout, layout.lanes};
    return move;
  }
  if (const int run = move.vector.width == 1 ? shared_run(access, head, bounds) : 1; run > 1)
    return {layout, layout.lanes, {}, 0, false, run};
  const bool is_plain = std::all_of(access.indices.begin(), access.indices.end(),
                                    [](const Expr& index) { return index->axes.empty() || plain_axis(index); });
  const bool has_instruction =
      access.writes ? target.matrix_stores && !is_replicated({{}, layout.lanes, {}}) : target.matrix_loads;
  const int per_word = 32 / bits_of(access.tensor->type);
  if (has_instruction && access.is_on_chip() && per_word > 0 && is_true(access.mask) && is_plain &&
      move.vector.width <= per_word && widest_vector(access, axis, 4 * per_word, bounds).width == 4 * per_word) {
    if (const std::optional<MatrixMove> matrices = matrix_move(head, axis, per_word);
        matrices && per_word * matrices->matrices > 1) {
      move = {matrices->data,
              matrices->row_lanes,
              {per_word * matrices->matrices},
              matrices->matrices,
              matrices->transposed};
    }
  }
  move.walk.registers.insert(move.walk.registers.end(), layout.registers.begin() + std::ssize(head.registers),
                             layout.registers.end());
  return move;
}

std::pair<Layout, int> by_depth_steps(Layout operand, const Product& product) {
  const auto in_one_step = [&](const Digit& d) {
    return d.axis != product.depth || d.stride < product.instruction->depth;
  };
  const auto end = std::stable_partition(operand.registers.begin(), operand.registers.end(), in_one_step);
  const int registers = count_of({operand.registers.begin(), end});
  return {operand, registers};
}

bool is_asynchronous_product(const Stmt& stmt) {
  return stmt.as<Product>() && stmt.as<Product>()->instruction->is_asynchronous();
}

bool has_synchronous_product(const Block& block) {
  return any_stmt(block, [](const Stmt& stmt) { return stmt.as<Product>() && !is_asynchronous_product(stmt); });
}

std::optional<Piece> plan_piece(const Box& box, Scalar type, const Layout& layout) {
  constexpr int kPieceBytes = 2048;
  constexpr int kShortestSide = 16;
  Axes axes = without(box.along, {nullptr});
  if (axes.size() != 2 || is_replicated(layout)) return std::nullopt;
  const auto run_in_warp = [&](const Axis& axis, int limit) {
    int run = 1;
    const auto has = [&](const std::vector<Digit>& digits) {
      return std::count(digits.begin(), digits.end(), Digit{axis, run}) != 0;
    };
    while (run < limit && (has(layout.registers) || has(layout.lanes))) run *= 2;
    return run;
  };
  Piece piece{axes[1], axes[0], 0, run_in_warp(axes[0], 128 / bytes_of(type)), layout, 0};
  piece.rows = run_in_warp(piece.outer, kPieceBytes / (piece.columns * bytes_of(type)));
  const auto is_inside = [&](const Digit& d) {
    return d.stride < (d.axis == piece.inner ? piece.columns : piece.rows);
  };
  if (piece.rows < kShortestSide || piece.columns < kShortestSide ||
      widest_hardware_swizzle(piece.columns * bytes_of(type)) == 0 ||
      !std::all_of(layout.lanes.begin(), layout.lanes.end(), is_inside)) {
    return std::nullopt;
  }
  std::vector<Digit>& registers = piece.walk.registers;
  piece.registers = count_of({registers.begin(), std::stable_partition(registers.begin(), registers.end(), is_inside)});
  return piece;
}

Layout result_layout(const Fold& fold, const Layout& layout) {
  if (fold.is_scan()) return layout;
  Axes numbering = fold.results[0]->axes;
  for (const auto* digits : {&layout.registers, &layout.lanes, &layout.warps}) {
    for (const Digit& digit : *digits) std::erase(numbering, digit.axis);
  }
  Layout result = layout;
  int stride = 1;
  for (Digit& digit : result.warps) {
    if (!contains(fold.axes, digit.axis)) continue;
    digit = {numbering.at(0), stride};
    stride *= 2;
  }
  return project(result, fold.results[0]->axes);
}

}  // namespace tilec
