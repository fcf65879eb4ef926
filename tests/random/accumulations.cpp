// The generator's loops over tiles that add to a variable.
#include <algorithm>

#include "random/generator.h"

namespace tilec::test {

using enum Scalar;

/// A sum, a product or a maximum that a loop over tiles adds to.
void Generator::accumulate() {
  Indices axes = those(value_axes(), &Index::fits_on_chip);
  axes.resize(std::min<size_t>(axes.size(), 2));
  if (axes.size() == 2 && favours_products_ && chance(15)) return attend(axes);
  const bool is_product = chance(favours_products_ ? 90 : 20);
  const bool is_maximum = !is_product && chance(30);
  const std::string name = fresh("v") + "_";
  Term total = limited(term(f32, axes, 0), variable_limit);
  if (chance(60)) total = {"0", f32, 0};
  line(text("var {}: f32{} = {};", name, axes.empty() ? "" : text("[{}]", names(axes)), total.code));

  std::string range;
  const int64_t most = is_product ? std::clamp<int64_t>(40 * room(axes), 16, 300) : std::min<int64_t>(room(axes), 500);
  const Index axis = tile_axis("k", most, 20, range);
  const Indices tiles = those(axes, &Index::is_unsized);
  const bool is_causal = axis.is_unsized() && !axis.is_partial && !tiles.empty() && !is_maximum && chance(25);
  if (is_causal) range = text("tiles(min({}, {}.stop))", axis.size.name, tiles[0].name);
  pin(axis.name, "stages", 30, {1, 2, 3, 4});
  pin(axis.name, "unroll", 10, {1, 2});

  nested(text("for {} in {} {{", axis.name, range), [&] {
    const auto count = static_cast<double>(std::max<int64_t>(axis.size.value, 1));
    const Indices inner = axes + Indices{axis};
    const std::string mask = is_causal ? text("{} <= {} ? ", axis.name, tiles[0].name) : "";
    const auto masked = [&](const Term& value) { return is_causal ? text("{}{} : 0", mask, value.code) : value.code; };
    Term step;
    if (is_product && !is_causal) {
      step = product_over({axis}, axis.name, axes, below(2), true);
      if (step.type != f32) step.code = text("f32({})", step.code);
      if (step.bound * 4 <= exact_limit && chance(20))
        step = {step.code + " * " + load(f32, some_of(axes, 50)).code, f32, step.bound * 4};
    } else if (is_product) {
      const Term left = limited(full_term(bf16, {tiles[0], axis}, 0), 4);
      const Term right = load(bf16, inner - Indices{tiles[0]});
      step = {text("dot[{}]({}, {})", axis.name, masked(left), right.code), f32, 16 * count};
    } else {
      const Term value = limited(full_term(f32, inner, below(3)), exact_limit / count);
      step = {text("{}[{}]({})", is_maximum ? "max" : "sum", axis.name, masked(value)), f32, value.bound * count};
    }
    total.bound += step.bound;
    line(is_maximum ? text("{0} = max({0}, {1});", name, step.code) : text("{} += {};", name, step.code));
  });
  scope_.values.push_back({{name, f32, total.bound}, axes});
}

/// Two products with a running maximum between them. Scores lie 32 apart, so each weight is 1 or next to nothing.
void Generator::attend(const Indices& axes) {
  const Index& rows = axes[0];
  const std::string name = fresh("v") + "_";
  const std::string top = fresh("top");
  const Scalar type = one_of({bf16, f16});
  const Index depth = {fresh("d"), Index::Kind::whole, pick_size(64)};
  line(text("axis {} in {};", depth.name, depth.size.name));
  std::string query = load(type, {rows, depth}).code;
  if (chance(50)) {
    line(text("let {}query = {};", top, query));
    query = top + "query";
    pin(query, "swizzle", 15, {0, 32, 64, 128});
  }
  line(text("var {}: f32[{}] = -4096;", top, rows.name));
  line(text("var {}: f32[{}] = 0;", name, names(axes)));
  std::string range;
  const Index keys = tile_axis("k", 200, 20, range);
  pin(keys.name, "stages", 30, {1, 2, 3, 4});
  nested(text("for {} in {} {{", keys.name, range), [&] {
    std::string scores = text("dot[{}]({}, {})", depth.name, query, load(type, {keys, depth}).code);
    if (chance(40)) scores = text("{} ? {} : -inf", condition({rows, keys}, 0), scores);
    line(text("let scores = {};", scores));
    line(text("let higher = max({}, max[{}](scores));", top, keys.name));
    line(text("{0} = {0} * exp(32 * ({1} - higher)) + dot[{2}]({3}(exp(32 * (scores - higher))), {4});", name, top,
              keys.name, name_of(type), load(type, {keys, axes[1]}).code));
    line(text("{} = higher;", top));
  });
  define({text("round({})", name), f32, 4 * static_cast<double>(keys.size.value)}, axes);
}

}  // namespace tilec::test
