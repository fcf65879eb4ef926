// The generator's compile-time parameters, and what is decided by them.
#include <algorithm>

#include "random/generator.h"

namespace tilec::test {

using enum Scalar;
using Way = Parameter::Way;

void Generator::add_parameter(const std::string& name, const std::string& value, const std::string& wrong) {
  // Neither a list nor a schedule's line can spell an encoding's arguments.
  const bool may_list = (value + wrong).find('<') == std::string::npos;
  const Way way = may_list && chance(50) ? one_of({Way::listed_first, Way::set, Way::scheduled, Way::scheduled})
                                         : one_of({Way::by_default, Way::defined, Way::inferred, Way::inferred});
  program_.parameters.push_back({name, value, wrong, way});
}

std::string Generator::parameter(const std::string& value, const std::string& wrong) {
  if (!has_parameters_ || !chance(30)) return value;
  const auto known = std::ranges::find(program_.parameters, value, &Parameter::value);
  if (known != program_.parameters.end()) return known->name;
  const std::string name = fresh("P");
  add_parameter(name, value, wrong);
  return name;
}

std::string Generator::type_name(Scalar type) {
  return parameter(std::string(name_of(type)), type == i16 ? "f16" : "i16");
}

std::string Generator::integer(int64_t value) {
  if (!has_parameters_ || !chance(15)) return parameter(std::to_string(value), std::to_string(value + 1));
  const std::string half = integer(value / 2);
  return program_.parameters.emplace_back(Parameter{fresh("P"), text("2 * {} + {}", half, value % 2)}).name;
}

Term Generator::constant(Scalar type) {
  const std::string value = chance(15) ? "THREE" : chance(30) ? parameter("2.0", "1e1") : integer(below(4));
  return {text("{}({})", type_name(type), value), type, 3};
}

/// The side that is not taken would not even compile.
void Generator::constant_branch() {
  const Scalar type = any_type();
  const std::string holds = chance(50) ? parameter("true", "false") : text("{} == {}", type_name(type), name_of(type));
  nested(chance(50) ? text("if {} {{", holds) : text("if !({}) {{ missing(); }} else {{", holds),
         [&] { statements(1); });
}

}  // namespace tilec::test
