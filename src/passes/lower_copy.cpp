// Asynchronous copies that the threads make themselves.
//
// Several lanes copy each row, and each lane has a part of several rows. Where rows are hard to find, each lane works
// out where just one of them starts, and hands that round.
#include <algorithm>
#include <bit>

#include "passes/lowering.h"
#include "passes/producer.h"

namespace tilec {
namespace {

/// An access as what picks a row, and what leads along it.
struct Rows {
  std::vector<Expr> row, along;
  Expr row_mask = boolean(true), along_mask = boolean(true);
};

std::optional<Rows> rows_of(const Access& access, const Axis& axis) {
  Rows rows;
  bool is_separable = true;
  const auto leads_along = [&](const Expr& part) {
    is_separable &= part->axes.size() == 1 || !contains(part->axes, axis);
    // Another lane would not have the registers.
    is_separable &= !any_node(part, [](const Expr& e) { return e->op == Op::ref && !e->axes.empty(); });
    return contains(part->axes, axis);
  };
  for (const Expr& index : access.indices) {
    rows.row.push_back(leads_along(index) ? integer(0) : index);
    rows.along.push_back(leads_along(index) ? index : integer(0));
  }
  for (const Expr& part : conjuncts(access.mask)) {
    Expr& mask = leads_along(part) ? rows.along_mask : rows.row_mask;
    mask = both(mask, part);
  }
  return is_separable ? std::optional(rows) : std::nullopt;
}

bool is_affine(const Expr& index) {
  const Linear sum(index);
  return std::all_of(sum.terms.begin(), sum.terms.end(), [](const Linear::Term& term) {
    return term.atom->axes.empty() || term.atom->op == Op::axis_index;
  });
}

/// Whether every element's offset is one of the non-negative values of an i32.
bool is_compact(const Tensor& tensor, Facts& facts) {
  Expr span = real(0, Scalar::f64);
  Expr ascends = boolean(true);
  for (size_t d = 0; d < tensor->strides.size(); ++d) {
    span = span + cast(Scalar::f64, ref(tensor->extents[d]) - 1) * cast(Scalar::f64, ref(tensor->strides[d]));
    ascends = both(ascends, at_most(integer(0), ref(tensor->strides[d])));
  }
  return facts.holds_of_size(both(ascends, less(span, real(0x1p31, Scalar::f64))));
}

}  // namespace

/// A pointer as the thread's first, displaced by what is the same in all threads. Each then takes one addition.
Expr Lowering::pointer_from_first(const Access& access, Walk& walk, Block& out) {
  if (integer_value(walk.number) || !std::ranges::all_of(access.indices, is_affine)) return pointer(access, walk, out);
  std::vector<Expr> steps;
  for (const Expr& index : access.indices) {
    Expr& step = steps.emplace_back(integer(0));
    for (const Axis& axis : index->axes)
      step = step + coordinate(walk.layout.registers, walk.number, axis) * Linear(index).factor_of(axis_index(axis));
  }
  Walk first{walk.layout, integer(0)};
  return primitive(Scalar::u64, "displaced",
                   {pointer(access, first, out), global_address(access.tensor, steps)->args[0]});
}

/// Null if the schedule gives no hint.
Expr Lowering::eviction_policy(const TensorInfo& tensor) const {
  const auto hint = schedule_.evictions.find(tensor.name);
  if (hint == schedule_.evictions.end()) return nullptr;
  return primitive(Scalar::u64, text("eviction_policy<{}>", hint->second == Eviction::first));
}

void Lowering::copy_async(const Store& store, Layout layout, Block& out) {
  // Of several producer warps, the first makes a copy that is laid out for one.
  while (is_producing_ && count_of(layout.warps) < copying_warps(launch_)) layout.warps.emplace_back();
  const Access source = Access::of(store.value);
  const Access destination{store.tensor, store.indices, store.mask, true};
  const Move move = plan_move(source, layout, target_, bounds_);
  // Unlike a load, a copy cannot shift a row into place.
  const int width = move.vector.is_shifted
                        ? widest_vector(source, move.walk.registers[0].axis, move.vector.width, bounds_).width
                        : move.vector.width;
  const int bytes = width * bits_of(store.tensor->type) / 8;
  const auto copy = [&](Walk& walk, const Expr& from, const Expr& inside, Block& body) {
    if (is_warming_) return when(inside, body, [&](Block& then) { call("prefetch_line", {from}, then); });
    const Expr to = shared_address(destination, layout.lanes, walk, body);
    // It takes no eviction policy: ptxas 13.0 can make an illegal instruction of one that does.
    call(text("copy_async<{}>", bytes), {to, from, inside}, body);
  };

  const Axis axis = width > 1 ? move.walk.registers[0].axis : nullptr;
  Layout walk = move.walk;
  const auto first_row = std::stable_partition(walk.registers.begin(), walk.registers.end(),
                                               [&](const Digit& digit) { return digit.axis == axis; });
  const int per_row = count_of({walk.registers.begin(), first_row});
  const Layout by_rows{{first_row, walk.registers.end()}, walk.lanes, walk.warps};
  const int count = count_of(by_rows.registers);
  const int sharing = run_along(walk.lanes, axis, width);
  const std::optional<Rows> rows = rows_of(source, axis);
  // A producer has too few registers to keep an address for each row.
  if (!axis || !rows || sharing == 1 || count == 1 || is_replicated(layout) ||
      (!is_producing_ && std::all_of(rows->row.begin(), rows->row.end(), is_affine))) {
    return when(is_owner(layout), out, [&](Block& then) {
      repeat("r", 0, count_of(layout.registers), width, then, [&](const Expr& r, Block& body) {
        Walk own{move.walk, r};
        // A producer keeps each address, so that nothing stands between a free slot and its loads.
        const Expr from = is_producing_ ? pointer(source, own, body) : pointer_from_first(source, own, body);
        copy(own, from, element_of(source.mask, own, body), body);
      });
    });
  }

  const bool is_narrow = is_compact(source.tensor, bounds_.facts());
  const Expr nowhere = is_narrow ? integer(-1, Scalar::i32) : constant(Scalar::i64, lowest(Scalar::i64));
  const int groups = (count + sharing - 1) / sharing;
  const Symbol found = array("found_rows", nowhere->type, groups, out);
  repeat("group", 0, groups, 1, out, [&](const Expr& group, Block& body) {
    Walk own{by_rows, let("own_row", minimum(group * sharing + lane_ % sharing, integer(count - 1)), body)};
    const Expr far = pointer({source.tensor, rows->row}, own, body)->args[0];
    const Expr start = let("start", cast(nowhere->type, is_narrow ? cast(Scalar::u32, far) : far), body);
    emit(Assign{found, select(element_of(rows->row_mask, own, body), start, nowhere), group}, body);
  });
  repeat("i", 0, count, 1, out, [&](const Expr& i, Block& body) {
    const std::vector handed{element(found, i / sharing), cast(Scalar::i32, i % sharing)};
    const Expr row = let("row", primitive(nowhere->type, text("shuffle_from<{}>", sharing), handed), body);
    repeat("r", 0, per_row, width, body, [&](const Expr& r, Block& inner) {
      Walk own{walk, i * per_row + r};
      const Expr from = primitive(Scalar::u64, "displaced", {pointer({source.tensor, rows->along}, own, inner), row});
      copy(own, from, both(make(Op::ne, {row, nowhere}), element_of(rows->along_mask, own, inner)), inner);
    });
  });
}

}  // namespace tilec
