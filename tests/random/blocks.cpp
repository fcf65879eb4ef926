// The generator's statements on the host, and the heads of its blocks.
#include <algorithm>

#include "random/generator.h"

namespace tilec::test {

using enum Scalar;
using Kind = Index::Kind;

Index Generator::tile_axis(const char* prefix, int64_t most, int sized_percent, std::string& range) {
  Index axis = {fresh(prefix), chance(sized_percent) ? Kind::sized : Kind::unsized, pick_size(most)};
  if (range.empty() && chance(10)) range = text("{}..{}", one_of({1, 5, 16}), axis.size.name);
  axis.is_partial = !range.empty();
  if (range.empty()) range = axis.size.name;
  if (axis.kind == Kind::sized) {
    const int length = favours_products_ ? one_of({16, 32, 48, 64}) : one_of({1, 3, 8, 16, 24, 32});
    range = text("tiles({}, {})", range, integer(length));
  } else {
    range = text("tiles({})", range);
    pin(axis.name, "tile", 30, {4, 16, 16, 32, 32, 64, 64});
  }
  return axis;
}

void Generator::host_statements() {
  if (!program_.sizes.empty() && chance(15)) {
    const Size size = one_of(program_.sizes);
    const int64_t unit = size.value % 8 == 0 ? 8 : 1;
    line(chance(50) ? text("require {} <= {};", size.name, size.value + below(40))
                    : text("require {} % {} == 0;", size.name, unit));
  }
  if (chance(15)) {
    const std::string name = fresh("h") + "_";
    line(text("let {} = cdiv(index({}), 2) + min(cores(), 1);", name, host_scalar(wide_type()).code));
    scope_.values.push_back({{name, Scalar::index, 3}, {}});
  }
  if (scope_.wholes.empty() && chance(4)) {
    scope_.wholes.push_back({fresh("a"), Kind::whole, pick_size(16)});
    line(text("axis {} in {};", scope_.wholes[0].name, scope_.wholes[0].size.name));
  }
  if (!chance(7)) return parallel_block();
  const auto side = [&] {
    scope_.always_runs = false;
    parallel_block();
  };
  const bool has_else = block_ < blocks_ && chance(60);
  nested(text("if {} > 0 {{", host_scalar(wide_type()).code), side, has_else ? nullptr : "}");
  if (!has_else) return;
  ++block_;
  nested("} else {", side);
}

std::string Generator::whole_axis(int64_t most) {
  Index axis = {fresh("a"), Kind::whole, pick_size(most)};
  std::string range = axis.size.name;
  axis.is_partial = chance(12);
  if (axis.is_partial) range = (chance(50) ? "2.." : text("max({}, 0)..", load(i32, {}).code)) + range;
  // Without it, an axis whose start is loaded cannot be held.
  if (axis.is_partial)
    program_.lines.insert(program_.lines.begin(), text("  require {} <= {};", axis.size.name, axis.size.value + 8));
  pin_whole_axis(axis);
  scope_.wholes.push_back(axis);
  return text("{} in {}", axis.name, range);
}

void Generator::parallel_block() {
  Indices levels;
  std::vector<std::string> heads;
  const int tiled = favours_products_ ? one_of({1, 2, 2, 2}) : one_of({0, 1, 1, 1, 1, 2, 2});
  if (chance(tiled == 0 ? 80 : 25)) {
    levels.push_back({fresh("g"), Kind::scalar, pick_size(3)});
    heads.push_back(text("{} in {}", levels[0].name, levels[0].size.name));
  }
  for (int i = 0; i < tiled; ++i) {
    const int64_t most = favours_products_ ? one_of({40, 100, 160})
                         : tiled == 1      ? one_of({9, 70, 300})
                                           : one_of({20, 80});
    std::string range;
    size_t offsets = 0;
    if (i == 0 && !levels.empty() && chance(40)) {
      const Size& groups = levels[0].size;
      offsets = program_.tensors.size();
      const std::string name = add_tensor(Role::input, i32, {{groups.name + " + 1", groups.value + 1}}).name;
      range = text("{0}[{1}]..{0}[{1} + 1]", name, levels[0].name);
      levels[0].is_implied = true;
    }
    const bool is_dependent = !range.empty();
    levels.push_back(tile_axis("m", most, 20, range));
    heads.push_back(text("{} in {}", levels.back().name, range));
    if (is_dependent) {
      ProgramTensor& tensor = program_.tensors[offsets];
      tensor.lo = 0;
      tensor.hi = levels.back().size.value + 1;
      tensor.is_sorted = true;
      tensor.packing = Packing::plain;
    }
  }
  for (Index& level : levels) level.is_parallel = true;
  pin_block(levels);

  nested(heads.empty() ? "parallel {" : text("parallel {} {{", join(heads)), [&] {
    scope_.ranges = levels;
    std::vector<std::string> wholes;
    for (int left = one_of({0, 1, 1, 2}) + (tiled == 0 ? 1 : 0) - (tiled == 2 ? 1 : 0); left > 0; --left) {
      wholes.push_back(
          whole_axis(favours_products_ ? 64 : std::min<int64_t>(room({}), one_of({16, 64, 64, 500, 9000}))));
    }
    if (!wholes.empty()) line(text("axis {};", join(wholes, chance(50) ? ", " : "; axis ")));
    statements(is_brief_ ? 1 : blocks_ > 1 ? 1 + below(2) : 1 + below(4));
  });
}

}  // namespace tilec::test
