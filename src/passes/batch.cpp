// Takes several trips of a loop of single steps at once, with all of their loads first, so that they wait together.
//
//     for t in 0..S { let v = x[t]; y[t] = f(v); }
//  -> for t in 0..limit step 2 { let v = x[t]; let v' = x[t + 1]; y[t] = f(v); y[t + 1] = f(v'); }  for t in limit..S
#include <algorithm>
#include <bit>

#include "layout/layout.h"
#include "passes/passes.h"
#include "passes/tidy.h"

namespace tilec {
namespace {

constexpr int64_t kWordsInFlight = 40;  // for each thread
constexpr int64_t kMostTrips = 16;
constexpr int64_t kMostStatements = 160;

bool loads_global(const Stmt& stmt) {
  const auto* let = stmt.as<Let>();
  return let != nullptr && let->value->op == Op::load && let->value->tensor()->role != Role::on_chip;
}

/// Marks the loads that need nothing from an earlier trip, and the values that they need.
std::vector<bool> early_statements(const Block& body, const Tensors& stored) {
  Effects varying(body);
  varying.add_stores_among(stored);
  std::vector<bool> is_early(body.size());
  for (size_t i = 0; i < body.size(); ++i) {
    const auto* let = body[i].as<Let>();
    is_early[i] = let != nullptr && !let->symbol->is_mutable && !varying.changes(let->value);
    if (is_early[i]) varying.bound.erase(let->symbol);
  }
  Effects needed;
  for (size_t i = body.size(); i-- > 0;) {
    is_early[i] = is_early[i] && (loads_global(body[i]) || needed.read.contains(body[i].as<Let>()->symbol));
    if (is_early[i]) needed.add(body[i]);
  }
  return is_early;
}

/// 1 if the loop is better left alone.
int64_t trips_at_once(const Loop& loop, const std::vector<bool>& is_early) {
  const bool is_plain = std::ranges::none_of(loop.body, [](const Stmt& stmt) {
    return !blocks_of(stmt).empty() || stmt.as<Product>() || stmt.as<Temp>() || stmt.as<Break>();
  });
  int64_t words = 0;
  for (size_t i = 0; i < is_early.size(); ++i) {
    const Stmt& stmt = loop.body[i];
    if (!is_early[i] || !loads_global(stmt)) continue;
    words += ((stmt.layout ? count_of(stmt.layout->registers) : 1) * bytes_of(stmt.as<Let>()->value->type) + 3) / 4;
  }
  if (!is_plain || words == 0) return 1;
  if (loop.unroll != 0) return loop.unroll;
  const int64_t trips = std::min({kWordsInFlight / words, kMostStatements / std::ssize(loop.body), kMostTrips,
                                  integer_value(loop.to - loop.from).value_or(kMostTrips)});
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(trips, 1)));
}

/// The batches go to `out`, and the loop is left with the rest of its trips.
void batch(Stmt& stmt, const Tensors& stored, Block& out) {
  Loop& loop = *stmt.as<Loop>();
  if (loop.deals_runs || integer_value(loop.step) != 1) return;
  const std::vector<bool> is_early = early_statements(loop.body, stored);
  const int64_t trips = trips_at_once(loop, is_early);
  if (trips <= 1) return;
  const Expr length = maximum(loop.to - loop.from, integer(0));
  const Expr limit = let_of(loop.index->name + "_rest", loop.from + length / trips * trips, stmt.where, out);
  Loop batches{make_symbol(loop.index->name, Scalar::index), loop.from, limit, integer(trips), {}, 1, loop.stages};
  Block later;
  for (int64_t trip = 0; trip < trips; ++trip) {
    Block body = cloned(loop.body, {{loop.index, ref(batches.index) + trip}});
    for (size_t i = 0; i < body.size(); ++i) (is_early[i] ? batches.body : later).push_back(std::move(body[i]));
  }
  append(batches.body, std::move(later));
  out.emplace_back(std::move(batches), stmt.where);
  loop.from = limit;
  loop.unroll = 1;
  loop.stages = 0;
}

}  // namespace

void batch_trips(Kernel& kernel, const Context&) {
  each_launch(kernel, [&](Launch& launch) {
    const Tensors stored = Writes(launch.body).stored;
    each_block(launch.body, [&](Block& block) {
      Block out;
      for (Stmt& stmt : block) {
        if (stmt.as<Loop>()) batch(stmt, stored, out);
        out.push_back(std::move(stmt));
      }
      block = std::move(out);
    });
  });
}

}  // namespace tilec
