// A schedule's lines, read.
#include <algorithm>
#include <bit>

#include "passes/passes.h"
#include "schedule/planner.h"

namespace tilec {
namespace {

int number_within(const Knob& knob, int64_t least, int64_t most) {
  if (knob.number >= least && knob.number <= most) return static_cast<int>(knob.number);
  throw Error(knob.where, "'{}' cannot be {}", spelling(knob), knob.number)
      .help("it may be from {} to {}", least, most);
}

void require_power_of_two(const Knob& knob) {
  const auto number = static_cast<uint64_t>(knob.number);
  if (std::has_single_bit(number)) return;
  throw Error(knob.where, "'{}' must be a power of two", spelling(knob)).help("try {}", std::bit_floor(number));
}

void require_one_of(const Knob& knob, const std::string& name, const char* kind,
                    const std::vector<std::string>& names) {
  if (std::find(names.begin(), names.end(), name) != names.end()) return;
  throw Error(knob.where, "'{}' names '{}', which is not {} of 'parallel' block {}", spelling(knob), name, kind,
              knob.block)
      .help("it has {}", names.empty() ? "none" : join(names));
}

Error unavailable(const Knob& knob, const std::string& reason) {
  return Error(knob.where, "'{}' cannot be honoured: {}", spelling(knob), reason).help("remove the line");
}

}  // namespace

std::string spelling(const Knob& knob) { return knob.subject.empty() ? knob.name : knob.subject + "." + knob.name; }

void Planner::pin_block(const Knob& knob) {
  if (knob.name == "warps") {
    schedule_.warps = number_within(knob, 1, (target_.tma && schedule_.specialize ? 512 : 1024) / target_.lanes);
    require_power_of_two(knob);
  } else if (knob.name == "specialize") {
    schedule_.specialize = knob.number != 0;
    if (schedule_.specialize && !target_.tma) {
      throw Error(knob.where, "producer warps need sm_90, and this is {}", target_.name)
          .help("use 'specialize = false', or write the schedule 'for sm_90'");
    }
  } else if (knob.name == "persistent") {
    schedule_.persistent = knob.number != 0;
  } else if (knob.name == "group") {
    schedule_.group = number_within(knob, 1, 1024);
  } else if (knob.name == "order") {
    for (const std::string& word : knob.words) require_one_of(knob, word, "a variable", variables_);
    schedule_.order = knob.words;
  } else if (knob.name == "overlap") {
    schedule_.overlaps = knob.number != 0;
  } else if (knob.name == "keep") {
    schedule_.keeps_operands = knob.number != 0;
  } else {
    may_flatten_ = knob.number != 0;
  }
}

void Planner::pin_split(const Knob& knob, const Parallel& parallel) {
  const bool in_cluster = knob.name == "cluster";
  const auto use = std::find_if(survey_.axes.begin(), survey_.axes.end(),
                                [&](const AxisUse& u) { return u.axis->name == knob.subject; });
  if (in_cluster && use != survey_.axes.end() && use->kind == AxisUse::Kind::parallel) {
    schedule_.pairs = number_within(knob, 1, std::min(target_.max_cluster, 2)) == 2;
    return;
  }
  if (made_by_ || (knob.number == 1 && knob.name != "span")) return;
  if (use == survey_.axes.end() || use->kind != AxisUse::Kind::whole)
    throw unavailable(knob, "it applies to a whole axis");
  const int number = number_within(knob, 1, in_cluster ? target_.max_cluster : knob.name == "span" ? 1 << 28 : 1 << 16);
  if (in_cluster) require_power_of_two(knob);
  if (wanted_split_) throw unavailable(knob, "only one axis of a block can be shared, and in one way");
  const char* obstacle =
      use->obstacle ? use->obstacle->reason.c_str() : obstacle_to_splitting(parallel, use->axis, in_cluster, facts_);
  if (obstacle != nullptr) throw unavailable(knob, text("the axis {}", obstacle));
  if (knob.name == "span") return want_span(*use, number);
  want_split(*use, number, in_cluster, in_cluster ? axis_to_scatter(*use, parallel) : nullptr);
}

/// Of a whole axis, or of the one that a loaded value waits between the sweeps of.
void Planner::pin_place(const Knob& knob) {
  if (wanted_split_) return;  // the blocks that the split makes have their own bounds
  bool applies = false;
  const bool is_held = knob.words.at(0) == "registers";
  const auto value = std::ranges::find(survey_.loaded, knob.subject, [](const Symbol& symbol) { return symbol->name; });
  for (const AxisUse& use : survey_.axes) {
    const bool is_named = use.axis->name == knob.subject;
    if (!is_named && (value == survey_.loaded.end() || !contains((*value)->axes, use.axis))) continue;
    if (use.kind != AxisUse::Kind::whole || use.obstacle || (use.sinks < 2 && !(is_named && is_held))) continue;
    const std::optional<int64_t> bound = tightest_bound(use, !is_held);
    if (!bound)
      throw Unservable(unavailable(knob, text("the length of '{}' has no bound; add a 'require'", use.axis->name)));
    pinned_.insert(use.axis->name + ".place");
    of(use).held = is_held;
    if (is_held) set_tile(use, *bound);
    if (!is_held) of(use).kept = *bound;
    if (!is_named) return;
    applies = true;
  }
  if (applies || (made_by_ && !made_by_->in_cluster)) return;
  throw unavailable(
      knob, "it applies to a whole axis that could be looped over, or a loaded value that several of its sweeps need");
}

/// A launch that only merges parts is too unlike the one that made them to take its knobs.
void Planner::pin_all(std::vector<Knob> knobs, const Parallel& parallel) {
  if (only_merges()) std::erase_if(knobs, [](const Knob& knob) { return knob.name != "evict"; });
  // Each of these depends on those before it.
  std::ranges::stable_sort(knobs, {}, [](const Knob& knob) {
    return knob.name == "specialize" ? 0 : knob.name == "place" ? 2 : 1;
  });
  for (const Knob& knob : knobs) {
    if (!knob.where.file && !is_pinned(spelling(knob))) inherited_.insert(spelling(knob));
    pin(knob, parallel);
  }
}

void Planner::pin(const Knob& knob, const Parallel& parallel) {
  pinned_.insert(spelling(knob));
  if (knob.subject.empty()) return pin_block(knob);
  // The block that was split has judged the knob, whose subject may be in another of its launches.
  const auto has = [&](const std::vector<std::string>& names) {
    return std::count(names.begin(), names.end(), knob.subject) != 0;
  };
  const bool is_axis = std::any_of(survey_.axes.begin(), survey_.axes.end(),
                                   [&](const AxisUse& use) { return use.axis->name == knob.subject; });
  if (made_by_ && !is_axis && !has(survey_.loops) && !has(survey_.tensors)) return;
  if (knob.name == "tile") {
    std::vector<std::string> names;
    for (const AxisUse& use : survey_.axes) {
      names.push_back(use.axis->name);
      if (use.axis->name != knob.subject) continue;
      if (use.given_tile != 0 && use.given_tile != knob.number) {
        throw Error(knob.where, "'{}' cannot be {}", spelling(knob), knob.number)
            .note(use.axis->where, "the kernel asks for runs of {}", use.given_tile);
      }
      if (use.obstacle) {
        throw Error(knob.where, "'{}' cannot be cut into tiles", knob.subject)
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
  } else if (knob.name == "evict") {
    require_one_of(knob, knob.subject, "a tensor", survey_.tensors);
    const std::string& word = knob.words.at(0);
    if (word != "normal") schedule_.evictions[knob.subject] = word == "first" ? Eviction::first : Eviction::last;
  } else if (knob.name == "cluster" || knob.name == "split" || knob.name == "span") {
    pin_split(knob, parallel);
  } else if (knob.name == "place") {
    pin_place(knob);
  } else {
    if (knob.number != 0 && knob.number != 32 && knob.number != 64 && knob.number != 128) {
      throw Error(knob.where, "'{}' cannot be honoured: a swizzle is 32, 64 or 128 bytes wide, or 0 for none",
                  spelling(knob))
          .help("try {}", std::clamp<uint64_t>(std::bit_floor<uint64_t>(knob.number), 32, 128));
    }
    schedule_.swizzles.push_back(knob);
  }
}

}  // namespace tilec
