// A schedule's lines, read and written.
#include <algorithm>
#include <bit>

#include "schedule/planner.h"

namespace tilec {
namespace {

std::string spelling(const Knob& knob) { return knob.subject.empty() ? knob.name : knob.subject + "." + knob.name; }

int number_within(const Knob& knob, int64_t least, int64_t most) {
  if (knob.number >= least && knob.number <= most) return static_cast<int>(knob.number);
  throw Error(knob.where, "`{}` cannot be {}", spelling(knob), knob.number)
      .help("it may be from {} to {}", least, most);
}

void require_one_of(const Knob& knob, const std::string& name, const char* kind,
                    const std::vector<std::string>& names) {
  if (std::find(names.begin(), names.end(), name) != names.end()) return;
  throw Error(knob.where, "`{}` names `{}`, which is not {} of `parallel` block {}", spelling(knob), name, kind,
              knob.block)
      .help("it has {}", names.empty() ? "none" : join(names));
}

Error unavailable(const Knob& knob) {
  return Error(knob.where, "this version of tilec decides `{}` itself, and cannot honour it", spelling(knob))
      .help("remove the line");
}

}  // namespace

void Planner::pin_block(const Knob& knob, const Parallel& parallel) {
  if (knob.name == "warps") {
    schedule_.warps = number_within(knob, 1, (target_.tma && schedule_.specialize ? 512 : 1024) / target_.lanes);
    if (!std::has_single_bit(static_cast<unsigned>(knob.number))) {
      throw Error(knob.where, "`warps` must be a power of two")
          .help("try {}", std::bit_floor(static_cast<unsigned>(knob.number)));
    }
  } else if (knob.name == "specialize") {
    schedule_.specialize = knob.number != 0;
    if (schedule_.specialize && (!target_.tma || schedule_.warps > 16)) {
      throw Error(knob.where, "producer warps need sm_90 and at most 16 other warps; this is {} with {}", target_.name,
                  schedule_.warps)
          .help("use `specialize = false`, or write the schedule `for sm_90`");
    }
  } else if (knob.name == "persistent") {
    schedule_.persistent = knob.number != 0;
  } else if (knob.name == "group") {
    schedule_.group = number_within(knob, 1, 1024);
  } else if (knob.name == "order") {
    std::vector<std::string> variables;
    variables.reserve(parallel.levels.size());
    for (const Parallel::Level& level : parallel.levels) variables.push_back(level.range.name());
    for (const std::string& word : knob.words) require_one_of(knob, word, "a variable", variables);
    schedule_.order = knob.words;
  } else if (knob.name != "flatten" || knob.number != 0) {
    throw unavailable(knob);
  }
}

void Planner::pin(const Knob& knob, const Parallel& parallel) {
  pinned_.insert(spelling(knob));
  if (knob.subject.empty()) return pin_block(knob, parallel);
  if (knob.name == "tile") {
    std::vector<std::string> names;
    for (const AxisUse& use : survey_.axes) {
      names.push_back(use.axis->name);
      if (use.axis->name != knob.subject) continue;
      if (use.given_tile != 0 && use.given_tile != knob.number) {
        throw Error(knob.where, "`{}` cannot be {}", spelling(knob), knob.number)
            .note(use.axis->where, "the kernel asks for runs of {}", use.given_tile);
      }
      if (use.obstacle) {
        throw Error(knob.where, "`{}` cannot be cut into tiles", knob.subject)
            .note(use.obstacle->where, "it {}", use.obstacle->reason);
      }
      set_tile(use, number_within(knob, 1, 1 << 16));
    }
    require_one_of(knob, knob.subject, "an axis", names);
  } else if (knob.name == "stages" || knob.name == "unroll") {
    require_one_of(knob, knob.subject, "a loop or a whole axis", survey_.loops);
    LoopSchedule& loop = schedule_.loops[knob.subject];
    (knob.name == "stages" ? loop.stages : loop.unroll) = number_within(knob, 1, knob.name == "stages" ? 16 : 64);
  } else if (knob.name == "via") {
    const std::string& word = knob.words.at(0);
    require_one_of(knob, knob.subject, "a tensor", survey_.tensors);
    schedule_.copies[knob.subject] = word == "tma" ? Via::tma : word == "async" ? Via::async : Via::direct;
  } else if ((knob.name != "cluster" && knob.name != "split") || knob.number != 1) {
    throw unavailable(knob);
  }
}

std::string Planner::to_string() const {
  const std::string block = number_ == 1 ? "" : text("{}.", number_);
  std::string lines;
  const auto add = [&](const std::string& knob, const auto& value) {
    lines += text("{}{} = {};\n", block, knob, value);
  };
  for (const AxisUse& use : survey_.axes) {
    const AxisSchedule& axis = schedule_.axes.at(use.axis);
    if (use.given_tile == 0 && !axis.held) add(use.axis->name + ".tile", axis.tile);
    if (use.kind == AxisUse::Kind::parallel || axis.held || survey_.dots.empty()) continue;
    const auto loop = schedule_.loops.find(use.axis->name);
    add(use.axis->name + ".stages",
        loop != schedule_.loops.end() && loop->second.stages != 0 ? loop->second.stages : schedule_.stages);
  }
  add("warps", schedule_.warps);
  add("specialize", schedule_.specialize);
  add("persistent", schedule_.persistent);
  if (!schedule_.order.empty()) add("order", "[" + join(schedule_.order) + "]");
  if (schedule_.group != 1) add("group", schedule_.group);
  return lines;
}

}  // namespace tilec
