// The generator's blocks and statements.
#include <algorithm>

#include "random/generator.h"

namespace tilec::test {

using enum Scalar;
using Kind = Index::Kind;

namespace {

constexpr double variable_limit = 256;

std::vector<Size> shape_of(const Indices& indices) {
  std::vector<Size> shape;
  for (const Index& index : indices) shape.push_back(index.size);
  return shape;
}

bool is_unsized(const Index& index) { return index.kind == Kind::unsized; }

}  // namespace

void Generator::line(const std::string& code) { program_.lines.push_back(std::string(2 * scope_.depth, ' ') + code); }

void Generator::nested(const std::string& head, const std::function<void()>& body, const char* tail) {
  line(head);
  const Scope outer = scope_;
  ++scope_.depth;
  body();
  scope_ = outer;
  if (tail) line(tail);
}

Index Generator::tile_axis(const char* prefix, int64_t most, int sized_percent, std::string& range) {
  Index axis = {fresh(prefix), chance(sized_percent) ? Kind::sized : Kind::unsized, pick_size(most)};
  if (range.empty() && chance(10)) range = text("{}..{}", one_of({1, 5, 16}), axis.size.name);
  axis.is_partial = !range.empty();
  if (range.empty()) range = axis.size.name;
  if (axis.kind == Kind::sized) {
    range = text("tiles({}, {})", range, favours_products_ ? one_of({16, 32, 48, 64}) : one_of({1, 3, 8, 16, 24, 32}));
  } else {
    range = text("tiles({})", range);
    pin(axis.name, "tile", 30, {4, 16, 16, 32, 32, 64, 64});
  }
  return axis;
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
    }
  }
  for (Index& level : levels) level.is_parallel = true;

  const auto set = [&](int percent, const std::string& knob) {
    if (chance(percent)) program_.settings.push_back({"parallel", text("{}.{}", block_, knob)});
  };
  set(25, text("warps={}", one_of({1, 2, 4, 4, 8})));
  set(20, text("persistent={}", chance(75)));
  set(favours_products_ ? 20 : 0, text("specialize={}", chance(60)));
  if (levels.size() > 1 && !levels[0].is_implied) {
    set(20, text("order=[{}]", names(shuffled(levels))));
    set(15, text("group={}", one_of({1, 2, 3, 8})));
  }

  nested(heads.empty() ? "parallel {" : text("parallel {} {{", join(heads)), [&] {
    scope_.ranges = levels;
    for (int left = one_of({0, 1, 1, 2}) + (tiled == 0 ? 1 : 0) - (tiled == 2 ? 1 : 0); left > 0; --left) {
      const int64_t most = favours_products_ ? 64 : std::min<int64_t>(room({}), one_of({16, 64, 64, 500, 9000}));
      Index axis = {fresh("a"), Kind::whole, pick_size(most)};
      axis.is_partial = chance(8);
      line(text("axis {} in {}{};", axis.name, axis.is_partial ? "2.." : "", axis.size.name));
      scope_.wholes.push_back(axis);
    }
    statements(blocks_ > 1 ? 1 + below(2) : 1 + below(4));
  });
}

/// Ends by storing each new value that nothing has read.
void Generator::statements(int count) {
  const size_t first_value = scope_.values.size();
  const size_t first_line = program_.lines.size();
  for (int i = 0; i < count; ++i) statement();
  for (size_t i = first_value; i < scope_.values.size(); ++i) {
    const Named value = scope_.values[i];
    const auto uses = std::count_if(program_.lines.begin() + static_cast<ptrdiff_t>(first_line), program_.lines.end(),
                                    [&](const std::string& code) { return code.find(value.term.code) != code.npos; });
    if (uses == 1 || value.is_assignable || i + 1 == scope_.values.size()) store(value.term, value.axes);
  }
}

void Generator::statement() {
  const bool may_nest = scope_.depth < 4;
  const int kind = below(20);
  const bool can_assign = std::ranges::any_of(scope_.values, &Named::is_assignable);
  if (can_assign && chance(35)) return assign();
  if (may_nest && chance(favours_products_ ? 25 : 8)) return accumulate();
  if (kind < 2) return declare_variable();
  if (kind < 4 && may_nest) return branch();
  if (kind < 7 && may_nest) return loop();
  if (kind == 7 || kind == 8) return atomic();
  if (kind == 9) return use_temp();
  if (kind == 10 && scope_.may_break) return line(text("if {} {{ break; }}", condition({}, 0)));
  const Indices axes = value_axes();
  const Term value = term(wide_type(), axes, 1 + below(3));
  if (kind < 16) {
    define(value, axes);
  } else {
    store(value, axes);
  }
}

Indices Generator::value_axes() {
  Indices axes = some_of(those(scope_.ranges, &Index::is_axis), 85);
  for (const Index& axis : some_of(scope_.wholes, 70)) {
    if (axes.size() < 3 && axis.size.value <= 2 * room(axes)) axes.push_back(axis);
  }
  return axes;
}

