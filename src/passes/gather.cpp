// Without TMA, a product's narrow result would leave in pieces of 4 bytes, each warp half filling its sectors. It goes
// through shared memory instead, which the loop is done with, and leaves in whole vectors.
//
//     c[m0 + m, n0 + n] = bf16(sum);  ->  c_tile[m, n] = bf16(sum);  let c = c_tile[m, n];  c[m0 + m, n0 + n] = c;
#include <algorithm>

#include "analysis/access.h"
#include "passes/passes.h"
#include "passes/stage.h"

namespace tilec {
namespace {

void gather(Block& block, const BlockSchedule& schedule, Bounds& bounds) {
  std::vector<Axes> sums;  // of the loops so far
  for (Stmt& stmt : std::exchange(block, {})) {
    const auto* loop = stmt.as<Loop>();
    if (stmt.as<If>() || (loop != nullptr && loop->deals_runs)) {
      for (Block* inner : blocks_of(stmt)) gather(*inner, schedule, bounds);
    } else if (loop != nullptr) {
      each_stmt(loop->body, [&](const Stmt& inner) {
        if (inner.as<Product>()) sums.push_back(domain_of(inner));
      });
    }
    auto* store = stmt.as<Store>();
    if (store != nullptr && store->tensor->role != Role::on_chip && bytes_of(store->tensor->type) < 4 &&
        sums.size() == 1 && !schedule.copies.contains(store->tensor->name) &&
        std::ranges::count(sums, store->value->axes) != 0 && domain_of(stmt) == store->value->axes) {
      const Access access = accesses_of(stmt).back();
      const Axis axis = contiguous_axis(access, bounds.facts());
      if (widest_vector(access, axis, kVectorBytes, bounds).width * bits_of(store->tensor->type) == 8 * kVectorBytes) {
        const std::string& name = store->tensor->name;
        const Buffer buffer(name + "_tile", store->value->type, with_innermost(store->value->axes, axis), stmt.where,
                            block);
        block.emplace_back(buffer.store(store->value), stmt.where);
        store->value = let_of(name, load(buffer.tensor, buffer.indices()), stmt.where, block);
      }
    }
    block.push_back(std::move(stmt));
  }
}

}  // namespace

void gather_results(Kernel& kernel, const Context& context) {
  if (context.target.tma || !context.target.async_copies) return;
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) { gather(launch.body, context.schedule.at(launch.number), bounds); });
}

}  // namespace tilec
