// The generator's statements.
#include <algorithm>

#include "random/generator.h"

namespace tilec::test {

using enum Scalar;
using Kind = Index::Kind;

namespace {

std::vector<Size> shape_of(const Indices& indices) {
  std::vector<Size> shape;
  for (const Index& index : indices) shape.push_back(index.size);
  return shape;
}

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
  if (room(those(scope_.ranges, &Index::is_axis)) >= 3000 && chance(8)) return long_row();
  if (chance(3)) return use_optional();
  if (chance(2)) return use_tuple();
  if (chance(2)) return use_closure();
  if (may_nest && has_parameters_ && chance(6)) return constant_branch();
  if (chance(2)) check();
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
  line(text("let {}{} = {};", name, chance(10) ? ": " + type_name(value.type) : "", value.code));
  scope_.values.push_back({{name, value.type, value.bound}, axes});
}

void Generator::declare_variable() {
  const Indices axes = those(value_axes(), &Index::fits_on_chip);
  const Term value = limited(term(wide_type(), axes, below(2)), variable_limit);
  const std::string name = fresh("v") + "_";
  line(text("var {}: {}{} = {};", name, type_name(value.type), axes.empty() ? "" : text("[{}]", names(axes)),
            value.code));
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
  if (chance(15)) {  // none of these leaves the variable's bound
    if (is_float(old.type)) return line(text("{} {};", old.code, one_of({"*= -1", "%= 5", "/= -1"})));
    if (chance(50)) return line(text("{} {};", old.code, one_of({"/= 2", "%= 5", ">>= 1", "*= 1"})));
    line(text("{} {}= {};", old.code, one_of({"-", "|", "^", "<<"}), value.code));
    return line(text("{} &= 255;", old.code));
  }
  if (chance(70)) value = {text("({} + {})", old.code, value.code), old.type, old.bound + value.bound};
  line(text("{} = {};", old.code, limited(value, variable_limit).code));
}

/// Into a tensor of its own, which no two runs share an element of.
void Generator::store(const Term& value, const Indices& value_axes) {
  const auto is_needed = [](const Index& index) {
    return (index.is_parallel && !index.is_implied) || index.is_unsized();
  };
  const auto is_loop = [](const Index& index) { return !index.is_parallel; };
  Indices indices =
      those(scope_.ranges, is_needed) + some_of(those(scope_.ranges, is_loop), 70) + value_axes + scope_.mask;
  if (chance(30)) indices = shuffled(indices);
  const bool covers = scope_.always_runs && std::ranges::none_of(indices + scope_.ranges, &Index::is_partial) &&
                      std::ranges::none_of(scope_.ranges, [](const Index& index) { return index.size.value == 0; });

  Scalar type = chance(50) ? value.type : chance(4) ? one_of({Scalar::boolean, f4e2m1}) : any_type();
  if (type == Scalar::index || (bits_of(type) == 4 && indices.empty())) type = i64;
  const bool is_flag = type == Scalar::boolean;
  const bool updates =
      widened(type) == type && !is_flag && std::ranges::all_of(indices, &Index::fits_on_chip) && chance(15);
  const Role role = updates ? Role::inout : block_ < blocks_ && chance(40) ? Role::scratch : Role::output;
  const Term cast = converted(type, value);
  ProgramTensor& tensor = add_tensor(role, type, shape_of(indices));
  if (!updates && (!covers || chance(10))) tensor.fill = is_flag ? tensor.type_name + "(1)" : one_of({"0", "2"});
  pin_tensor(tensor.name, favours_products_ && indices.size() > 1 ? 4 : 0);
  std::vector<std::string> positions;
  for (const Index& index : indices) {
    positions.push_back(chance(5) ? text("{} - 1 - {}", index.size.name, index.name) : index.name);
  }
  const std::string element = text("{}[{}]", tensor.name, join(positions));
  if (role == Role::output && chance(3)) {
    tensor.is_optional = true;
    tensor.is_absent = chance(40);
    return line(text("if {} {{ {} = {}; }}", tensor.name, element, cast.code));
  }
  if (!updates) {
    being_written_.push_back({tensor, std::max(cast.bound, 2.0)});
    const bool is_implicit = is_float(type) == is_float(value.type) && !is_flag && value.bound <= 4096;
    const std::string& stored = is_implicit ? value.code : cast.code;
    if (positions.size() == 1 && chance(10)) return line(text("put({}, {}, {});", tensor.name, positions[0], stored));
    return line(text("{} = {};", element, stored));
  }
  const Indices axes = those(indices, &Index::is_axis);
  const std::string addend = limited(cast, 1024).code;
  const bool may_define = scope_.mask.empty() && scope_.depth == 2;
  if (may_define && type == i32 && chance(50)) {
    const std::string op = one_of({"exchange", "exchange", "cas", "cas", "add", "min", "max", "and", "or", "xor"});
    return define({text("atomic_{}({}, {}{})", op, element, op == "cas" ? "1, " : "", addend), type, 4}, axes);
  }
  if (chance(25)) {
    const char* op = is_float(type) ? one_of({"-", "*"}) : one_of({"-", "*", "&", "|", "^", "<<", ">>"});
    return line(text("{} {}= {};", element, op, addend));
  }
  line(text("{} += {};", element, addend));
  if (may_define && chance(50)) define({element, type, 1028}, axes);
}

void Generator::atomic() {
  const Indices axes = those(value_axes(), [&](const Index&) { return chance(70); }) + scope_.mask;
  // An unsized axis that the index lacks is reduced away, so that its runs do not show.
  const Indices reduced = those(scope_.ranges, &Index::is_unsized) - axes;
  const std::string op =
      reduced.empty() ? one_of({"add", "add", "min", "max", "and", "or", "xor"}) : one_of({"add", "min", "max"});
  const bool is_bitwise = op == "and" || op == "or" || op == "xor";
  const Scalar type = is_bitwise    ? one_of({i32, i32, u32, u64, i64, u8, i16})
                      : op == "add" ? one_of({i32, i32, f32, f32, f32, u32, i64, u64, f64, i8, u16})
                                    : one_of({i32, i32, f32, f32, u32, i64, u64, f64, i8, i16, f16, bf16});
  std::string value = limited(term(widened(type), axes + reduced, below(3)), 4).code;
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
  if (has_else && chance(25)) nested(text("}} else if {} {{", condition(axes, 0)), body, nullptr);
  if (has_else) nested("} else {", body);
}

/// Walks the current run of an axis, and stands for that axis in its body.
void Generator::inner_loop(const Index& outer) {
  Index inner = outer;
  inner.name = fresh("j");
  inner.kind = chance(30) && outer.size.value <= 40 ? Kind::scalar : Kind::unsized;
  if (outer.kind == Kind::sized && chance(50)) inner.kind = Kind::sized;
  inner.is_parallel = true;  // so that every store has it
  pin(inner.name, "tile", inner.is_unsized() ? 50 : 0, {4, 16, 32});
  const std::string length = inner.kind == Kind::sized ? ", " + integer(one_of({3, 8, 16})) : "";
  const std::string range = inner.is_axis() ? text("tiles({}{})", outer.name, length) : outer.name;
  nested(text("for {} in {} {{", inner.name, range), [&] {
    *std::ranges::find(scope_.ranges, outer) = inner;
    scope_.may_break = false;
    for (Named& value : scope_.values) value.is_assignable = false;
    statements(1);
  });
}

void Generator::loop() {
  if (const Indices tiles = those(scope_.ranges, &Index::is_axis); !tiles.empty() && chance(10))
    return inner_loop(one_of(tiles));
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
      own = {{fresh("r"), Kind::scalar, pick_size(std::min<int64_t>(room({}), 5))}};
      own[0].is_partial = chance(25);
      range = own[0].is_partial ? text("min({}, {} + 2)", own[0].size.name, load(i32, {}).code) : own[0].size.name;
      if (own[0].is_partial && chance(40)) range = "1.." + range;
    } else {
      own = {tile_axis("j", std::min<int64_t>(room({}), 150), 50, range)};
    }
    pin(own[0].name, "unroll", 10, {1, 2, 4});
    pin(own[0].name, "stages", 10, {1, 2, 3});
    head = text("for {} in {}", own[0].name, chance(25) ? text("reverse({})", range) : range);
    if (chance(10)) {
      own.push_back({fresh("r"), Kind::scalar, pick_size(3)});
      head += text(", {} in {}", own[1].name, own[1].size.name);
    }
    head += " {";
  }
  nested(head, [&] {
    scope_.ranges = scope_.ranges + own;
    const bool trips_show = std::ranges::none_of(own, &Index::is_unsized);
    scope_.may_break = trips_show && chance(40);
    scope_.always_runs &= kind != 0 && !scope_.may_break;
    for (Named& value : scope_.values) value.is_assignable &= trips_show;
    if (scope_.may_break && chance(50)) line(text("if {} {{ break; }}", condition({}, 0)));
    statements(1 + below(2));
    assign();
  });
}

