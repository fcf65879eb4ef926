// The generator's reductions, products, scans, sorts and reindexings.
#include <algorithm>
#include <cmath>

#include "random/generator.h"

namespace tilec::test {

using enum Scalar;

std::pair<Index, std::string> Generator::reduced_axis(const Indices& axes, int64_t most) {
  const Indices known = those(scope_.wholes + scope_.ranges, [&](const Index& index) {
    return index.has_fixed_runs() && (index.kind == Index::Kind::sized || index.size.value <= 2 * most ||
                                      std::ranges::find(axes, index) != axes.end());
  });
  if (!known.empty() && chance(65)) {
    const Index index = one_of(known);
    if (index.size.value > 2 * most || !chance(10)) return {index, index.name};
    const Index again = {fresh("k"), Index::Kind::whole, index.size, true};
    return {again, text("{} in {}", again.name, index.name)};
  }
  const Index index = {fresh("k"), Index::Kind::whole, pick_size(most), chance(8)};
  pin_whole_axis(index);
  const std::string start = index.is_partial ? integer(one_of({1, 3, 16})) + ".." : "";
  return {index, text("{} in {}{}", index.name, start, index.size.name)};
}

Term Generator::reduction(const Indices& axes, int depth) {
  auto [axis, brackets] = reduced_axis(axes, std::min<int64_t>(room(axes), one_of({20, 100, 5000})));
  Indices inner = axes + Indices{axis};
  auto count = static_cast<double>(std::max<int64_t>(axis.size.value, 1));
  const int kind = below(12);
  if ((kind < 2 || (kind > 4 && chance(10))) && inner.size() < 3) {
    const auto [second, more] = reduced_axis(inner, std::min<int64_t>(room(inner), 40));
    if (second != axis) {
      inner = inner + Indices{second};
      brackets += ", " + more;
      count *= static_cast<double>(second.size.value);
    }
  }
  const Scalar type = kind < 8 ? wide_type() : kind == 11 ? f32 : i32;
  const Term value = chance(70) ? full_term(type, inner, depth) : term(type, inner, depth);
  const auto reduced = [&](const char* function, const std::string& operand) {
    return text("{}[{}]({})", function, brackets, operand);
  };
  if (kind == 7 && chance(40)) return {reduced("prod", text("({} > 0 ? f32(1) : f32(-1))", value.code)), f32, 1};
  if (kind == 6 && chance(40)) return {reduced("total", converted(f32, limited(value, 4)).code), f32, 4 * count};
  if (kind == 3 && is_float(type) && chance(40)) {
    const std::string spoiled = text("({} ? nan : {})", condition(inner, 0), value.code);
    return {text("i32({})", reduced(one_of({"max", "min", "argmax", "argmin"}), spoiled)), i32, unbounded};
  }
  if (kind == 11 && chance(30))
    return {text("floor({} / 32 + 0.25)", reduced("logsumexp", limited(value, 4).code + " * 32")), type, unbounded};
  if (kind == 0 || kind == 2 || kind == 3) return {reduced(one_of({"max", "min"}), value.code), type, unbounded};
  if (kind == 4) return {reduced(one_of({"argmax", "argmin"}), value.code), Scalar::index, count};
  if (kind == 8 && chance(40))
    return {reduced("capped", text("{}, 30 + {}", limited(value, 4).code, host_scalar(i32).code)), type, 33};
  if (kind == 8) return {reduced("reduce", text("parity, {}, 0", value.code)), type, 2 * value.bound + 2};
  if (kind == 9) return {reduced("spread", value.code), type, unbounded};
  if (kind == 10) return {reduced(one_of({"any", "all"}), value.code + " > -3"), Scalar::boolean, 1};
  if (kind == 11) return {reduced("ties", limited(value, 4).code + " * 32"), type, count};
  const Term addend = limited(value, exact_limit / std::max(count, 1.0));
  return {reduced("sum", addend.code), type, addend.bound * count};
}

Term Generator::product(const Indices& axes, int depth) {
  const auto [axis, brackets] = reduced_axis(axes, std::clamp<int64_t>(40 * room(axes), 16, one_of({40, 140, 300})));
  if (brackets != axis.name && axis.size.value > 64) pin(axis.name, "cluster", 10, {2, 4});
  if (!chance(8)) return product_over({axis}, brackets, axes - Indices{axis}, depth);
  const Index outer = {fresh("k"), Index::Kind::whole, pick_size(3)};
  return product_over({outer, axis}, text("{} in {}, {}", outer.name, outer.size.name, brackets), axes - Indices{axis},
                      depth);
}

Term Generator::product_over(const Indices& depth_axes, const std::string& brackets, const Indices& axes, int depth,
                             bool is_accumulated) {
  Scalar type = chance(10) ? one_of({f64, f8e5m2, f8e4m3fnuz})
                           : one_of({bf16, bf16, bf16, bf16, f16, f16, f16, f32, i8, i8, u8, tf32, f8e4m3});
  // The last two axes are the rows and the columns, and any others are a batch.
  Indices sides[] = {axes, axes};
  if (!axes.empty()) sides[0].pop_back();
  if (axes.size() > 1) sides[1].erase(sides[1].end() - 2);
  if (chance(25)) std::swap(sides[0], sides[1]);
  double bound = 1;
  for (const Index& axis : depth_axes) bound *= static_cast<double>(std::max<int64_t>(axis.size.value, 1));
  const double operand_limit = std::max(4.0, std::sqrt(exact_limit / bound) / 2);
  // A loop could not add up such products exactly.
  const bool is_large = is_integer(type) && !is_accumulated && chance(50);
  std::vector<std::string> operands;
  for (const Indices& side : sides) {
    if (type == f8e4m3 && chance(25)) type = f8e5m2;
    const Indices own = chance(70) ? side + depth_axes : depth_axes + side;
    Term operand = chance(65) ? load(type, own) : converted(type, limited(full_term(widened(type), own, depth + 1), 8));
    const bool is_half = type == bf16 || type == f16;
    if (is_half && operand_limit >= 64 && chance(12)) operand = dequantized(type, own);
    // Matrix units add fp8 products with fewer bits than f32 has.
    operand = limited(operand, is_float(type) && bits_of(type) == 8 ? 4 : operand_limit);
    if (is_large) operand = load_large(type, own);
    if (chance(10)) operand.code = text("({} ? {} : 0)", condition(own, 0), operand.code);
    operands.push_back(operand.code);
    bound *= operand.bound;
  }
  return {text("dot[{}]({})", brackets, join(operands)), widened(type), bound};
}

/// A narrower tensor, perhaps less a zero point and times a scale.
Term Generator::dequantized(Scalar type, const Indices& axes) {
  const Scalar stored = one_of({i4, u4, u4, i8, f8e4m3, f8e5m2});
  std::string code = load(stored, axes).code;
  if (stored == u4 && chance(60)) code = text("({} - 8)", code);
  if (chance(60)) code = text("{} * {}", code, load(type, some_of(axes, 50)).code);
  return {text("{}({})", name_of(type), code), type, 64};
}

/// A scan, a sort or a reindexing.
Term Generator::rearrangement(const Indices& axes, int depth) {
  const Indices fixed = those(axes, &Index::has_fixed_runs);
  const Indices held = those(those(scope_.wholes + scope_.ranges, &Index::has_fixed_runs), &Index::fits_on_chip);
  Scalar type = wide_type();
  if (!fixed.empty() && chance(55)) {
    const Index axis = one_of(fixed);
    const int kind = below(axis.fits_on_chip() ? 6 : 4);
    if (kind == 0) type = i32;
    if (kind == 2 && chance(40))
      return {text("share[{}]({} * 32)", axis.name, limited(full_term(f32, axes, depth), 4).code), f32, 1};
    if (kind == 3 && chance(30))
      return {text("cumprod[{}]({} | 1)", axis.name, full_term(i32, axes, depth).code), i32, unbounded};
    const auto count = static_cast<double>(std::max<int64_t>(axis.size.value, 1));
    const Term value = limited(full_term(type, axes, depth), exact_limit / count);
    switch (kind) {
      case 0: return {text("recur[{}]({})", axis.name, value.code), type, unbounded};
      case 1: return {text("scan[{}](larger, {})", axis.name, value.code), type, value.bound};
      case 4: return {text("sort[{}]({})", axis.name, value.code), type, value.bound};
      case 5: return {text("argsort[{}]({})", axis.name, value.code), Scalar::index, count};
      default: return {text("cumsum[{}]({})", axis.name, value.code), type, value.bound * count};
    }
  }
  if (held.empty()) return arithmetic(type, axes, depth);
  const Index axis = one_of(held);
  const Indices inner = axes + Indices{axis};
  if (inner.size() > 3 || (inner.size() > axes.size() && room(axes) < 8)) return arithmetic(type, axes, depth);
  const Term value = full_term(type, inner, depth);
  const std::string& name = axis.name;
  if (inner.size() == axes.size() && chance(30)) {
    return {text("{0}[{1} = {1}.start + {1}.stop - 1 - {1}]", value.code, name), type, value.bound};
  }
  if (const Indices others = axes - (axes - held) - Indices{axis};
      inner.size() == axes.size() && !others.empty() && chance(50))
    return {text("({0}[{1} = {2}, {2} = {1}] ?? 1)", value.code, name, others[0].name), type, value.bound + 1};
  std::string position = text("{}.stop - 1", name);
  if (!axes.empty() && chance(80)) {
    position = (inner.size() == axes.size() ? name : one_of(axes).name) + one_of({"", " - 1", " + 2", " ^ 1", " / 2"});
    if (chance(20)) position = text("{}.start + {}", name, load(i32, some_of(axes, 70)).code);
  }
  return {text("({}[{} = {}] ?? 1)", value.code, name, position), type, value.bound + 1};
}

}  // namespace tilec::test
