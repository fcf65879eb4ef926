// Moves rows that are too short and too odd for vectors of their own as one stretch of memory, through shared memory.
//
//     let v = x[m0 + m, n];      ->      rows[f] = x[0, m0 * N + f];  let v = rows[m * N + n];
#include <algorithm>

#include "analysis/access.h"
#include "passes/passes.h"
#include "passes/stage.h"

namespace tilec {
namespace {

constexpr int kLongRow = 128, kFewestRows = 32;

struct Bundle {
  Axis flat;
  Access stretch;      // along `flat`
  Expr place, exists;  // in the stretch, of each element of the tile
};

/// Of an access to whole rows that lie end to end.
std::optional<Bundle> bundle_of(const Access& access, const Span& where, Bounds& bounds) {
  Facts& facts = bounds.facts();
  const Axes axes = axes_of(access.indices);
  if (access.is_on_chip() || axes.size() != 2 || !access.tensor->encoding.empty()) return {};
  const Axis column = contiguous_axis(access, facts);
  if (!column || column->size >= kLongRow) return {};
  const Axis row = without(axes, {column})[0];
  if (row->size < kFewestRows || widest_vector(access, column, 16, bounds).width * bits_of(access.tensor->type) >= 64 ||
      !is_one_stretch(access, column, bounds))
    return {};

  const size_t unit = *unit_dimension(access.tensor, facts);
  const auto steps = [&](const Expr& index) { return contains(index->axes, row); };
  const size_t across = std::ranges::find_if(access.indices, steps) - access.indices.begin();
  const Expr length = access.tensor->shape[unit];
  const Expr top = Linear(access.indices[across]).plus(Linear(axis_index(row)), -1).expr();
  const Linear left = Linear(access.indices[unit]).without(axis_index(column));
  // The tile then starts a row, or lies past its end.
  if (std::ranges::count_if(access.indices, steps) != 1 || !top->axes.empty() || across == unit ||
      !bounds.multiple_of(left, column->size, Assume::nothing) || !bounds.proves(at_most(integer(0), left.expr())))
    return {};

  const Axis flat = make_axis("flat", where, row->size * column->size);
  const Expr in_row = less(access.indices[unit], length);
  Expr mask = boolean(true);
  Expr rows = integer(row->size);
  for (const Expr& part : conjuncts(access.mask)) {
    if (part->axes.empty()) {
      mask = both(mask, part);
    } else if (contains(part->axes, column)) {
      if (!bounds.proves(part, in_row)) return {};
    } else {
      const std::optional<Linear> slack = bounds.exact_slack(part);
      const Expr most = slack ? slack->plus(Linear(axis_index(row) + 1)).expr() : nullptr;
      if (!most || !most->axes.empty()) return {};
      rows = minimum(rows, maximum(most, integer(0)));
    }
  }
  if (!facts.holds(equals(ref(access.tensor->strides[across]), length)) ||
      !facts.holds_of_size(at_most(length, integer(column->size))))
    return {};
  // The minimum only shows the length's range.
  const Expr pitch = minimum(length, integer(column->size));
  if (!left.terms.empty() || left.constant != 0) mask = both(mask, less(left.expr(), length));
  Access stretch{access.tensor, access.indices, both(mask, less(axis_index(flat), pitch * rows))};
  stretch.indices[across] = integer(0);
  stretch.indices[unit] = top * length + axis_index(flat);
  return Bundle{flat, stretch, axis_index(row) * pitch + axis_index(column), less(axis_index(column), length)};
}

void bundle_in(Block& block, bool loads_too, Bounds& bounds) {
  Block out;
  for (Stmt& stmt : block) {
    auto* let = stmt.as<Let>();
    auto* store = stmt.as<Store>();
    const bool moves = store != nullptr || (loads_too && let != nullptr && let->value->op == Op::load);
    const std::optional<Bundle> bundle =
        !moves ? std::nullopt
               : bundle_of(let != nullptr ? Access::of(let->value) : accesses_of(stmt).back(), stmt.where, bounds);
    if (bundle) {
      const auto& [tensor, indices, mask, writes, fill_axes] = bundle->stretch;
      const Buffer rows(tensor->name + ".rows", tensor->type, {bundle->flat}, stmt.where, out, 1, Contents::short_rows);
      if (let != nullptr) {
        const Expr loaded = let_of(tensor->name, load(tensor, indices, mask), stmt.where, out);
        out.emplace_back(rows.store(loaded), stmt.where);
        let->value = load(rows.tensor, {bundle->place}, let->value->mask(), let->value->fill());
      } else {
        out.emplace_back(Store{rows.tensor, {bundle->place}, store->value, bundle->exists}, stmt.where);
        *store = {tensor, indices, let_of(tensor->name, load(rows.tensor, rows.indices()), stmt.where, out), mask};
      }
    }
    out.push_back(std::move(stmt));
  }
  block = std::move(out);
}

}  // namespace

void bundle_rows(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) {
    if (any_stmt(launch.body, is_a<Product>)) return;
    // A loop's loads would wait at a bundle's barriers, and so are better shifted.
    const bool has_loops =
        any_stmt(launch.body, [](const Stmt& stmt) { return stmt.as<Loop>() && !stmt.as<Loop>()->deals_runs; });
    each_block(launch.body, [&](Block& block) { bundle_in(block, !has_loops, bounds); });
  });
}

}  // namespace tilec
