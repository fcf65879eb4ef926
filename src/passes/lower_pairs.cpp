// Fills registers with the values of an expression, two at a time where they are narrow floats.
//
// An f32 has over twice the digits of either half type, so one operation on halves rounds the same with or without it,
// and two such operations are one instruction. Small integers become floats by being set into the bits of a large one.
#include <algorithm>
#include <bit>

#include "passes/lowering.h"
#include "passes/operand_copies.h"

namespace tilec {
namespace {

bool is_fp8(Scalar type) { return type == Scalar::f8e4m3 || type == Scalar::f8e5m2; }

/// The integer from which a half type's neighbours lie 1 apart. All up to twice that are exact.
int first_whole(Scalar half) { return half == Scalar::bf16 ? 128 : 1024; }

/// An integer of 8 bits or so becomes a float by way of the bits of 1.5 * 2^23, at the speed of an addition, and is not
/// rounded to a half type that holds it exactly.
Expr with_cheap_decoding(const Expr& value, Bounds& bounds) {
  constexpr int kExactInHalves = 256;
  constexpr float kShifter = 0x1.8p23F;
  std::vector<Expr> exact;
  return rewrite(value, [&](const Expr& part) -> Expr {
    if (part->op != Op::cast || widened(part->type) != Scalar::f32) return nullptr;
    const Expr& from = part->args[0];
    if (from->op == Op::cast && (from->type == Scalar::f16 || from->type == Scalar::bf16) &&
        std::count(exact.begin(), exact.end(), from->args[0]) != 0) {
      return cast(part->type, from->args[0]);
    }
    if (widened(from->type) != Scalar::i32) return nullptr;
    const Interval range = bounds.interval(from);
    if (!range.within(-kExactInHalves, kExactInHalves)) return nullptr;
    // Counting from the least value cancels an offset, and leaves only bits to be set.
    const Expr bits = integer(std::bit_cast<int32_t>(kShifter) - range.lo, Scalar::i32);
    const Expr shifted = bitcast(Scalar::f32, make(Op::add, {cast(Scalar::i32, from), bits}, true));
    exact.push_back(shifted - real(kShifter - static_cast<double>(range.lo)));
    return cast(part->type, exact.back());
  });
}

/// The f32 that a value is the rounding of, if there is one.
Expr before_rounding(const Expr& value) {
  if (value->op == Op::constant) return cast(Scalar::f32, value);
  if (value->op == Op::cast) return value->args[0]->type == Scalar::f32 ? value->args[0] : nullptr;
  if (value->op != Op::select) return nullptr;
  const Expr then = before_rounding(value->args[1]);
  const Expr otherwise = before_rounding(value->args[2]);
  return then && otherwise ? select(value->args[0], then, otherwise) : nullptr;
}

/// The same value in a half type, if that surely holds it.
Expr as_half(Scalar half, const Expr& wide, Bounds& bounds) {
  if (wide->op == Op::constant) return same(cast(wide->type, cast(half, wide)), wide) ? cast(half, wide) : nullptr;
  if (wide->op != Op::cast) return nullptr;
  const Expr& from = wide->args[0];
  if (from->type == half) return from;
  const int limit = 2 * first_whole(half);
  const bool is_exact = is_integer(from->type) ? bounds.interval(from).within(-limit, limit)
                                               : from->type == Scalar::f4e2m1 || is_fp8(from->type) ||
                                                     (from->type == Scalar::f8e8m0 && half == Scalar::bf16);
  return is_exact ? cast(half, from) : nullptr;
}

Expr without_widening(const Expr& value) {
  return value->op == Op::cast && widened(value->args[0]->type) == value->type ? value->args[0] : value;
}

}  // namespace

/// Whether each even register of the layout and the next lie side by side in a tile's own Array.
bool Lowering::has_neighbours(const Expr& tile, const Layout& layout) const {
  if (tile->op != Op::ref || tile->axes.empty() || tiles_.at(tile->symbol()).is_read_singly) return false;
  const std::vector<Digit>& held = tiles_.at(tile->symbol()).layout.registers;
  return !held.empty() && held[0] == layout.registers[0] && held[0].size == 2;
}

/// Null unless they can be worked out together.
Expr Lowering::packed_pair(const Expr& value, Walk& walk, Block& out) {
  const Scalar half = value->type;
  if (has_neighbours(value, walk.layout)) {
    const Expr low = element_of(value, walk, out);
    return primitive(Scalar::u32, "word", {address(low->symbol(), low->args[0])});
  }
  if (value->op != Op::cast) return nullptr;
  const auto on_halves = [&](std::string_view name, std::vector<Expr> args) {
    return primitive(Scalar::u32, text("{}_halves<{}>", name, name_of(half)), std::move(args));
  };
  const auto byte_of = [&](const Expr& nibbles) -> Expr {
    const Expr bytes = bytes_under(nibbles);
    const bool is_paired = bytes ? walk.layout.registers[0] == Digit{nibbles->args[1]->axes[0], 1}
                                 : bits_of(nibbles->type) == 4 && has_neighbours(nibbles, walk.layout);
    if (!is_paired) return nullptr;
    const Expr low = element_of(bytes ? bytes : nibbles, walk, out);
    return bytes ? primitive(Scalar::u8, "read<u8>", {address(low->symbol(), low->args[0])})
                 : primitive(Scalar::u8, "unpack_byte", {address(low->symbol(), integer(0)), low->args[0] / 2});
  };
  const Expr from = without_widening(value->args[0]);
  if (from->type == Scalar::f4e2m1) {
    const Expr byte = byte_of(from);
    return byte ? on_halves("e2m1", {byte}) : nullptr;
  }
  const bool is_sum = from->op == Op::add || from->op == Op::sub;
  if (is_integer(from->type)) {
    const Expr nibbles = is_sum ? without_widening(from->args[0]) : from;
    const bool is_signed_nibble = nibbles->type == Scalar::i4;
    const Expr origin = integer(-first_whole(half) - (is_signed_nibble ? 8 : 0), Scalar::i32);
    const Expr offset = is_sum && bits_of(nibbles->type) == 4 ? make(from->op, {origin, from->args[1]}) : origin;
    const Expr exact = as_half(half, cast(Scalar::f32, offset), bounds_);
    const Expr byte = exact ? byte_of(nibbles) : nullptr;
    if (!byte) return nullptr;
    return on_halves("add", {on_halves(is_signed_nibble ? "i4" : "u4", {byte}), pair_of(exact, walk, out)});
  }
  if (from->type != Scalar::f32 || (!is_sum && from->op != Op::mul)) return nullptr;
  const Expr a = as_half(half, from->args[0], bounds_);
  const Expr b = as_half(half, from->args[1], bounds_);
  return a && b ? on_halves(name_of(from->op), {pair_of(a, walk, out), pair_of(b, walk, out)}) : nullptr;
}

/// The halves of an even register and the next, as a word.
Expr Lowering::pair_of(const Expr& value, Walk& walk, Block& out) {
  const Digit& step = walk.layout.registers[0];
  const bool differs = any_node(value, [&](const Expr& part) {
    if (part->op != Op::ref || part->axes.empty()) return part->op == Op::axis_index && part->axis() == step.axis;
    return std::ranges::count(tiles_.at(part->symbol()).layout.registers, step) != 0;
  });
  if (!differs) return primitive(Scalar::u32, "twice", {element_of(value, walk, out)});
  if (Expr pair = packed_pair(value, walk, out)) return pair;
  const Expr cheap = with_cheap_decoding(value, bounds_);
  const Expr unrounded = before_rounding(cheap);
  const Expr wide = unrounded ? unrounded : cast(Scalar::f32, cheap);
  Walk next{walk.layout, walk.number + 1};
  return primitive(Scalar::u32, text("rounded_halves<{}>", name_of(value->type)),
                   {element_of(wide, walk, out), element_of(wide, next, out)});
}

void Lowering::fill(const Symbol& to, const Expr& written, const Layout& layout, const Expr& first, int count,
                    Block& out) {
  const Expr value = with_cheap_decoding(written, bounds_);
  const Scalar type = value->type;
  const bool is_half = type == Scalar::f16 || type == Scalar::bf16;
  if (bits_of(type) == 16 && count % 2 == 0 && has_neighbours(value, layout)) {
    return repeat("r", 0, count, 2, out, [&](const Expr& r, Block& body) {
      Walk walk{layout, first + r};
      const Expr low = element_of(value, walk, body);
      call("copy_bytes<4>", {address(to, r), address(low->symbol(), low->args[0])}, body);
    });
  }
  const bool has_pairs = (is_half || is_fp8(type)) && count % 2 == 0 && value->op != Op::constant;
  const bool are_neighbours = has_pairs && layout.registers[0].size == 2;
  const bool widens = are_neighbours && type == Scalar::f16 && value->op == Op::cast && is_fp8(value->args[0]->type) &&
                      has_neighbours(value->args[0], layout);
  const Expr wide = has_pairs ? before_rounding(value) : nullptr;
  const bool may_pack = are_neighbours && is_half && target_.packed_halves && written->op == Op::cast;
  const bool in_pairs = widens || wide || may_pack;
  repeat(integer_value(first) == 0 ? "r" : "i", 0, count, in_pairs ? 2 : 1, out, [&](const Expr& i, Block& body) {
    Walk walk{layout, first + i};
    Walk next{layout, first + i + 1};
    if (widens) {
      const Expr low = element_of(value->args[0], walk, body);
      return call(text("widen_pair<{}>", low->type == Scalar::f8e4m3 ? 4 : 5),
                  {address(to, i), address(low->symbol(), integer(0)), low->args[0]}, body);
    }
    if (const Expr pair = may_pack ? packed_pair(written, walk, body) : nullptr)
      return call("write", {address(to, i), pair}, body);
    if (wide) {
      const Expr low = element_of(wide, walk, body);
      return call("convert_pair", {address(to, i), low, element_of(wide, next, body)}, body);
    }
    emit(Assign{to, element_of(value, walk, body), i}, body);
    if (in_pairs) emit(Assign{to, element_of(value, next, body), i + 1}, body);
  });
}

}  // namespace tilec
