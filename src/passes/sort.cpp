// A bitonic network, in which each element meets its partner through shared memory.
#include <bit>

#include "passes/stage.h"

namespace tilec {
namespace {

struct Entry {
  Expr key, position;
};

/// Ascending, with NaN last, ties by position, and after them whatever does not exist.
Expr precedes(const Entry& a, const Entry& b, const Expr& length) {
  const Expr is_earlier = less(a.position, b.position);
  Expr by_key = either(less(a.key, b.key), both(equals(a.key, b.key), is_earlier));
  if (is_float(a.key->type)) {
    by_key = select(make(Op::isnan, {b.key}), either(negation(make(Op::isnan, {a.key})), is_earlier), by_key);
  }
  return select(less(maximum(a.position, b.position), length), by_key, is_earlier);
}

}  // namespace

Expr sorted_positions(const Expr& keys, const Axis& axis, const Expr& length, const Span& where, Block& out) {
  const Expr place = axis_index(axis);
  const Symbol key = make_symbol("key", keys->type == Scalar::boolean ? Scalar::i32 : keys->type, keys->axes, true);
  const Symbol position = make_symbol("position", Scalar::i32, keys->axes, true);
  out.emplace_back(Let{key, cast(key->type, keys)}, where);
  out.emplace_back(Let{position, cast(Scalar::i32, place)}, where);

  const int levels = std::countr_zero(static_cast<unsigned>(axis->size));
  Loop merges{make_symbol("level", Scalar::index), integer(1), integer(levels + 1), integer(1), {}};
  Loop steps{make_symbol("step", Scalar::index), integer(0), ref(merges.index), integer(1), {}};
  const auto bit = [&](const Expr& number) {
    return cast(Scalar::index, make(Op::shl, {integer(1, Scalar::i32), cast(Scalar::i32, number)}));
  };
  const auto is_clear = [&](const Expr& mask) { return equals(make(Op::bit_and, {place, mask}), integer(0)); };
  const Expr distance = let_of("distance", bit(ref(merges.index) - 1 - ref(steps.index)), where, steps.body);
  std::vector<Buffer> buffers;
  for (const Symbol& own : {key, position}) {
    buffers.emplace_back(own->name + "s", own->type, with_innermost(keys->axes, axis), where, steps.body);
    steps.body.emplace_back(buffers.back().store(ref(own)), where);
  }
  const auto of_partner = [&](const Buffer& buffer) {
    return let_of("other", load(buffer.tensor, buffer.indices({{axis, make(Op::bit_xor, {place, distance})}})), where,
                  steps.body);
  };
  const Entry other{of_partner(buffers[0]), of_partner(buffers[1])};
  const Expr wants_first = equals(is_clear(bit(ref(merges.index))), is_clear(distance));
  const Expr comes_first = precedes(other, {ref(key), ref(position)}, cast(Scalar::i32, maximum(length, integer(0))));
  const Expr takes = let_of("takes", equals(comes_first, wants_first), where, steps.body);
  steps.body.emplace_back(Assign{key, select(takes, other.key, ref(key))}, where);
  steps.body.emplace_back(Assign{position, select(takes, other.position, ref(position))}, where);
  merges.body.emplace_back(std::move(steps), where);
  out.emplace_back(std::move(merges), where);
  return cast(Scalar::index, ref(position));
}

}  // namespace tilec