void Generator::define(const Term& value, const Indices& axes) {
  const std::string name = fresh("v") + "_";  // so that no name is the start of another
  line(text("let {} = {};", name, value.code));
  scope_.values.push_back({{name, value.type, value.bound}, axes});
}

void Generator::declare_variable() {
  const Indices axes = those(value_axes(), &Index::fits_on_chip);
  const Term value = limited(term(wide_type(), axes, below(2)), variable_limit);
  const std::string name = fresh("v") + "_";
  line(
      text("var {}: {}{} = {};", name, name_of(value.type), axes.empty() ? "" : text("[{}]", names(axes)), value.code));
  scope_.values.push_back({{name, value.type, variable_limit}, axes, true});
}

void Generator::assign() {
  std::vector<Named> variables = scope_.values;
  std::erase_if(variables,
                [&](const Named& value) { return !value.is_assignable || !(scope_.mask - value.axes).empty(); });
  if (variables.empty()) return;
  const Named variable = one_of(variables);
  const Term& old = variable.term;
  Term value = term(old.type, variable.axes, below(3));
  if (chance(70)) value = {text("({} + {})", old.code, value.code), old.type, old.bound + value.bound};
  line(text("{} = {};", old.code, limited(value, variable_limit).code));
}

/// Into a tensor of its own, which no two runs share an element of.
void Generator::store(const Term& value, const Indices& value_axes) {
  const auto is_needed = [](const Index& index) {
    return (index.is_parallel && !index.is_implied) || is_unsized(index);
  };
  const auto is_loop = [](const Index& index) { return !index.is_parallel; };
  Indices indices =
      those(scope_.ranges, is_needed) + some_of(those(scope_.ranges, is_loop), 70) + value_axes + scope_.mask;
  if (chance(30)) indices = shuffled(indices);
  const bool covers = scope_.always_runs && std::ranges::none_of(indices + scope_.ranges, &Index::is_partial) &&
                      std::ranges::none_of(scope_.ranges, [](const Index& index) { return index.size.value == 0; });

  Scalar type = chance(50) ? value.type : any_type();
  if (type == Scalar::index || (bits_of(type) == 4 && indices.empty())) type = i64;
  const bool updates = widened(type) == type && std::ranges::all_of(indices, &Index::fits_on_chip) && chance(15);
  const Role role = updates ? Role::inout : block_ < blocks_ && chance(40) ? Role::scratch : Role::output;
  const Term cast = converted(type, value);
  ProgramTensor& tensor = add_tensor(role, type, shape_of(indices));
  if (!updates && (!covers || chance(10))) tensor.fill = one_of({"0", "2"});
  std::vector<std::string> positions;
  for (const Index& index : indices) {
    positions.push_back(chance(5) ? text("{} - 1 - {}", index.size.name, index.name) : index.name);
  }
  const std::string element = text("{}[{}]", tensor.name, join(positions));
  if (!updates) {
    being_written_.push_back({tensor, std::max(cast.bound, 2.0)});
    const bool is_implicit = is_float(type) == is_float(value.type) && value.bound <= 4096;
    return line(text("{} = {};", element, is_implicit ? value.code : cast.code));
  }
  const Indices axes = those(indices, &Index::is_axis);
  const std::string addend = limited(cast, 1024).code;
  const bool may_define = scope_.mask.empty() && scope_.depth == 2;
  if (may_define && type == i32 && chance(50)) {
    const std::string call =
        chance(50) ? text("atomic_exchange({}, {})", element, addend) : text("atomic_cas({}, 1, {})", element, addend);
    return define({call, type, 4}, axes);
  }
  line(text("{} += {};", element, addend));
  if (may_define && chance(50)) define({element, type, 1028}, axes);
}

void Generator::atomic() {
  const Indices axes = those(value_axes(), [&](const Index&) { return chance(70); }) + scope_.mask;
  // An unsized axis that the index lacks is reduced away, so that its runs do not show.
  const Indices reduced = those(scope_.ranges, is_unsized) - axes;
  const std::string op =
      reduced.empty() ? one_of({"add", "add", "min", "max", "and", "or", "xor"}) : one_of({"add", "min", "max"});
  const bool is_bitwise = op == "and" || op == "or" || op == "xor";
  const Scalar type = is_bitwise ? one_of({i32, u32}) : one_of({i32, i32, f32, f32, u32, i64});
  std::string value = limited(term(type, axes + reduced, below(3)), 4).code;
  if (!reduced.empty()) value = text("{}[{}]({})", op == "add" ? "sum" : op, names(reduced), value);
  const bool is_histogram = !axes.empty() && chance(40);
  const std::string position = is_histogram ? text("{} + 3", load(i32, axes).code) : names(axes);
  ProgramTensor& tensor = add_tensor(Role::output, type, is_histogram ? std::vector<Size>{{"7", 7}} : shape_of(axes));
  tensor.fill = op == "and" ? "7" : "1";
  being_written_.push_back({tensor, unbounded});
  line(text("atomic_{}({}[{}], {});", op, tensor.name, position, value));
}

