// Has the producer fetch what a loop of products loads beside its operands, such as a bias or a value for each column.
// That then waits in shared memory, and takes registers only from just before it is needed.
//
//     for n { let b = bias[n0 + n];  s = product;  t = f(s);  use(t + b); }
//  -> for n { b_tile[n] = bias[n0 + n] via tma;  s = product;  t = f(s);  let b = b_tile[n];  use(t + b); }
#include <algorithm>
#include <ranges>

#include "layout/banks.h"
#include "passes/moves.h"
#include "passes/passes.h"
#include "passes/producer.h"
#include "passes/stage.h"

namespace tilec {
namespace {

constexpr int kWorthFeeding = 8;     // registers of each thread
constexpr int kSlotAlignment = 128;  // in bytes

class Feeder {
 public:
  Feeder(const Launch& launch, const BlockSchedule& schedule, Bounds& bounds)
      : schedule_(schedule), bounds_(bounds), producer_(launch.body), stored_(Writes(launch.body).stored) {}

  void visit(Block& block) {
    for (Stmt& stmt : block) {
      if (!producer_.follows(stmt)) continue;
      for (Block* inner : blocks_of(stmt)) visit(*inner);
      auto* loop = stmt.as<Loop>();
      if (loop != nullptr && loop->stages > 1 && std::any_of(loop->body.begin(), loop->body.end(), is_tma_load))
        feed(loop->body);
    }
  }

 private:
  /// The axes of the box, outermost first, in which TMA can bring just what a statement loads. Else none.
  Axes box_for(const Stmt& stmt) {
    const auto* let = stmt.as<Let>();
    if (let->value->op != Op::load || let->symbol->is_mutable || !stmt.layout) return {};
    const Expr& source = let->value;
    const std::vector<Expr> indices = source->indices();
    if (count_of(stmt.layout->registers) < kWorthFeeding || stored_.contains(source->tensor()) ||
        !schedule_.allows(*source->tensor(), Via::tma) || axes_of(indices) != let->symbol->axes ||
        !fills_zero(source) || !std::all_of(indices.begin(), indices.end(), [&](const Expr& i) {
          return is_stable(i) && producer_.sees(i);
        })) {
      return {};
    }
    const std::optional<Box> box = box_of(Access::of(source), bounds_);
    if (!box || !is_true(box->residue)) return {};
    const Axes order = with_innermost(let->symbol->axes, box->along[0]);
    const int row_bytes = order.back()->size * bytes_of(source->type);
    const bool is_shaped =
        order.size() == 1 ? row_bytes % kSlotAlignment == 0
                          : order.size() == 2 && order[0]->size % 8 == 0 && widest_hardware_swizzle(row_bytes) != 0;
    return is_shaped && order[0]->size <= kLongestBox ? order : Axes();
  }

  /// What goes to make an operand without meeting a product's result has its own way there.
  static Symbols making_operands(const Block& trip) {
    Symbols results;
    for (const Stmt& stmt : trip) {
      const Effects effects(stmt);
      if (!stmt.as<Product>() && !intersects(effects.read, results)) continue;
      results.insert(effects.bound.begin(), effects.bound.end());
      results.insert(effects.assigned.begin(), effects.assigned.end());
    }
    Symbols needed;
    for (const Stmt& stmt : trip | std::views::reverse) {
      const Effects effects(stmt);
      if (const auto* product = stmt.as<Product>(); product != nullptr && product->a->op == Op::ref)
        needed.insert(product->a->symbol());
      if (!intersects(effects.read, results) && (stmt.as<Store>() || intersects(effects.bound, needed)))
        needed.insert(effects.read.begin(), effects.read.end());
    }
    return needed;
  }

  void feed(Block& trip) {
    const Symbols operands = making_operands(trip);
    Block out;
    Block waiting;
    for (Stmt& stmt : trip) {
      const Effects effects(stmt);
      std::erase_if(waiting, [&](const Stmt& read) {
        const bool is_needed = effects.read.contains(read.as<Let>()->symbol);
        if (is_needed) out.push_back(read);
        return is_needed;
      });
      const Axes order = stmt.as<Let>() && !operands.contains(stmt.as<Let>()->symbol) ? box_for(stmt) : Axes();
      if (order.empty()) {
        out.push_back(std::move(stmt));
        continue;
      }
      Let& let = *stmt.as<Let>();
      const Buffer buffer(let.symbol->name + "_tile", let.symbol->type, order, stmt.where, out);
      Store copy = buffer.store(load(let.value->tensor(), let.value->indices()));
      copy.via = Via::tma;
      out.emplace_back(stmt).node = std::move(copy);
      let.value = load(buffer.tensor, buffer.indices());
      waiting.push_back(std::move(stmt));
    }
    trip = std::move(out);
  }

  const BlockSchedule& schedule_;
  Bounds& bounds_;
  ProducerView producer_;
  Tensors stored_;
};

}  // namespace

void feed_loads(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_launch(kernel,
              [&](Launch& launch) { Feeder(launch, context.schedule.at(launch.number), bounds).visit(launch.body); });
}

}  // namespace tilec
