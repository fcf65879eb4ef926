// Sends a product's result through TMA where it can, so that the next run starts while it is written.
//
//     c[m0 + m, n0 + n] = value;      ->      temp c_boxes;  c[m0 + m, n0 + n] = value via tma;
#include <algorithm>

#include "passes/moves.h"
#include "passes/passes.h"

namespace tilec {
namespace {

class Sender {
 public:
  Sender(const Launch& launch, const BlockSchedule& schedule, Bounds& bounds)
      : warps_(launch.warps), schedule_(schedule), bounds_(bounds) {
    each_stmt(launch.body, [&](const Stmt& stmt) {
      for (const Access& access : accesses_of(stmt)) ++accesses_[access.tensor];
      if (stmt.as<Product>()) sums_.push_back(*stmt.layout);
    });
  }

  Block declarations;

  void visit(Block& block) {
    for (Stmt& stmt : block) {
      const auto* loop = stmt.as<Loop>();
      const bool repeats = stmt.as<While>() || (loop != nullptr && !loop->deals_runs);
      if (repeats) loops_.push_back(loop);
      for (Block* inner : blocks_of(stmt)) visit(*inner);
      if (repeats) loops_.pop_back();
      if (stmt.as<Store>() && stmt.as<Store>()->via == Via::direct) try_tma(stmt);
    }
  }

 private:
  /// TMA stores land in no particular order, so no two trips may write one element.
  bool is_written_once(const Access& access) const {
    return std::all_of(loops_.begin(), loops_.end(),
                       [&](const Loop* loop) { return loop != nullptr && differs_each_trip(access, *loop); });
  }

  /// A warp waits for a box to be read before it fills it again, so stores can share them.
  Tensor staging_for(const TensorInfo& tensor, const std::vector<Expr>& shape) {
    for (const Stmt& stmt : declarations) {
      const Tensor& boxes = stmt.as<Temp>()->tensor;
      if (boxes->type == tensor.type && std::ranges::equal(boxes->shape, shape, same)) return boxes;
    }
    const Tensor boxes = make_tensor({.name = tensor.name + "_boxes",
                                      .type = tensor.type,
                                      .role = Role::on_chip,
                                      .shape = shape,
                                      .where = tensor.where});
    declarations.emplace_back(Temp{boxes});
    return boxes;
  }

  void try_tma(Stmt& stmt) {
    Store& store = *stmt.as<Store>();
    const Layout& layout = *stmt.layout;
    if (!schedule_.allows(*store.tensor, Via::tma)) return;
    if (store.tensor->role == Role::on_chip || accesses_[store.tensor] != 1) return;
    if (std::find(sums_.begin(), sums_.end(), layout) == sums_.end()) return;
    const std::optional<Box> box = box_of({store.tensor, store.indices, store.mask, true}, bounds_);
    // TMA clips only at the tensor's far ends. A tile that needs more is stored by the threads.
    Expr is_whole = box && is_written_once({store.tensor, store.indices}) ? throughout(box->residue, bounds_) : nullptr;
    if (!is_whole) return;
    for (const Expr& corner : box->corner) {
      if (!bounds_.proves(at_most(integer(0), corner))) is_whole = both(is_whole, at_most(integer(0), corner));
    }
    const std::optional<Piece> piece = plan_piece(*box, store.tensor->type, layout);
    if (!piece) return;
    const int boxes = count_of(layout.registers) / piece->registers % 2 == 0 ? 2 : 1;
    const Stmt direct = stmt;
    store.via = Via::tma;
    store.mask = boolean(true);
    store.staging =
        staging_for(*store.tensor, {integer(warps_), integer(boxes), integer(piece->rows), integer(piece->columns)});
    if (!is_true(is_whole)) stmt = Stmt(If{is_whole, {stmt}, {direct}}, direct.where);
  }

  int warps_;
  const BlockSchedule& schedule_;
  Bounds& bounds_;
  std::unordered_map<Tensor, int> accesses_;
  std::vector<Layout> sums_;
  std::vector<const Loop*> loops_;  // null for a While
};

}  // namespace

void send_results(Kernel& kernel, const Context& context) {
  if (!context.target.tma) return;
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) {
    Block& body = computing_part(launch);
    Sender sender(launch, context.schedule.at(launch.number), bounds);
    sender.visit(body);
    body.insert(body.begin(), sender.declarations.begin(), sender.declarations.end());
  });
}

}  // namespace tilec
