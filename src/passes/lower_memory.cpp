// Loads, stores, copies and atomics, as wide as the layout and the facts allow.
#include <algorithm>
#include <array>

#include "layout/banks.h"
#include "passes/lowering.h"

namespace tilec {
namespace {

bool is_packed(const Tensor& tensor) { return bits_of(tensor->type) == 4 && tensor->role != Role::on_chip; }

Expr high_half(const Expr& index) { return cast(Scalar::i32, index % 2); }

std::string matrices_of(const char* name, const Move& move) {
  return text("{}_matrices<{}, {}>", name, move.matrices, move.is_transposed);
}

/// The operation with which lanes can merge their updates of global memory, unless each surely has its own address.
std::optional<Op> merging_op(const Atomic& atomic, const Layout& layout) {
  constexpr std::array kOps{Op::add, Op::min, Op::max, Op::bit_and, Op::bit_or, Op::bit_xor};
  const Scalar type = atomic.value->type;
  if (atomic.op >= AtomicOp::exchange || atomic.tensor->role == Role::on_chip || widened(type) != type ||
      type == Scalar::boolean)
    return {};
  const bool may_collide = std::any_of(layout.lanes.begin(), layout.lanes.end(), [&](const Digit& digit) {
    return digit.axis && std::none_of(atomic.indices.begin(), atomic.indices.end(), [&](const Expr& index) {
             return index->axes == Axes{digit.axis} &&
                    Linear(index).without(axis_index(digit.axis)).expr()->axes.empty();
           });
  });
  return may_collide ? std::optional(kOps.at(static_cast<size_t>(atomic.op))) : std::nullopt;
}

/// Whether the registers that move together are neighbours in an Array that is laid out as `held`.
bool moves_in_place(const Layout& held, const Move& move) {
  for (size_t i = 0; (1 << i) < move.vector.width; ++i) {
    if (i >= held.registers.size() || held.registers[i] != move.walk.registers[i]) return false;
  }
  return true;
}

Expr swizzled_offset(const Storage& storage, const Expr& of_thread, const Expr& of_register) {
  if (storage.mask == 0) return cast(Scalar::u32, of_thread + of_register);
  std::string terms = text("{}, {}", storage.shift, storage.mask);
  for (const Storage::Term& term : storage.more) terms += text(", {}, {}", term.shift, term.mask);
  return primitive(Scalar::u32, text("swizzled<{}>", terms),
                   {cast(Scalar::u32, of_thread), cast(Scalar::u32, of_register)});
}

}  // namespace

std::string Lowering::copy_of(const Access& access, int count) const {
  const int bytes = count * bits_of(access.tensor->type) / 8;
  const auto hint = schedule_.evictions.find(access.tensor->name);
  if (access.is_on_chip() || bytes != 16 || target_.vendor != Vendor::nvidia) return text("copy_bytes<{}>", bytes);
  if (hint == schedule_.evictions.end()) return access.writes ? "store_vector" : "copy_bytes<16>";
  return text("{}_evicting<{}>", access.writes ? "store" : "load", hint->second == Eviction::first);
}

Expr Lowering::global_address(const Tensor& tensor, std::vector<Expr> indices) {
  if (is_packed(tensor) && !indices.empty()) indices.back() = indices.back() / 2;
  Expr offset = integer(0);
  for (size_t d = 0; d < indices.size(); ++d) offset = offset + indices[d] * stride_of(tensor, d, bounds_.facts());
  return address(tensor, offset);
}

Expr Lowering::shared_address(const Access& access, const std::vector<Digit>& lanes, Walk& walk, Block& out) {
  const Placed& placed = placed_.at(access.tensor);
  const size_t rank = access.indices.size();
  std::vector<Expr> matrix(rank, integer(0));
  std::vector<Expr> of_thread = matrix;
  std::vector<Expr> of_register = matrix;
  for (size_t d = 0; d < rank; ++d) {
    const Expr& index = access.indices[d];
    const Axis axis = digits_axis(index);
    const auto own = [&](const Expr& part) {
      return index->args.empty() ? part : make(index->op, {part, index->args[1]});
    };
    const Expr thread = axis ? own(thread_offset(lanes, walk.layout.warps, axis)) : element_of(index, walk, out);
    const Expr moved = axis ? own(coordinate(walk.layout.registers, walk.number, axis)) : integer(0);
    if (d + 2 < rank) {
      matrix[d] = thread + moved;
    } else {
      of_thread[d] = thread;
      of_register[d] = moved;
    }
  }
  const auto offset = [&](const std::vector<Expr>& indices) {
    return plain_offset(*access.tensor, placed.storage, indices);
  };
  return placed.base + cast(Scalar::u32, offset(matrix)) +
         swizzled_offset(placed.storage, offset(of_thread), offset(of_register));
}

Expr Lowering::receiver(const Access& access, Walk& walk, Block& out) {
  const Expr index = scattered_index(access);
  return cast(Scalar::i32, element_of(index->args[0] / index->args[1], walk, out));
}

Expr Lowering::pointer(const Access& access, Walk& walk, Block& out) {
  if (access.is_on_chip())
    return primitive(Scalar::u64, "shared_at", {shared_address(access, walk.layout.lanes, walk, out)});
  std::vector<Expr> indices;
  indices.reserve(access.indices.size());
  for (const Expr& index : access.indices) indices.push_back(element_of(index, walk, out));
  return global_address(access.tensor, indices);
}

/// Of a load whose operands are scalars already.
Expr Lowering::read_global(const Expr& load) {
  const std::vector<Expr> indices = load->indices();
  std::vector<Expr> args{global_address(load->tensor(), indices)};
  if (is_packed(load->tensor())) args.push_back(high_half(indices.empty() ? integer(0) : indices.back()));
  const std::string name = text("{}<{}>", args.size() == 2 ? "load_nibble" : "read", type_name(load->type));
  return select(load->mask(), primitive(load->type, name, args), load->fill());
}

Expr Lowering::read_element(const Expr& load, Walk& walk, Block& out) {
  std::vector<Expr> args;
  const bool is_on_chip = load->tensor()->role == Role::on_chip;
  for (const Expr& arg : is_on_chip ? std::vector{load->mask(), load->fill()} : load->args)
    args.push_back(element_of(arg, walk, out));
  if (!is_on_chip) return read_global(with_args(load, args));
  const Expr value =
      primitive(load->type, text("read<{}>", type_name(load->type)), {pointer(Access::of(load), walk, out)});
  return select(args[0], value, args[1]);
}

void Lowering::write_element(const Access& access, const Expr& value, Walk& walk, Block& out) {
  const Expr inside = element_of(access.mask, walk, out);
  // A branch for each element would keep its neighbours' work from overlapping.
  if (!is_true(inside) && !access.is_on_chip() && !is_packed(access.tensor)) {
    const Expr to = pointer(access, walk, out);
    return call("write_if", {inside, to, element_of(value, walk, out)}, out);
  }
  if (!is_true(inside) && access.is_on_chip() && access.tensor->copies == 1) {
    const Expr own = let("stored", element_of(value, walk, out), out);
    return when(inside, out, [&](Block& then) {
      Walk inner = walk;
      call("write", {pointer(access, inner, then), own}, then);
    });
  }
  when(inside, out, [&](Block& then) {
    Walk inner = walk;
    if (access.tensor->copies > 1) {
      const Expr address = let("traded_at", shared_address(access, walk.layout.lanes, inner, then), then);
      const Expr own = element_of(value, inner, then);
      if (scattered_index(access)) return call("write_remote", {address, receiver(access, inner, then), own}, then);
      return repeat("rank", 0, access.tensor->copies, 1, then, [&](const Expr& rank, Block& body) {
        call("write_remote", {address, cast(Scalar::i32, rank), own}, body);
      });
    }
    const Expr to = pointer(access, inner, then);
    if (!is_packed(access.tensor)) return call("write", {to, element_of(value, inner, then)}, then);
    const Expr last = access.indices.empty() ? integer(0) : element_of(access.indices.back(), inner, then);
    call("store_nibble", {to, high_half(last), element_of(value, inner, then)}, then);
  });
}

void Lowering::land(const Symbol& to, const Layout& layout, const Move& move, const Expr& r, Block& out,
                    const std::function<void(const Expr& registers)>& load) {
  if (moves_in_place(layout, move)) return load(address(to, register_of(layout, move.walk, r)));
  const Symbol landing = array("moved", to->type, move.vector.width, out);
  load(address(landing, integer(0)));
  repeat("i", 0, move.vector.width, 1, out, [&](const Expr& i, Block& body) {
    emit(Assign{to, element(landing, i), register_of(layout, move.walk, r + i)}, body);
  });
}

void Lowering::load_registers(const Symbol& to, const Expr& load, const Layout& layout, const Expr& first, int count,
                              Block& out) {
  const Access access = Access::of(load);
  const Move move = plan_move(access, layout, target_, bounds_, count);
  const int width = move.vector.width;
  if (move.vector.is_shifted) return load_shifted(to, load, layout, move, first, count, out);
  const auto position = [&](const Expr& number) { return register_of(layout, move.walk, number); };
  if (move.sharing > 1 && load->fill()->axes.empty()) {
    return repeat("r", 0, count, move.sharing, out, [&](const Expr& r, Block& body) {
      Walk walk{move.walk, first + r};
      const Expr value = let(to->name + "_at", read_element(load, walk, body), body);
      repeat("i", 0, move.sharing, 1, body,
             [&](const Expr& i, Block& inner) { emit(Assign{to, value, position(r + i)}, inner); });
    });
  }
  repeat("r", 0, count, width, out, [&](const Expr& r, Block& body) {
    const auto one_by_one = [&](Block& into) {
      // Were the elements cleared singly, LLVM would take the loaded words apart at once, and wait for them to do it.
      if (target_.vendor == Vendor::amd && width > 1 && move.vector.has_uniform_mask && moves_in_place(layout, move) &&
          fills_zero(load)) {
        return call(text("clear_bytes<{}>", width * bits_of(load->type) / 8), {address(to, position(r))}, into);
      }
      repeat("i", 0, width, 1, into, [&](const Expr& i, Block& inner) {
        Walk walk{move.walk, first + r + i};
        const bool is_outside = width > 1 && move.vector.has_uniform_mask;
        emit(Assign{to, is_outside ? element_of(load->fill(), walk, inner) : read_element(load, walk, inner),
                    position(r + i)},
             inner);
      });
    };
    if (width == 1) return one_by_one(body);
    Walk walk{move.walk, first + r};
    Walk last{move.walk, first + r + (width - 1)};
    Expr inside = element_of(access.mask, walk, body);
    if (!move.vector.has_uniform_mask) inside = both(inside, element_of(access.mask, last, body));
    when(inside, body, [&](Block& then) {
      land(to, layout, move, r, then, [&](const Expr& registers) {
        if (move.matrices == 0) return call(copy_of(access, width), {registers, pointer(access, walk, then)}, then);
        call(matrices_of("load", move), {registers, shared_address(access, move.address_lanes, walk, then)}, then);
      });
    });
    if (!is_true(inside)) one_by_one(body.back().as<If>()->otherwise);
  });
}

void Lowering::store_registers(const Access& access, const Expr& value, const Layout& layout, const Expr& first,
                               int count, Block& out) {
  const Move move = plan_move(access, layout, target_, bounds_, count);
  const int width = move.vector.width;
  const Tile* source = value->op == Op::ref && !value->axes.empty() ? &tiles_.at(value->symbol()) : nullptr;
  const auto gathered = [&](const Walk& walk, Block& into) {
    if (source != nullptr && moves_in_place(source->layout, move))
      return address(source->array, register_of(source->layout, move.walk, walk.number));
    const Symbol leaving = array("out", value->type, width, into);
    fill(leaving, value, move.walk, walk.number, width, into);
    return address(leaving, integer(0));
  };
  repeat("r", 0, count, width, out, [&](const Expr& r, Block& body) {
    Walk walk{move.walk, first + r};
    if (width == 1) return write_element(access, value, walk, body);
    if (move.vector.is_shifted) return store_shifted(access, gathered(walk, body), move, walk, body);
    Walk last{move.walk, first + r + (width - 1)};
    Expr inside = element_of(access.mask, walk, body);
    if (!move.vector.has_uniform_mask) inside = both(inside, element_of(access.mask, last, body));
    // Worked out beforehand, a mask's many parts are shared between the stores, and need no branch each.
    if (const std::vector<Expr> parts = conjuncts(inside); parts.size() > 3) {
      inside = boolean(true);
      for (const Expr& part : parts) inside = both(inside, let("inside", part, body));
    }
    when(inside, body, [&](Block& then) {
      const Expr registers = gathered(walk, then);
      if (move.matrices != 0) {
        call(matrices_of("store", move), {shared_address(access, move.address_lanes, walk, then), registers}, then);
      } else if (access.tensor->copies > 1) {
        call(text("copy_remote<{}>", width * bytes_of(access.tensor->type)),
             {shared_address(access, layout.lanes, walk, then), receiver(access, walk, then), registers}, then);
      } else {
        call(copy_of(access, width), {pointer(access, walk, then), registers}, then);
      }
    });
    if (move.vector.has_uniform_mask || is_true(inside)) return;
    repeat("i", 0, width, 1, body.back().as<If>()->otherwise, [&](const Expr& i, Block& inner) {
      Walk single{move.walk, first + r + i};
      write_element(access, value, single, inner);
    });
  });
}

/// Lanes pair off, bit by bit, and where two have the same address the lower one takes over the other's value.
void Lowering::merge_then_update(const Atomic& atomic, Op op, const std::string& name, const Expr& acts, Walk& walk,
                                 Block& out) {
  const Expr nowhere = constant(Scalar::i64, lowest(Scalar::i64));
  const Expr offset = pointer({atomic.tensor, atomic.indices, atomic.mask, true}, walk, out)->args[0];
  const Symbol place = make_symbol("place", Scalar::i64, {}, true);
  const Symbol merged = make_symbol("merged", atomic.value->type, {}, true);
  emit(Let{place, select(acts, cast(Scalar::i64, offset), nowhere)}, out);
  emit(Let{merged, element_of(atomic.value, walk, out)}, out);
  for (size_t bit = 0; bit < walk.layout.lanes.size(); ++bit) {
    if (!walk.layout.lanes[bit].axis) continue;
    const auto other = [&](const Symbol& own) {
      return let("other", primitive(own->type, "shuffle_xor", {ref(own), integer(int64_t{1} << bit, Scalar::i32)}),
                 out);
    };
    const Expr meets = equals(other(place), ref(place));
    const Expr value = other(merged);
    const Expr is_lower = equals(make(Op::bit_and, {lane_, integer(int64_t{1} << bit)}), integer(0));
    when(meets, out, [&](Block& then) {
      emit(Assign{merged, make(op, {ref(merged), value})}, then);
      emit(Assign{place, select(is_lower, ref(place), nowhere)}, then);
    });
  }
  when(make(Op::ne, {ref(place), nowhere}), out,
       [&](Block& then) { call(name, {address(atomic.tensor, ref(place)), ref(merged)}, then); });
}

void Lowering::atomic(const Atomic& atomic, const Layout& layout, Block& out) {
  constexpr std::array kNames{"add", "min", "max", "and", "or", "xor", "exchange", "cas"};
  const Scalar type = atomic.old->type;
  const std::string name = text("atomic_{}", kNames.at(static_cast<size_t>(atomic.op)));
  const Symbol old = declare(atomic.old, layout, out).array;
  repeat("r", 0, count_of(layout.registers), 1, out, [&](const Expr& r, Block& body) {
    Walk walk{layout, r};
    emit(Assign{old, zero(type), r}, body);
    const Expr acts = both(is_owner(layout), element_of(atomic.mask, walk, body));
    if (const std::optional<Op> op = read_.contains(atomic.old) ? std::nullopt : merging_op(atomic, layout)) {
      return merge_then_update(atomic, *op, name, acts, walk, body);
    }
    when(acts, body, [&](Block& then) {
      std::vector<Expr> args{pointer({atomic.tensor, atomic.indices, atomic.mask, true}, walk, then)};
      if (atomic.expected) args.push_back(element_of(atomic.expected, walk, then));
      args.push_back(element_of(atomic.value, walk, then));
      const Expr result = primitive(type, name, args);
      if (read_.contains(atomic.old)) return emit(Assign{old, result, r}, then);
      emit(Call{result}, then);
    });
  });
  if (atomic.old->axes.empty()) emit(Let{atomic.old, element(old, integer(0))}, out);
}

}  // namespace tilec