void Generator::branch() {
  const Indices axes = chance(50) ? Indices() : some_of(value_axes(), 70);
  const auto body = [&] {
    scope_.always_runs = false;
    scope_.mask = axes;
    if (axes.empty()) return statements(1 + below(2));
    assign();
    if (chance(25)) return atomic();
    const Indices own = axes + those(scope_.ranges, &Index::is_axis);
    store(term(wide_type(), own, below(3)), own);
  };
  const bool has_else = chance(40);
  nested(text("if {} {{", condition(axes, 1)), body, has_else ? nullptr : "}");
  if (has_else) nested("} else {", body);
}

void Generator::loop() {
  if (chance(60)) declare_variable();
  const int kind = below(those(scope_.ranges, &Index::is_axis).size() < 2 && room({}) > 8 ? 5 : 3);
  std::string head;
  Indices own;
  if (kind == 0) {
    const std::string trips = load(i32, {}).code;
    const std::string counter = fresh("c");
    line(text("var {}: i32 = -1;", counter));
    head = text("while {0} < {1} {{ {0} += 1;", counter, trips);
  } else {
    std::string range;
    if (kind < 3) {
      own = {{fresh("i"), Kind::scalar, pick_size(std::min<int64_t>(room({}), 5))}};
      own[0].is_partial = chance(25);
      range = own[0].is_partial ? text("min({}, {} + 2)", own[0].size.name, load(i32, {}).code) : own[0].size.name;
    } else {
      own = {tile_axis("j", std::min<int64_t>(room({}), 150), 50, range)};
    }
    pin(own[0].name, "unroll", 10, {1, 2, 4});
    pin(own[0].name, "stages", 10, {1, 2, 3});
    head = text("for {} in {} {{", own[0].name, chance(25) ? text("reverse({})", range) : range);
  }
  nested(head, [&] {
    scope_.ranges = scope_.ranges + own;
    const bool trips_show = std::ranges::none_of(own, is_unsized);
    scope_.may_break = trips_show && chance(40);
    scope_.always_runs &= kind != 0 && !scope_.may_break;
    for (Named& value : scope_.values) value.is_assignable &= trips_show;
    if (scope_.may_break && chance(50)) line(text("if {} {{ break; }}", condition({}, 0)));
    statements(1 + below(2));
    assign();
  });
}

/// A sum, a product or a maximum that a loop over tiles adds to.
void Generator::accumulate() {
  Indices axes = those(value_axes(), &Index::fits_on_chip);
  axes.resize(std::min<size_t>(axes.size(), 2));
  const bool is_product = chance(favours_products_ ? 90 : 20);
  const bool is_maximum = !is_product && chance(30);
  const std::string name = fresh("v") + "_";
  Term total = limited(term(f32, axes, 0), variable_limit);
  if (chance(60)) total = {"0", f32, 0};
  line(text("var {}: f32{} = {};", name, axes.empty() ? "" : text("[{}]", names(axes)), total.code));

  std::string range;
  const int64_t most = is_product ? std::clamp<int64_t>(40 * room(axes), 16, 300) : std::min<int64_t>(room(axes), 500);
  const Index axis = tile_axis("k", most, 20, range);
  const Indices tiles = those(axes, is_unsized);
  const bool is_causal = is_unsized(axis) && !axis.is_partial && !tiles.empty() && !is_maximum && chance(25);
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
      step = product_over({axis}, axis.name, axes, below(2));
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

/// Passes values through an on-chip tensor.
void Generator::use_temp() {
  const Indices fixed = those(those(value_axes(), &Index::has_fixed_runs), &Index::fits_on_chip);
  const Indices wholes = those(fixed, [](const Index& axis) { return axis.kind == Kind::whole; });
  const Scalar type = one_of({i32, f32});
  const std::string name = fresh("t");
  line(text("temp {}: {}[64] = {};", name, name_of(type), below(2)));
  const Term value = limited(term(type, wholes.empty() ? Indices() : Indices{wholes[0]}, 1), 4);
  if (!wholes.empty() && chance(50)) {
    line(text("{}[{}] = {};", name, wholes[0].name, value.code));
  } else {
    line(text("atomic_add({}[{} + 3], {});", name, load(i32, fixed).code, value.code));
  }
  const Indices axes = those(value_axes(), &Index::fits_on_chip);
  const std::string position = axes.empty() || chance(50) ? load(i32, axes).code + " + 3" : one_of(axes).name + " % 64";
  define({text("{}[{}]", name, position), type, exact_limit}, axes);
}

}  // namespace tilec::test
