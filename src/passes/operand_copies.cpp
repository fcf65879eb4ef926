#include "passes/operand_copies.h"

#include "analysis/access.h"
#include "layout/banks.h"

namespace tilec {
namespace {

constexpr std::string_view kNibble = "nibble_of";

}  // namespace

Expr bytes_under(const Expr& nibbles) {
  return nibbles->op == Op::primitive && nibbles->primitive().name.starts_with(kNibble) ? nibbles->args[0] : nullptr;
}

OperandCopier::OperandCopier(const Launch& launch, const Context& context, Bounds& bounds)
    : context_(context), schedule_(context.schedule.at(launch.number)), bounds_(bounds), producer_(launch.body) {}

bool OperandCopier::can_copy_async(const Expr& source, const Axis& innermost) {
  if (!context_.target.async_copies || !fills_zero(source) || bits_of(source->type) == 4 ||
      contiguous_digit(Access::of(source), context_.facts).stride != 1) {
    return false;
  }
  const Vector vector = widest_vector(Access::of(source), innermost, 16, bounds_);
  return vector.has_uniform_mask && vector.width * bits_of(source->type) >= 32 && vector.width > 1;
}

/// For a load that TMA can make: the scalar condition under which it brings just what the mask asks for.
Expr OperandCopier::tma_is_exact(const Expr& source, const Buffer& buffer, Expr& residue) {
  const Axes& order = buffer.order;
  if (order.size() != 2 || widest_hardware_swizzle(order[1]->size * bytes_of(source->type)) == 0) return nullptr;
  if (order[0]->size % 8 != 0 || (order[0]->size > kLongestBox && order[0]->size % kLongestBox != 0)) return nullptr;
  if (axes_of(source->indices()).size() != 2) return nullptr;
  for (const Expr& index : source->indices()) {
    if (!is_stable(index) || !producer_.sees(index)) return nullptr;
  }
  const std::optional<Box> box = box_of(Access::of(source), bounds_);
  if (!box || box->along[0] != order[1]) return nullptr;
  residue = box->residue;
  return throughout(residue, bounds_);
}

void OperandCopier::copy(const Expr& source, const Buffer& buffer, bool producer_follows, const Span& where,
                         Block& out) {
  Store store = buffer.store(source);
  Expr residue;
  const bool may_use_tma = schedule_.allows(*source->tensor(), Via::tma) && fills_zero(source) && context_.target.tma &&
                           schedule_.specialize && producer_follows;
  if (const Expr is_exact = may_use_tma ? tma_is_exact(source, buffer, residue) : nullptr) {
    store.via = Via::tma;
    store.value = load(source->tensor(), source->indices());
    out.emplace_back(store, where);
    if (is_true(is_exact)) return;
    // TMA clips at the tensor's end, not at the range's.
    If clear{negation(is_exact), {}, {}};
    clear.then.emplace_back(Store{buffer.tensor, buffer.indices(), source->fill(), negation(residue)}, where);
    clear.then.emplace_back(Sync{Sync::Kind::barrier}, where);
    out.emplace_back(std::move(clear), where);
    return;
  }
  if (schedule_.allows(*source->tensor(), Via::async) && can_copy_async(source, buffer.order.back())) {
    store.via = Via::async;
  } else if (schedule_.allows(*source->tensor(), Via::direct)) {
    store.value = let_of(source->tensor()->name, source, where, out);
  } else {
    throw Unservable(Error(where, "'{}' cannot be copied in the way that the schedule pins", source->tensor()->name)
                         .help("'async' and 'tma' need a unit stride and rows that start on 16 bytes; 'tma' also needs "
                               "sm_90, 'specialize = true' and indices that are a scalar plus an axis"));
  }
  out.emplace_back(store, where);
}

/// A 4-bit load as one of whole bytes, along an axis of half the size. Null if that cannot be.
Expr OperandCopier::as_bytes(const Expr& source, const Axis& axis) {
  const Vector pairs = widest_vector(Access::of(source), axis, 2, bounds_);
  std::vector<Expr> indices = source->indices();
  const Expr along = indices.back();
  const Expr start = Linear(along).without(axis_index(axis)).expr();
  indices.pop_back();
  if (pairs.width != 2 || !pairs.has_uniform_mask || !source->tensor()->encoding.empty() || !fills_zero(source) ||
      !start->axes.empty() || contains(axes_of(indices), axis)) {
    return nullptr;
  }
  indices.push_back(bounds_.simplified(start / 2) +
                    axis_index(make_axis(axis->name + "_pair", axis->where, axis->size / 2)));
  Expr mask = boolean(true);
  for (Expr part : conjuncts(source->mask())) {
    if (part->op == Op::lt && same(part->args[0], along)) part = less(indices.back(), part->args[1] / 2);
    if (same(part, at_most(integer(0), along))) part = at_most(integer(0), indices.back());
    if (contains(part->axes, axis)) return nullptr;
    mask = both(mask, part);
  }
  TensorInfo view = *source->tensor();
  view.type = Scalar::u8;
  view.shape.back() = view.shape.back() / 2;
  return load(std::make_shared<TensorInfo>(std::move(view)), indices, mask);
}

bool OperandCopier::can_fetch(const Expr& source) {
  const Axis axis = contiguous_axis(Access::of(source), context_.facts);
  if (!axis || !(schedule_.allows(*source->tensor(), Via::async) || schedule_.allows(*source->tensor(), Via::tma)) ||
      axes_of(source->indices()) != source->axes)
    return false;
  const Expr stored = bits_of(source->type) == 4 ? as_bytes(source, axis) : source;
  return stored && can_copy_async(stored, contiguous_axis(Access::of(stored), context_.facts));
}

Expr OperandCopier::fetch(const Symbol& symbol, const Expr& source, bool producer_follows, const Span& where,
                          Block& out) {
  const Axis axis = contiguous_axis(Access::of(source), context_.facts);
  const Expr stored = bits_of(source->type) == 4 ? as_bytes(source, axis) : source;
  const Axis innermost = contiguous_axis(Access::of(stored), context_.facts);
  const Buffer buffer(symbol->name + "_tile", stored->type, with_innermost(stored->axes, innermost), where, out);
  copy(stored, buffer, producer_follows, where, out);
  if (stored == source) return let_of(symbol->name, load(buffer.tensor, buffer.indices()), where, out);
  const Expr bytes =
      let_of(symbol->name, load(buffer.tensor, buffer.indices({{innermost, axis_index(axis) / 2}})), where, out);
  return primitive(source->type, text("{}<{}>", kNibble, name_of(source->type)),
                   {bytes, cast(Scalar::i32, axis_index(axis) % 2)});
}

}  // namespace tilec
