// Has a loop that only brings rows on chip ask for all of them at once, with no register in between.
//
//     for n { let v = x[n]; kept[n] = v; }      ->      for n { kept[n] = x[n] via async; }  await;
#include "passes/moves.h"
#include "passes/passes.h"
#include "passes/tidy.h"

namespace tilec {
namespace {

/// Returns the tensors that it now fills asynchronously.
std::vector<Tensor> fetch_in(Block& body, const Target& target, Bounds& bounds) {
  const Effects effects(body);
  Substitution loads;
  std::vector<Tensor> filled;
  for (Stmt& stmt : body) {
    if (const auto* let = stmt.as<Let>(); let != nullptr && let->value->op == Op::load) loads[let->symbol] = let->value;
    auto* store = stmt.as<Store>();
    if (store == nullptr || store->tensor->contents != Contents::kept_row || store->value->op != Op::ref ||
        !loads.contains(store->value->symbol()))
      continue;
    const Expr& load = loads.at(store->value->symbol());
    const Access from{load->tensor(), load->indices(), store->mask};
    const auto moves_vectors = [&](const Access& access) {
      const Move move = plan_move(access, *stmt.layout, target, bounds);
      return !move.vector.is_shifted && move.vector.width * bits_of(load->type) == 8 * kVectorBytes &&
             is_one_stretch(from, move.walk.registers[0].axis, bounds);
    };
    if (from.is_on_chip() || effects.stored.contains(from.tensor) || !moves_vectors(from) ||
        !moves_vectors(accesses_of(stmt).back()) || !bounds.proves(load->mask(), store->mask))
      continue;
    store->value = tilec::load(from.tensor, from.indices, from.mask);
    store->via = Via::async;
    filled.push_back(store->tensor);
  }
  return filled;
}

}  // namespace

void fetch_rows(Kernel& kernel, const Context& context) {
  if (!context.target.async_copies) return;
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) {
    bool has_changed = false;
    each_block(launch.body, [&](Block& block) {
      for (size_t i = 0; i < block.size(); ++i) {
        auto* loop = block[i].as<Loop>();
        const std::vector<Tensor> filled =
            loop != nullptr ? fetch_in(loop->body, context.target, bounds) : std::vector<Tensor>();
        if (filled.empty()) continue;
        const Span where = block[i].where;
        block.insert(
            block.begin() + static_cast<std::ptrdiff_t>(i) + 1,
            {{Sync{Sync::Kind::commit_copies}, where}, {Sync{Sync::Kind::await_copies, 0, {}, filled}, where}});
        has_changed = true;
      }
    });
    if (has_changed) remove_dead(launch.body);
  });
}

}  // namespace tilec
