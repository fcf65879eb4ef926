// Vectors that start anywhere. A load takes the two aligned vectors round its own and shifts; in a store, neighbouring
// lanes trade elements until each has an aligned vector, and share out what is left at the two ends.
#include "passes/lowering.h"

namespace tilec {

/// The addresses of a tensor's first and last elements.
std::pair<Expr, Expr> Lowering::ends_of(const Tensor& tensor, Walk& walk, Block& out) {
  std::vector<Expr> last = tensor->role == Role::on_chip ? tensor->shape : refs(tensor->extents);
  for (Expr& index : last) index = index - 1;
  return {pointer({tensor, std::vector(last.size(), integer(0))}, walk, out), pointer({tensor, last}, walk, out)};
}

/// Which elements the mask lets through, counted from the walk's own: from the first of these to before the second.
std::pair<Expr, Expr> Lowering::inside_of(const Access& access, const Axis& axis, Walk& walk, Block& out) {
  const Expr far = integer(16 * target_.lanes);
  Expr from = integer(0) - far;
  Expr to = far;
  Expr exists = boolean(true);
  for (const Expr& part : conjuncts(access.mask)) {
    if (!contains(part->axes, axis)) {
      exists = both(exists, part);
    } else if (const Linear slack = *slack_of(part); slack.factor_of(axis_index(axis)) > 0) {
      from = maximum(from, minimum(slack.times(-1).expr(), far));
    } else {
      to = minimum(to, maximum(slack.plus(Linear(1)).expr(), integer(0) - far));
    }
  }
  const auto own = [&](const Expr& end) { return cast(Scalar::i32, element_of(end, walk, out)); };
  return {own(from), own(select(exists, to, integer(0) - far))};
}

void Lowering::load_shifted(const Symbol& to, const Expr& load, const Layout& layout, const Move& move,
                            const Expr& first, int count, Block& out) {
  const Access access = Access::of(load);
  const int width = move.vector.width;
  // A vector may start before its buffer, where an address in shared memory would wrap.
  const auto start_of = [&](Walk& walk, Block& body) {
    if (!access.is_on_chip()) return pointer(access, walk, body);
    const Expr bytes = element_of(access.indices.back(), walk, body) * bytes_of(to->type);
    return primitive(Scalar::u64, "bytes_after", {ends_of(access.tensor, walk, body).first, bytes});
  };
  const Symbol around = array(to->name + "_around", to->type, 2 * count, out);
  const Symbol is_read = array("is_read", Scalar::boolean, count / width, out);
  repeat("r", 0, count, width, out, [&](const Expr& r, Block& body) {
    Walk walk{move.walk, first + r};
    const auto [lo, hi] = inside_of(access, move.walk.registers[0].axis, walk, body);
    const Expr from = start_of(walk, body);
    const auto [start, end] = ends_of(access.tensor, walk, body);
    const Expr read = primitive(Scalar::boolean, "load_around", {address(around, r * 2), from, lo, hi, start, end});
    emit(Assign{is_read, read, r / width}, body);
  });
  repeat("r", 0, count, width, shifts_, [&](const Expr& r, Block& body) {
    Walk walk{move.walk, first + r};
    const auto [lo, hi] = inside_of(access, move.walk.registers[0].axis, walk, body);
    const Expr from = start_of(walk, body);
    const Expr fill = element_of(load->fill(), walk, body);
    land(to, layout, move, r, body, [&](const Expr& registers) {
      call("take_shifted", {registers, address(around, r * 2), element(is_read, r / width), from, lo, hi, fill}, body);
    });
  });
}

void Lowering::store_shifted(const Access& access, const Expr& registers, const Move& move, Walk& walk, Block& out) {
  const auto [lo, hi] = inside_of(access, move.walk.registers[0].axis, walk, out);
  call(text("store_shifted<{}>", move.lanes_in_row), {pointer(access, walk, out), registers, lo, hi}, out);
}

void Lowering::fetch_vectors(const Store& store, const Layout& layout, Block& out) {
  const Access source = Access::of(store.value);
  const Move move = plan_move(source, layout, target_, bounds_);
  when(is_owner(layout), out, [&](Block& then) {
    repeat("r", 0, count_of(layout.registers), move.vector.width, then, [&](const Expr& r, Block& body) {
      Walk walk{move.walk, r};
      const auto [lo, hi] = inside_of(source, move.walk.registers[0].axis, walk, body);
      const Expr to = shared_address({store.tensor, store.indices}, layout.lanes, walk, body);
      const auto [start, end] = ends_of(source.tensor, walk, body);
      call("fetch_vector", {to, pointer(source, walk, body), lo, hi, start, end}, body);
    });
  });
}

}  // namespace tilec