/// A row that is swept twice, and may be too long for registers.
void Generator::long_row() {
  const Index row = {fresh("a"), Kind::whole, pick_size(std::min<int64_t>(room({}), one_of({3000, 20'000})))};
  line(text("axis {} in {};", row.name, row.size.name));
  pin_whole_axis(row);
  pin(row.name, "place", 40, {"shared"});
  const Indices axes = those(scope_.ranges, &Index::is_axis) + Indices{row};
  define(converted(f32, load(one_of({f32, bf16, f16, i8}), axes)), axes);
  const std::string value = scope_.values.back().term.code;
  pin(value, "place", 15, {"registers", "shared"});
  store({text("({0} - {1}[{2}]({0}))", value, one_of({"max", "sum", "argmin"}), row.name), f32, 1e5}, axes);
}

void Generator::use_optional() {
  declare_variable();
  const Named variable = scope_.values.back();
  const std::string element = load(variable.term.type, variable.axes).code;
  ProgramTensor& tensor = program_.tensors.back();
  tensor.is_optional = true;
  tensor.is_absent = chance(40);
  line(text("if {} {{ {} = {}; }}", tensor.name, variable.term.code, element));
}

void Generator::use_tuple() {
  const Indices axes = those(value_axes(), &Index::fits_on_chip);
  const Scalar type = wide_type();
  const Term a = limited(full_term(type, axes, 1), variable_limit);
  const Term b = limited(full_term(type, axes, 0), variable_limit);
  const std::string name = fresh("v") + "_";
  line(text("let ({0}low, {0}high) = ordered({1}, {2});", name, a.code, b.code));
  line(text("var {0}a = {0}low; var {0}b = {0}high;", name));
  line(text("if {1} {{ ({0}a, {0}b) = ({0}b, {0}a); }}", name, condition(some_of(axes, 50), 0)));
  define({text("({0}a + {0}a + {0}b)", name), type, 3 * variable_limit}, axes);
}

/// A function that sees the names around it.
void Generator::use_closure() {
  const Indices axes = value_axes();
  const Scalar type = wide_type();
  const std::string name = fresh("closure");
  const Term seen = limited(term(type, axes, 1), 1024);
  line(text("fn {}(v) {{ return v + {}; }}", name, seen.code));
  const Term given = limited(term(type, axes, 1), 1024);
  define({text("{0}({0}({1}))", name, given.code), type, given.bound + 2 * seen.bound}, axes);
}

/// An assertion that holds, or a `print` that is never reached.
void Generator::check() {
  if (chance(15)) return line(text(R"(if {} > 100 {{ print("never", {}); }})", load(i32, {}).code, load(f32, {}).code));
  const Term value = term(one_of({i32, f32}), value_axes(), 1);
  line(text(R"(assert(abs({}) <= {:.0f}, "beyond its bound");)", value.code, value.bound));
}

/// Passes values through an on-chip tensor.
void Generator::use_temp() {
  const Indices fixed = those(those(value_axes(), &Index::has_fixed_runs), &Index::fits_on_chip);
  const Indices wholes = those(fixed, [](const Index& axis) { return axis.kind == Kind::whole; });
  const Scalar type = one_of({i32, i32, f32, f32, i16, i64, f64});
  const std::string name = fresh("t");
  const bool is_square = chance(30);
  const auto at = [&](const std::string& position) {
    return is_square ? text("{0}[({1}) / 8, ({1}) % 8]", name, position) : text("{}[{}]", name, position);
  };
  const std::string declared = text("temp {}: {}[{}]", name, type_name(type), is_square ? "8, 8" : "64");
  line(chance(75) ? text("{} = {};", declared, below(2))
                  : text("{}; axis {}all in 64; {} = 1;", declared, name, at(name + "all")));
  const Term value = limited(term(type, wholes.empty() ? Indices() : Indices{wholes[0]}, 1), 4);
  if (!wholes.empty() && chance(50)) {
    line(text("{} = {};", at(wholes[0].name), value.code));
  } else {
    line(text("atomic_add({}, {});", at(load(i32, fixed).code + " + 3"), value.code));
  }
  const Indices axes = those(value_axes(), &Index::fits_on_chip);
  const std::string position = axes.empty() || chance(50) ? load(i32, axes).code + " + 3" : one_of(axes).name + " % 64";
  define({at(position), type, exact_limit}, axes);
}

}  // namespace tilec::test
