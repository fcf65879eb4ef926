// Makes one loop of a nest that only multiplies, so that its loads stream on from one inner loop into the next.
//
//     for r in 0..R { for c0 in 0..C step 64 { acc = dot(x[r, c0 + c], w[r, c0 + c], acc); } }
//  -> for trip in 0..R * trips { let r = trip / trips;  let c0 = trip % trips * 64;  acc = dot(...); }
#include <algorithm>

#include "passes/host_values.h"
#include "passes/passes.h"

namespace tilec {
namespace {

bool is_scalar_value(const Stmt& stmt) {
  return stmt.as<Let>() && !stmt.as<Let>()->symbol->is_mutable && domain_of(stmt).empty();
}

bool only_multiplies(const Loop& loop) {
  const auto adds_dot = [](const Stmt& stmt) { return stmt.as<Assign>() && stmt.as<Assign>()->value->op == Op::dot; };
  return std::any_of(loop.body.begin(), loop.body.end(), adds_dot) &&
         std::all_of(loop.body.begin(), loop.body.end(),
                     [&](const Stmt& stmt) { return adds_dot(stmt) || stmt.as<Let>(); });
}

void collapse(Stmt& stmt, Bounds& bounds, HostValues& host) {
  Loop& outer = *stmt.as<Loop>();
  Loop* inner = outer.body.empty() ? nullptr : outer.body.back().as<Loop>();
  if (outer.stages == 0 || inner == nullptr || inner->stages < 2 || outer.unroll != 0 || inner->unroll != 0 ||
      !only_multiplies(*inner) || !std::all_of(outer.body.begin(), outer.body.end() - 1, is_scalar_value)) {
    return;
  }
  const auto trips_of = [&](const Loop& loop) {
    return bounds.simplified(cdiv(maximum(loop.to - loop.from, integer(0)), loop.step));
  };
  const Effects trip(stmt);
  const auto is_repeatable = [&](const Stmt& value) { return !intersects(Effects(value).read, trip.assigned); };
  if (!bounds.facts().knows(trips_of(*inner)) || !std::all_of(outer.body.begin(), outer.body.end() - 1, is_repeatable))
    return;
  const Expr inner_trips = host.named(inner->index->name + "_trips", trips_of(*inner), stmt.where);
  const Expr outer_trips = host.named(outer.index->name + "_trips", trips_of(outer), stmt.where);
  if (bounds.may_wrap(outer_trips * inner_trips)) return;

  const Expr trips = host.named("trips", outer_trips * inner_trips, stmt.where);
  Loop whole{make_symbol("trip", Scalar::index), integer(0), trips, integer(1), {}, 0, inner->stages};
  // Loads that are issued ahead work out their places even if there is no trip.
  const Expr divisor =
      host.named(inner->index->name + "_period", bounds.simplified(maximum(inner_trips, integer(1))), stmt.where);
  const Expr slow = make(Op::div, {ref(whole.index), divisor}, true);
  const Expr fast = make(Op::mod, {ref(whole.index), divisor}, true);
  whole.body.emplace_back(Let{outer.index, outer.from + minimum(slow, outer_trips) * outer.step}, stmt.where);
  whole.body.insert(whole.body.end(), outer.body.begin(), outer.body.end() - 1);
  whole.body.emplace_back(Let{inner->index, inner->from + fast * inner->step}, stmt.where);
  append(whole.body, std::move(inner->body));
  stmt.node = std::move(whole);
}

}  // namespace

void collapse_loops(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_with_host_values(kernel, bounds, [&](Stmt& launch, HostValues& host) {
    if (!launch.as<Launch>()) return;
    each_block(launch.as<Launch>()->body, [&](Block& block) {
      for (Stmt& stmt : block) {
        if (stmt.as<Loop>()) collapse(stmt, bounds, host);
      }
    });
  });
}

}  // namespace tilec
