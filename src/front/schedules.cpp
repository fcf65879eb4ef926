// Written schedules and `--set` lines. Whether a target can honour a knob is the scheduler's business.
#include <algorithm>

#include "front/checker.h"
#include "front/habits.h"

namespace tilec::front {
namespace {

using Kind = Expression::Kind;

enum class Subject : uint8_t { block, axis, tensor, value };
enum class Takes : uint8_t { count, bytes, flag, word, axes };

struct KnobRule {
  Subject subject;
  Takes takes;
  std::vector<std::string> words = {};
};

const std::map<std::string, KnobRule> kKnobs{
    {"tile", {Subject::axis, Takes::count}},
    {"stages", {Subject::axis, Takes::count}},
    {"unroll", {Subject::axis, Takes::count}},
    {"cluster", {Subject::axis, Takes::count}},
    {"split", {Subject::axis, Takes::count}},
    {"span", {Subject::axis, Takes::count}},
    {"warps", {Subject::block, Takes::count}},
    {"specialize", {Subject::block, Takes::flag}},
    {"persistent", {Subject::block, Takes::flag}},
    {"overlap", {Subject::block, Takes::flag}},
    {"keep", {Subject::block, Takes::flag}},
    {"order", {Subject::block, Takes::axes}},
    {"group", {Subject::block, Takes::count}},
    {"flatten", {Subject::block, Takes::flag}},
    {"via", {Subject::tensor, Takes::word, {"direct", "async", "tma"}}},
    {"evict", {Subject::tensor, Takes::word, {"first", "last", "normal"}}},
    {"place", {Subject::value, Takes::word, {"registers", "shared"}}},
    {"swizzle", {Subject::value, Takes::bytes}},
};

const char* describe(Subject subject) {
  constexpr const char* kNames[] = {"block", "axis or loop", "tensor", "named value"};
  return kNames[static_cast<int>(subject)];
}

bool is_pin(const KnobSyntax& knob) { return !knob.block && knob.subject.empty() && !kKnobs.contains(knob.name); }

/// In a kernel's own schedules, its parameter wins over a knob of the same name.
bool is_pin(const KnobSyntax& knob, const std::vector<ParameterSyntax>& parameters) {
  const auto is_named = [&](const ParameterSyntax& each) { return each.is_tunable && each.name.text == knob.name; };
  return is_pin(knob) || (!knob.block && knob.subject.empty() && std::ranges::any_of(parameters, is_named));
}

/// `constant_of` gives the value of an expression.
Knob knob_of(const KnobSyntax& written, const std::function<Expr(const Expression&)>& constant_of) {
  const auto found = kKnobs.find(written.name);
  if (found == kKnobs.end()) throw unknown_knob(written, knob_names());
  const auto& [subject, takes, words] = found->second;
  if (written.subject.empty() != (subject == Subject::block)) {
    throw Error(written.where, "'{}' is a knob of one {}", written.name, describe(subject))
        .help("write {}{} = ...", subject == Subject::block ? "" : "NAME.", written.name);
  }
  Knob knob{
      .block = written.block.value_or(1), .subject = written.subject, .name = written.name, .where = written.where};
  if (knob.block == 0) throw Error(written.where, "blocks are numbered from 1");
  const Expression& value = written.value;
  const auto refuse = [&](const std::string& wanted) {
    throw Error(value.where, "'{}' takes {}", written.name, wanted);
  };
  if (takes == Takes::word) {
    if (value.kind != Kind::name || std::count(words.begin(), words.end(), value.text) == 0)
      refuse(join(words, " or "));
    knob.words = {value.text};
  } else if (takes == Takes::axes) {
    for (const Expression& axis : value.operands) {
      const bool is_repeated = std::count(knob.words.begin(), knob.words.end(), axis.text) > 0;
      if (axis.kind == Kind::name && !is_repeated) knob.words.push_back(axis.text);
    }
    if (value.kind != Kind::list || knob.words.size() != value.operands.size())
      refuse("a list of different axes, such as [m, n]");
  } else {
    const Expr constant = constant_of(value);
    knob.number = constant ? integer_value(constant).value_or(-1) : -1;
    const bool is_flag = constant && constant->type == Scalar::boolean;
    if (takes == Takes::flag && !is_flag) refuse("true or false");
    if (takes == Takes::count && (is_flag || knob.number < 1 || knob.number > INT32_MAX))
      refuse("a positive integer below 2^31");
    if (takes == Takes::bytes && (is_flag || knob.number < 0 || knob.number > INT32_MAX)) refuse("a number of bytes");
  }
  return knob;
}

Expr plain_constant(const Expression& value) {
  if (value.kind == Kind::integer) return parse_integer(value.text, value.where).expr;
  const bool is_flag = value.kind == Kind::name && (value.text == "true" || value.text == "false");
  return is_flag ? boolean(value.text == "true") : nullptr;
}

}  // namespace

std::vector<std::string> knob_names() {
  std::vector<std::string> names;
  for (const auto& [name, rule] : kKnobs) names.push_back(name);
  return names;
}

Error unknown_knob(const KnobSyntax& knob, const std::vector<std::string>& known) {
  const Error error(knob.where, "'{}' is neither a knob nor a parameter that the tuner may pick", knob.name);
  if (const std::string help = help_for_name(knob.name); !help.empty()) return helped(error, help);
  return suggesting(error, knob.name, known).help("the knobs are {}", join(knob_names()));
}

Pins pins_among(const std::vector<std::string>& settings) {
  Pins pins;
  for (const std::string& line : settings) {
    const KnobSyntax knob = parse_set_line(line);
    if (is_pin(knob)) pins.insert_or_assign(knob.name, knob);
  }
  return pins;
}

Expr Checker::schedule_condition(const ScheduleSyntax& schedule) {
  if (!schedule.when) return boolean(true);
  // A division by zero in it gives 0, and fails nothing.
  Block checks;
  return condition_of(pure("the condition of a schedule", false, checks, [&] { return evaluate(*schedule.when); }));
}

Pins Checker::scheduled_pins() {
  Substitution known;
  for (const Argument& argument : kernel_.arguments) {
    const auto given = argument.tensor ? instance_.tensors.find(argument.tensor->name) : instance_.tensors.end();
    if (given == instance_.tensors.end() || !given->second.extents) continue;
    for (size_t d = 0; d < std::min(given->second.extents->size(), argument.tensor->extents.size()); ++d) {
      known[argument.tensor->extents[d]] = integer((*given->second.extents)[d]);
    }
  }
  for (const Stmt& stmt : kernel_.signature) {
    if (const auto* let = stmt.as<Let>()) known[let->symbol] = substitute(let->value, known);
  }
  for (const ScheduleSyntax* schedule : module_.by_name.at(kernel_.name).schedules) {
    if (!schedule->target.empty() && schedule->target != instance_.target) continue;
    Expr when;
    if (!attempt([&] { when = schedule_condition(*schedule); }) || is_false(substitute(when, known))) continue;
    Pins pins;
    for (const KnobSyntax& knob : schedule->knobs) {
      if (is_pin(knob, syntax_.parameters)) pins.emplace(knob.name, knob);
    }
    return pins;
  }
  return {};
}

/// Whether a schedule's line names the value that its parameter has.
bool Checker::agrees_with(const KnobSyntax& pin) {
  std::vector<std::string> known = knob_names();
  for (const ParameterSyntax& parameter : syntax_.parameters) {
    if (!parameter.is_tunable) continue;
    known.push_back(parameter.name.text);
    if (parameter.name.text != pin.name) continue;
    const Value value = look_up(pin.name, pin.where);
    return same_value(value, like_default(parameter, value, constant_value(pin.value, "a pinned parameter")));
  }
  throw unknown_knob(pin, known);
}

void Checker::check_subjects(const Knob& knob) {
  if (knob.block > syntax_.blocks) {
    throw Error(knob.where, "'{}' has {}, so there is no block {}", kernel_.name,
                counted(syntax_.blocks, "'parallel' block"), knob.block);
  }
  if (!subjects_.contains(knob.block)) return;  // a constant `if` left the block out
  const KnobRule& rule = kKnobs.at(knob.name);
  const Subject kind = rule.takes == Takes::axes ? Subject::axis : rule.subject;
  if (kind == Subject::block) return;
  std::set<std::string> known;
  for (const Subjects* subjects : {&subjects_[0], &subjects_[knob.block]}) {
    const auto& names = kind == Subject::axis     ? subjects->axes
                        : kind == Subject::tensor ? subjects->tensors
                                                  : subjects->values;
    known.insert(names.begin(), names.end());
    // What is loaded or stored with no name of its own goes by its tensor's.
    if (kind == Subject::value) known.insert(subjects->tensors.begin(), subjects->tensors.end());
    if (knob.name == "place") known.insert(subjects->axes.begin(), subjects->axes.end());
  }
  for (const std::string& name : rule.takes == Takes::axes ? knob.words : std::vector{knob.subject}) {
    if (known.contains(name)) continue;
    const Error error(knob.where, "block {} of '{}' has no {} '{}'", knob.block, kernel_.name, describe(kind), name);
    throw known.empty() ? error
                        : error.help("it has {}; a knob of another block starts with that block's number",
                                     join({known.begin(), known.end()}));
  }
}

void Checker::add_schedule(const ScheduleSyntax& schedule, const Expr& when) {
  bool applies = !is_false(when);
  for (const KnobSyntax& written : schedule.knobs) {
    if (is_pin(written, syntax_.parameters)) attempt([&] { applies = agrees_with(written) && applies; });
  }
  if (!applies) return;
  WrittenSchedule result{schedule.target, when, {}, schedule.kernel.where};
  std::map<std::string, Span> seen;
  for (const KnobSyntax& written : schedule.knobs) {
    attempt([&] {
      const auto [first, is_new] =
          seen.emplace(text("{}.{}.{}", written.block.value_or(1), written.subject, written.name), written.where);
      if (!is_new) throw Error(written.where, "this knob is set twice").note(first->second, "it is also set here");
      if (is_pin(written, syntax_.parameters)) return;
      result.knobs.push_back(
          knob_of(written, [&](const Expression& value) { return number_of(constant_value(value, "a knob")).expr; }));
      check_subjects(result.knobs.back());
    });
  }
  kernel_.schedules.push_back(std::move(result));
}

}  // namespace tilec::front

std::vector<tilec::Knob> tilec::parse_knobs(const std::vector<std::string>& settings) {
  std::vector<Knob> knobs;
  for (const std::string& line : settings) {
    const front::KnobSyntax written = front::parse_set_line(line);
    if (!front::is_pin(written)) knobs.push_back(front::knob_of(written, front::plain_constant));
  }
  return knobs;
}
