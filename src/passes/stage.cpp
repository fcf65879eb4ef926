#include "passes/stage.h"

#include "analysis/effects.h"

namespace tilec {

Buffer::Buffer(const std::string& name, Scalar type, Axes order, const Span& where, Block& out, int copies,
               Contents contents)
    : order(std::move(order)) {
  TensorInfo info{
      .name = name, .type = type, .role = Role::on_chip, .where = where, .copies = copies, .contents = contents};
  for (const Axis& axis : this->order) info.shape.push_back(integer(axis->size));
  tensor = make_tensor(std::move(info));
  out.emplace_back(Temp{tensor}, where);
}

std::vector<Expr> Buffer::indices(const std::unordered_map<Axis, Expr>& replacements) const {
  std::vector<Expr> indices;
  for (const Axis& axis : order) {
    const auto found = replacements.find(axis);
    indices.push_back(found == replacements.end() ? axis_index(axis) : found->second);
  }
  return indices;
}

Axes with_innermost(const Axes& axes, const Axis& innermost) {
  Axes order = without(axes, {innermost});
  if (order.size() != axes.size()) order.push_back(innermost);
  return order;
}

Tensor with_slots(const Tensor& tensor, int slots) {
  TensorInfo info = *tensor;
  info.shape.insert(info.shape.begin(), integer(slots));
  return make_tensor(std::move(info));
}

void use_slot(Stmt& stmt, const Tensor& plain, const Tensor& slotted, const Expr& slot) {
  if (auto* store = stmt.as<Store>(); store != nullptr && store->tensor == plain) {
    store->tensor = slotted;
    store->indices.insert(store->indices.begin(), slot);
  }
  for (Expr* expr : exprs_of(stmt)) {
    if ((*expr)->op != Op::load || (*expr)->tensor() != plain) continue;
    std::vector<Expr> indices = (*expr)->indices();
    indices.insert(indices.begin(), slot);
    *expr = load(slotted, indices, (*expr)->mask(), (*expr)->fill());
  }
  for (Block* inner : blocks_of(stmt)) {
    for (Stmt& nested : *inner) use_slot(nested, plain, slotted, slot);
  }
}

}  // namespace tilec
