// What the lanes of a warp do together: reductions, scans and products.
#include <algorithm>
#include <bit>
#include <numeric>

#include "layout/banks.h"
#include "passes/combiner.h"
#include "passes/lowering.h"
#include "target/matrix.h"

namespace tilec {
namespace {

Expr from_other_lane(const Expr& value, size_t bit) {
  return primitive(value->type, "shuffle_xor", {value, integer(int64_t{1} << bit, Scalar::i32)});
}

std::vector<Expr> elements(const std::vector<Symbol>& arrays, const Expr& position) {
  std::vector<Expr> values;
  values.reserve(arrays.size());
  for (const Symbol& array : arrays) values.push_back(element(array, position));
  return values;
}

std::vector<Expr> selected(const Expr& condition, std::vector<Expr> then, const std::vector<Expr>& otherwise) {
  for (size_t i = 0; i < then.size(); ++i) then[i] = select(condition, then[i], otherwise[i]);
  return then;
}

void assign_all(const std::vector<Symbol>& arrays, const Expr& position, const std::vector<Expr>& values,
                const Span& where, Block& out) {
  for (size_t i = 0; i < arrays.size(); ++i) out.emplace_back(Assign{arrays[i], values[i], position}, where);
}

Expr has_bit(const Expr& number, size_t bit) {
  return make(Op::ne, {make(Op::bit_and, {number, integer(int64_t{1} << bit)}), integer(0)});
}

}  // namespace

void Lowering::reduce(const Fold& fold, const Layout& layout, Block& out) {
  const Layout result = result_layout(fold, layout);
  const int kept = count_of(result.registers);
  Layout walked = layout;
  std::stable_partition(walked.registers.begin(), walked.registers.end(),
                        [&](const Digit& d) { return !contains(fold.axes, d.axis); });
  std::vector<Symbol> sums;
  sums.reserve(fold.results.size());
  for (const Symbol& symbol : fold.results) sums.push_back(declare(symbol, result, out).array);
  const auto values_at = [&](const Expr& number, Block& body) {
    Walk walk{walked, number};
    std::vector<Expr> values;
    values.reserve(sums.size());
    for (const Expr& value : fold.values) values.push_back(element_of(value, walk, body));
    return values;
  };
  repeat("r", 0, kept, 1, out,
         [&](const Expr& r, Block& body) { assign_all(sums, r, values_at(r, body), where_, body); });
  repeat("r", kept, count_of(walked.registers), 1, out, [&](const Expr& r, Block& body) {
    const Expr position = kept == 1 ? integer(0) : r % kept;
    assign_all(sums, position, combine(fold.combiner, elements(sums, position), values_at(r, body), where_, body),
               where_, body);
  });
  const auto is_reduced = [&](const Digit& digit) { return contains(fold.axes, digit.axis); };
  const bool crosses_lanes = std::any_of(layout.lanes.begin(), layout.lanes.end(), is_reduced);
  repeat("r", 0, crosses_lanes ? kept : 0, 1, out, [&](const Expr& r, Block& body) {
    for (size_t bit = 0; bit < layout.lanes.size(); ++bit) {
      if (!is_reduced(layout.lanes[bit])) continue;
      const std::vector<Expr> own = elements(sums, r);
      std::vector<Expr> other;
      for (const Expr& value : own) {
        // Every lane must reach the shuffle, and `||` may skip its right side.
        const bool is_direct = is_one_operation(fold.combiner) && value->type != Scalar::boolean;
        other.push_back(is_direct ? from_other_lane(value, bit) : let("other", from_other_lane(value, bit), body));
      }
      // Both lanes combine in the same order, so that they agree to the last bit.
      const Expr is_upper = is_one_operation(fold.combiner) ? boolean(false) : has_bit(lane_, bit);
      assign_all(sums, r,
                 combine(fold.combiner, selected(is_upper, other, own), selected(is_upper, own, other), where_, body),
                 where_, body);
    }
  });
  for (size_t i = 0; i < sums.size(); ++i) {
    if (fold.results[i]->axes.empty()) emit(Let{fold.results[i], element(sums[i], integer(0))}, out);
  }
}

/// The layout has each thread's neighbours first, then the next lanes', then the next registers'.
void Lowering::scan(const Fold& fold, const Layout& layout, Block& out) {
  const Axis& axis = fold.axes[0];
  const int run = run_along(layout.registers, axis);
  std::vector<Symbol> sums;
  sums.reserve(fold.results.size());
  for (const Symbol& symbol : fold.results) sums.push_back(declare(symbol, layout, out).array);
  for (size_t i = 0; i < sums.size(); ++i)
    fill(sums[i], fold.values[i], layout, integer(0), count_of(layout.registers), out);
  const int rounds =
      run_along({layout.registers.begin() + std::countr_zero(static_cast<unsigned>(run)), layout.registers.end()}, axis,
                run * target_.lanes);
  std::vector<Symbol> before;
  for (const Symbol& symbol : rounds > 1 ? fold.results : std::vector<Symbol>())
    before.push_back(array("before", symbol->type, 1, out));
  repeat("r", 0, count_of(layout.registers), run, out, [&](const Expr& r, Block& body) {
    const auto join = [&](const std::vector<Expr>& earlier, Block& into) {
      repeat("i", 0, run, 1, into, [&](const Expr& i, Block& inner) {
        assign_all(sums, r + i, combine(fold.combiner, earlier, elements(sums, r + i), where_, inner), where_, inner);
      });
    };
    repeat("i", 1, run, 1, body, [&](const Expr& i, Block& inner) {
      assign_all(sums, r + i, combine(fold.combiner, elements(sums, r + i - 1), elements(sums, r + i), where_, inner),
                 where_, inner);
    });
    // Groups of lanes double in size; each lane knows its group's total.
    std::vector<Expr> total;
    for (const Expr& last : elements(sums, r + (run - 1))) total.push_back(let("total", last, body));
    for (size_t bit = 0; bit < layout.lanes.size() && layout.lanes[bit].axis == axis; ++bit) {
      std::vector<Expr> other;
      other.reserve(total.size());
      for (const Expr& value : total) other.push_back(let("other", from_other_lane(value, bit), body));
      const Expr is_upper = has_bit(lane_, bit);
      when(is_upper, body, [&](Block& then) { join(other, then); });
      total = combine(fold.combiner, selected(is_upper, other, total), selected(is_upper, total, other), where_, body);
      for (Expr& value : total) value = let("total", value, body);
    }
    if (rounds == 1) return;
    const Expr first = integer(0);
    when(less(first, r % (run * rounds)), body, [&](Block& then) {
      join(elements(before, first), then);
      assign_all(before, first, combine(fold.combiner, elements(before, first), total, where_, then), where_, then);
    });
    assign_all(before, first, total, where_, body.back().as<If>()->otherwise);
  });
}

/// Before a loop, for the operands that its asynchronous products keep in registers.
void Lowering::protect_operands(const Block& loop, Block& out) {
  each_stmt(loop, [&](const Stmt& stmt) {
    const auto* product = stmt.as<Product>();
    if (product == nullptr || !product->instruction->is_asynchronous() || product->a->op != Op::ref) return;
    const Symbol& operand = product->a->symbol();
    const auto tile = tiles_.find(operand);
    if (tile == tiles_.end() || operand->is_mutable || !protected_.insert(operand).second) return;
    call(text("protect<{}>", count_of(tile->second.layout.registers) * bytes_of(operand->type) / 4),
         {address(tile->second.array, integer(0))}, out);
  });
}

void Lowering::pin(const Symbol& symbol, Block& out) {
  const Tile& tile = tiles_.at(symbol);
  call(text("pin<{}>", count_of(tile.layout.registers) * bytes_of(symbol->type) / 4), {address(tile.array, integer(0))},
       out);
}

void Lowering::multiply_asynchronously(const Product& product, const Layout& layout, Block& out) {
  const MatrixInstruction& instruction = *product.instruction;
  const int steps = product.depth->size / instruction.depth;
  const int a_size = instruction.a.size();
  const int row_tiles = by_depth_steps(operand_layout(product, Side::row, layout), product).second / a_size;
  const int per_row_tile = count_of(layout.registers) / row_tiles;
  const int own_columns = per_row_tile / instruction.result.size() * instruction.columns;
  // ptxas wants one instruction to fit in the registers that a thread starts with, whatever it takes later.
  const int room = target_.registers_per_core / launch_.threads / 8 * 8 - kSpareRegisters;
  const int most = std::min(instruction.most_columns, room / instruction.result.size() * instruction.columns);
  const int columns =
      own_columns <= most ? own_columns : std::gcd(own_columns, static_cast<int>(std::bit_floor<unsigned>(most)));
  std::vector<Digit> groups = layout.warps;
  std::fill_n(groups.begin(), instruction.result.warps.size(), Digit{});

  const auto is_transposed = [&](const Expr& operand) {
    return operand->op == Op::load && plain_axis(operand->indices().back()) != product.depth;
  };
  const auto offset = [&](const Expr& operand, const std::function<Expr(const Expr& index, const Axis& axis)>& part) {
    std::vector<Expr> indices;
    for (const Expr& index : operand->indices()) indices.push_back(part(index, plain_axis(index)));
    return cast(Scalar::u32, plain_offset(*operand->tensor(), placed_.at(operand->tensor()).storage, indices));
  };
  const auto describe = [&](const Expr& operand) -> Expr {
    if (operand->op != Op::load) return nullptr;
    const Placed& placed = placed_.at(operand->tensor());
    const int width = placed.storage.panel_bytes;
    const Expr start = offset(
        operand, [&](const Expr& index, const Axis& axis) { return axis ? coordinate(groups, warp_, axis) : index; });
    const std::string name = text("matrix_descriptor<{}, {}, {}>", width,
                                  is_transposed(operand) ? product.depth->size * width : 0, 8 * width);
    return let(operand->tensor()->name + "_matrix", primitive(Scalar::u64, name, {placed.base + start}), out);
  };
  const Expr a = describe(product.a);
  const Expr b = describe(product.b);
  if (!is_false(product.accumulate)) pin(product.sum, out);
  if (!a) pin(product.a->symbol(), out);
  call("wgmma_fence", {}, out);
  repeat("step", 0, steps, 1, out, [&](const Expr& step, Block& body) {
    repeat("r", 0, count_of(layout.registers), per_row_tile / (own_columns / columns), body,
           [&](const Expr& r, Block& inner) {
             const auto advanced = [&](const Expr& descriptor, const Expr& operand) {
               return primitive(Scalar::u64, "advance",
                                {descriptor, offset(operand, [&](const Expr&, const Axis& axis) {
                                   if (axis == product.depth) return step * instruction.depth;
                                   return axis ? coordinate(layout.registers, r, axis) : integer(0);
                                 })});
             };
             const Expr rows =
                 a ? advanced(a, product.a)
                   : address(tiles_.at(product.a->symbol()).array, (r / per_row_tile * steps + step) * a_size);
             emit(Call{instruction.call({product.a->type, product.b->type, columns, !a, is_transposed(product.a),
                                         is_transposed(product.b)},
                                        {address(tiles_.at(product.sum).array, r), rows, advanced(b, product.b),
                                         either(product.accumulate, less(integer(0), step))})},
                  inner);
           });
  });
  call("wgmma_commit", {}, out);
}

}  // namespace tilec
