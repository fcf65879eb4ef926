// Has the producer copy the few numbers that each trip of a loop of products loads, such as its blocks' scales. Loaded
// by the threads even a trip ahead, one in every few would miss the cache and stop the matrix units.
//
//     for k0 { p = product;  let s = scale[m, (k0 + k) / 128];  ... }
//  -> for k0 { s_tile[m, block] = scale[m, k0 / 128 + block] via async;  let s = s_tile[m, k / 128];  ... }
#include <algorithm>

#include "analysis/access.h"
#include "layout/layout.h"
#include "passes/passes.h"
#include "passes/producer.h"
#include "passes/stage.h"

namespace tilec {
namespace {

constexpr int kMostRegisters = 16;  // which then stay taken for the whole trip
constexpr int kLeastCopyBytes = 4;

class ScaleFeeder {
 public:
  ScaleFeeder(const Launch& launch, const Context& context, Bounds& bounds)
      : lanes_(context.target.lanes),
        schedule_(context.schedule.at(launch.number)),
        bounds_(bounds),
        producer_(launch.body) {}

  void visit(Block& block) {
    for (Stmt& stmt : block) {
      if (!producer_.follows(stmt)) continue;
      for (Block* inner : blocks_of(stmt)) visit(*inner);
      if (auto* loop = stmt.as<Loop>(); loop != nullptr && loop->stages > 1) feed(loop->body);
    }
  }

 private:
  /// Puts the copies, and the reads of them, just before the first use of what TMA brings.
  void feed(Block& trip) {
    // What steers a copy, a branch or a loop must stay a value that the producer can work out.
    Symbols addresses;
    each_stmt(trip, [&](const Stmt& stmt) {
      if (!stmt.layout || is_tma_load(stmt) || is_async_copy(stmt))
        each_symbol_read(stmt, [&](const Symbol& symbol) { addresses.insert(symbol); });
    });
    Tensors brought;
    Block head;
    Block rest;
    Block fed;
    for (Stmt& stmt : trip) {
      if (is_tma_load(stmt)) brought.insert(stmt.as<Store>()->tensor);
      (rest.empty() && !intersects(Effects(stmt).loaded, brought) ? head : rest).push_back(std::move(stmt));
    }
    const Effects earlier(head);
    const Effects later(rest);
    const auto is_fed = [&](const Stmt& stmt) {
      const auto* let = stmt.as<Let>();
      return let != nullptr && let->value->op == Op::load && !earlier.read.contains(let->symbol) &&
             !later.changes(let->value) && !intersects(Effects(stmt).read, earlier.assigned) &&
             !addresses.contains(let->symbol) && copy(stmt, fed);
    };
    if (!rest.empty()) std::erase_if(head, is_fed), std::erase_if(rest, is_fed);
    trip = std::move(head);
    append(trip, std::move(fed));
    append(trip, std::move(rest));
  }

  bool copy(const Stmt& stmt, Block& out) {
    const Let& let = *stmt.as<Let>();
    const Expr& source = let.value;
    if (let.symbol->is_mutable || !is_float(source->type) || !producer_.sees(source) ||
        source->axes != let.symbol->axes || !schedule_.allows(*source->tensor(), Via::async) || !fills_zero(source) ||
        (stmt.layout && count_of(stmt.layout->registers) > kMostRegisters)) {
      return false;
    }
    // One element stands for each run that repeats it.
    Expr distinct = source;
    std::unordered_map<Axis, Expr> places;
    for (const Axis& axis : source->axes) {
      const int run = repeating_run(Access::of(source), axis, bounds_);
      if (run == 1) continue;
      const Axis blocks = make_axis(axis->name + "_block", axis->where, axis->size / run);
      places[blocks] = axis_index(axis) / run;
      const Expr first = blocks->size == 1 ? integer(0) : axis_index(blocks) * run;
      distinct = bounds_.simplified(
          rewrite(distinct, [&](const Expr& e) { return same(e, axis_index(axis)) ? first : nullptr; }));
    }
    const Digit next = contiguous_digit(Access::of(distinct), bounds_.facts());
    const Vector vector = next.stride == 1 ? widest_vector(Access::of(distinct), next.axis, 16, bounds_) : Vector();
    int64_t bytes = bytes_of(source->type);
    for (const Axis& axis : distinct->axes) bytes *= axis->size;
    if (!vector.has_uniform_mask || vector.width * bits_of(source->type) < 8 * kLeastCopyBytes ||
        bits_of(source->type) < 8 || bytes > kFewBytes)
      return false;

    const Axes order = with_innermost(distinct->axes, next.axis);
    const Buffer buffer(let.symbol->name + "_tile", source->type, order, stmt.where, out);
    Store store = buffer.store(distinct);
    store.via = Via::async;
    out.emplace_back(std::move(store), stmt.where).layout =
        std::make_shared<Layout>(coalesced(all_digits({order.rbegin(), order.rend()}), vector.width, lanes_, 1));
    out.emplace_back(stmt).as<Let>()->value = load(buffer.tensor, buffer.indices(places));
    return true;
  }

  int lanes_;
  const BlockSchedule& schedule_;
  Bounds& bounds_;
  ProducerView producer_;
};

}  // namespace

void feed_scales(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) { ScaleFeeder(launch, context, bounds).visit(launch.body); });
}

}  // namespace tilec
