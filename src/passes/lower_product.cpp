// Products whose operands the threads load into registers, one step along the depth at a time.
//
// A loop that only adds one product to its sum multiplies each step after it has loaded the next. The matrix units then
// have work while a trip waits at its barrier, and for its first fragments.
//
//     for k { barrier; for step { load; multiply; } }
//  -> held = 0;  for k { barrier; for step { load; multiply held; held = loaded; } }  multiply held;
#include <algorithm>

#include "passes/lowering.h"
#include "passes/producer.h"
#include "target/matrix.h"

namespace tilec {
namespace {

std::pair<Layout, int> stepped(const Product& product, Side side, const Layout& sum) {
  return by_depth_steps(operand_layout(product, side, sum), product);
}

}  // namespace

void Lowering::multiply_step(const Product& product, const Layout& layout, const Fragments& fragments, const Expr& step,
                             Block& out) {
  const MatrixInstruction& instruction = *product.instruction;
  const Symbol sum = tiles_.at(product.sum).array;
  const auto a = stepped(product, Side::row, layout);
  const auto b = stepped(product, Side::column, layout);
  if (!instruction.primitive) {
    Layout terms = layout;
    for (const Digit& digit : digits_of(product.depth, 1, instruction.depth)) terms.registers.push_back(digit);
    return repeat("r", 0, count_of(terms.registers), 1, out, [&](const Expr& r, Block& body) {
      const auto factor = [&](const Symbol& registers, const Layout& held) {
        return cast(sum->type, element(registers, register_of(held, terms, r)));
      };
      const Expr position = r % count_of(layout.registers);
      emit(
          Assign{sum, element(sum, position) + factor(fragments[0], a.first) * factor(fragments[1], b.first), position},
          body);
    });
  }
  const int steps = product.depth->size / instruction.depth;
  const int a_size = instruction.a.size();
  const int b_size = instruction.b.size();
  const int columns = b.second / b_size;
  repeat("i", 0, a.second / a_size, 1, out, [&](const Expr& i, Block& row) {
    repeat("j", 0, columns, 1, row, [&](const Expr& j, Block& body) {
      const Expr a_position = (product.a->op == Op::ref ? i * steps + step : i) * a_size;
      emit(Call{instruction.call({product.a->type, product.b->type, instruction.columns, true, false, false},
                                 {address(sum, (i * columns + j) * instruction.result.size()),
                                  address(fragments[0], a_position), address(fragments[1], j * b_size)})},
           body);
    });
  });
}

void Lowering::multiply(const Product& product, const Layout& layout, Block& out) {
  const auto held = held_fragments_.find(product.sum);
  const int steps = product.depth->size / product.instruction->depth;
  repeat("step", 0, steps, 1, out, [&](const Expr& step, Block& body) {
    if (!postponed_.empty()) {
      const Span where = where_;
      when(equals(step, integer(steps / 2)), body, [&](Block& then) { lower(std::exchange(postponed_, {}), then); });
      where_ = where;
    }
    Fragments loaded;
    std::array<int, 2> counts{};
    for (const size_t side : {0, 1}) {
      const Expr& operand = side == 0 ? product.a : product.b;
      const auto [walk, count] = stepped(product, side == 0 ? Side::row : Side::column, layout);
      counts.at(side) = count;
      loaded.at(side) = operand->op == Op::ref ? tiles_.at(operand->symbol()).array
                                               : array(operand->tensor()->name + "_part", operand->type, count, body);
      if (operand->op != Op::ref) load_registers(loaded.at(side), operand, walk, step * count, count, body);
    }
    if (held == held_fragments_.end()) return multiply_step(product, layout, loaded, step, body);
    multiply_step(product, layout, held->second, step, body);
    for (const size_t side : {0, 1}) {
      repeat("r", 0, counts.at(side), 4 / bytes_of(loaded.at(side)->type), body, [&](const Expr& r, Block& inner) {
        call("copy_bytes<4>", {address(held->second.at(side), r), address(loaded.at(side), r)}, inner);
      });
    }
  });
}

/// Takes out the copies for later trips, which would otherwise keep every warp from its first fragments at once.
void Lowering::postpone_copies(Block& trip) {
  auto stmt = std::ranges::find_if(trip, is_a<Product>);
  while (stmt != trip.begin() && blocks_of(*--stmt).empty() && !is_sync(*stmt, Sync::Kind::await_copies)) {
    if (!is_async_copy(*stmt) && !is_sync(*stmt, Sync::Kind::commit_copies)) continue;
    postponed_.insert(postponed_.begin(), std::move(*stmt));
    stmt = trip.erase(stmt);
  }
}

/// Declares the fragments that go from trip to trip, if a loop suits that. Returns the product that they are for.
const Stmt* Lowering::hold_fragments(const Loop& loop, Block& out) {
  // Behind a producer, warps fill each other's waits. A block that takes run after run needs the registers for that.
  if (has_roles_ || deals_runs_ || !target_.matrix_loads || std::ranges::count_if(loop.body, is_a<Product>) != 1)
    return nullptr;
  const Stmt& stmt = *std::ranges::find_if(loop.body, is_a<Product>);
  const Product& product = *stmt.as<Product>();
  const Effects trip(loop.body);
  const auto assigns_sum = [&](const Stmt& other) { return Writes(other).assigned.contains(product.sum); };
  if (product.instruction->is_asynchronous() || !product.instruction->primitive || product.a->op == Op::ref ||
      bytes_of(product.a->type) > 4 || trip.bound.contains(product.sum) || count_uses(loop.body).at(product.sum) != 1 ||
      std::ranges::count_if(loop.body, assigns_sum) != 1) {
    return nullptr;
  }
  for (const size_t side : {0, 1}) {
    const Expr& operand = side == 0 ? product.a : product.b;
    const int count = stepped(product, side == 0 ? Side::row : Side::column, *stmt.layout).second;
    const Symbol held = held_fragments_[product.sum].at(side) =
        array(operand->tensor()->name + "_held", operand->type, count, out);
    repeat("r", 0, count, 4 / bytes_of(operand->type), out,
           [&](const Expr& r, Block& body) { call("write", {address(held, r), zero(Scalar::u32)}, body); });
  }
  return &stmt;
}

}  // namespace tilec
