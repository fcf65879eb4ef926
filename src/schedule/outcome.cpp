// What became of a block's schedule: its lines, and the pins that the passes found no use for.
//
// Pinning the lines gives the same code again. A knob is left out only where the others decide it.
#include <algorithm>
#include <span>

#include "passes/swizzle.h"
#include "schedule/planner.h"

namespace tilec {

Outcome::Outcome(const Launch& launch, const BlockSchedule& schedule, bool is_split) : cluster(launch.cluster) {
  each_stmt(launch.body, [&](const Stmt& stmt) {
    has_producers |= stmt.as<Roles>() != nullptr;
    has_rings |= stmt.as<Ring>() ||
                 (stmt.as<Sync>() && stmt.as<Sync>()->kind == Sync::Kind::await_copies && stmt.as<Sync>()->pending > 0);
    deals_runs |= stmt.as<Loop>() && stmt.as<Loop>()->deals_runs;
    if (const auto* temp = stmt.as<Temp>()) {
      if (const Knob* knob = pinned_swizzle(*temp->tensor, schedule)) swizzled.insert(knob->subject);
    }
    const auto* store = stmt.as<Store>();
    for (const Access& access : accesses_of(stmt)) {
      if (access.is_on_chip() || axes_of(access.indices).empty()) continue;
      reads_scratch |= !access.writes && access.tensor->role == Role::scratch;
      if (is_split && access.tensor->role == Role::scratch && access.tensor->name.starts_with("partial_"))
        continue;  // no knob can name the parts' results
      const bool is_copied =
          store != nullptr &&
          (access.writes || (store->value->op == Op::load && store->value->tensor() == access.tensor));
      Via& via = ways[access.tensor->name];
      via = std::max(via, is_copied ? store->via : Via::direct);
    }
  });
}

namespace {

/// A variable that an order leaves out is slower than all that it has.
std::vector<std::string> completed(const std::vector<std::string>& order, std::vector<std::string> variables) {
  std::erase_if(variables, [&](const std::string& name) { return std::ranges::count(order, name) != 0; });
  variables.insert(variables.end(), order.begin(), order.end());
  return variables;
}

const char* word_for(Via via) { return via == Via::tma ? "tma" : via == Via::async ? "async" : "direct"; }

}  // namespace

/// A knob goes by name, so it would reach a held axis through any namesake.
bool Planner::takes_no_knobs(const AxisUse& use) const {
  const auto is_namesake = [&](const Axis& held) { return held->name == use.axis->name; };
  return made_by_ && (use.axis == made_by_->all_parts || std::ranges::any_of(made_by_->held, is_namesake));
}

bool Planner::has_loop(const std::string& name) const {
  return std::ranges::count(survey_.loops, name) != 0 && std::ranges::none_of(survey_.axes, [&](const AxisUse& use) {
           return use.axis->name == name && (schedule_.axes.at(use.axis).held || takes_no_knobs(use));
         });
}

/// With no ring to fill, a loop can fetch only one trip ahead.
int Planner::stages_of(const std::string& loop) const {
  const auto own = schedule_.loops.find(loop);
  const int stages = own != schedule_.loops.end() && own->second.stages != 0 ? own->second.stages : schedule_.stages;
  return !outcome_ || outcome_->has_rings ? stages : std::min(stages, 2);
}

bool Planner::could_share(const AxisUse& use) const {
  return use.kind == AxisUse::Kind::whole && !schedule_.axes.at(use.axis).held && facts_.knows(use.length) &&
         (survey_.dots.empty() || use.is_in_dot());
}

bool Planner::is_held_by_choice(const AxisUse& use) const {
  return schedule_.axes.at(use.axis).held && !use.obstacle && !contains(followers_, use.axis) &&
         (survey_.dots.empty() || is_pinned(use.axis->name + ".place"));
}

/// Blocks walk the variables that a range from the device depends on.
std::vector<std::string> Planner::with_walked_first(std::vector<std::string> order) const {
  if (walked_ == 0) return order;
  order = completed(order, variables_);
  const auto walked = std::span(variables_).first(walked_);
  std::erase_if(order, [&](const std::string& name) { return std::ranges::count(walked, name) != 0; });
  order.insert(order.begin(), walked.begin(), walked.end());
  return order;
}

bool Planner::takes_hints(const std::string& tensor, Via via) const {
  const bool is_loaded = std::ranges::count(survey_.written, tensor) == 0;
  return target_.vendor == Vendor::nvidia && (via == Via::direct || (via == Via::tma && is_loaded));
}

std::string Planner::to_string(int number) const {
  const std::string block = number == 1 ? "" : text("{}.", number);
  std::string lines;
  std::set<std::string> written;  // two axes may have one name
  const auto add = [&](const std::string& knob, const auto& value) {
    if (written.insert(knob).second) lines += text("{}{} = {};\n", block, knob, value);
  };
  bool owes_pairing = schedule_.pairs == false || (outcome_ && outcome_->cluster == 2 && !schedule_.cluster_axis);
  for (const AxisUse& use : survey_.axes) {
    const std::string& name = use.axis->name;
    const AxisSchedule& axis = schedule_.axes.at(use.axis);
    if (takes_no_knobs(use)) continue;
    if (const auto& split = made_by_ ? made_by_ : wanted_split_; split && use.axis == split->axis) {
      const std::optional<int64_t> parts = integer_value(split->parts);
      add(name + (split->in_cluster ? ".cluster"
                  : parts           ? ".split"
                                    : ".span"),
          parts ? *parts : *integer_value(split->span));
    } else if (!made_by_ && could_share(use)) {
      add(name + ".split", 1);
    }
    if (use.given_tile == 0 && !axis.held) add(name + ".tile", axis.tile);
    if (axis.kept != 0) add(name + ".place", "shared");
    if (is_held_by_choice(use)) add(name + ".place", "registers");
    if (use.kind == AxisUse::Kind::parallel && std::exchange(owes_pairing, false))
      add(name + ".cluster", schedule_.pairs == false ? 1 : 2);
  }
  for (const std::string& loop : survey_.loops) {
    if (!has_loop(loop)) continue;
    add(loop + ".stages", stages_of(loop));
    if (const auto own = schedule_.loops.find(loop); own != schedule_.loops.end() && own->second.unroll != 0)
      add(loop + ".unroll", own->second.unroll);
  }
  add("warps", schedule_.warps);
  if (uses_matrix_units_ && target_.tma && (!schedule_.specialize || !outcome_ || outcome_->has_producers))
    add("specialize", schedule_.specialize);
  add("persistent", schedule_.persistent || walked_ != 0);
  if (uses_matrix_units_ && target_.tma && !schedule_.overlaps) add("overlap", false);
  if (uses_matrix_units_ && !schedule_.keeps_operands) add("keep", false);
  if (!schedule_.order.empty()) add("order", "[" + join(with_walked_first(schedule_.order)) + "]");
  if (may_group()) add("group", schedule_.group);
  if (is_flattened_) add("flatten", true);
  if (!outcome_) return lines;
  const std::map<std::string, Eviction> evictions = schedule().evictions;
  for (const auto& [tensor, via] : outcome_->ways) {
    // An operand's way keeps a stored schedule from arguments that need another, for which it might not fit.
    const bool is_operand = via != Via::direct && std::ranges::count(survey_.written, tensor) == 0;
    if (is_operand ? !outcome_->reads_scratch : schedule_.copies.contains(tensor)) add(tensor + ".via", word_for(via));
    if (const auto hint = evictions.find(tensor); hint != evictions.end() && takes_hints(tensor, via)) {
      add(tensor + ".evict", hint->second == Eviction::first ? "first" : "last");
    } else if (is_pinned(tensor + ".evict") && takes_hints(tensor, via)) {
      add(tensor + ".evict", "normal");
    }
  }
  for (const Knob& knob : schedule_.swizzles) {
    if (outcome_->swizzled.contains(knob.subject)) add(knob.subject + ".swizzle", knob.number);
  }
  return lines;
}

std::vector<Knob> Planner::sizes_to_share() const {
  std::vector<Knob> knobs;
  if (!made_by_ || only_merges() || !survey_.dots.empty()) return knobs;
  knobs.push_back({.name = "warps", .number = schedule_.warps});
  for (const AxisUse& use : survey_.axes) {
    const AxisSchedule& axis = schedule_.axes.at(use.axis);
    if (takes_no_knobs(use)) continue;
    if (is_held_by_choice(use)) knobs.push_back({.subject = use.axis->name, .name = "place", .words = {"registers"}});
    if (use.given_tile == 0 && !axis.held)
      knobs.push_back({.subject = use.axis->name, .name = "tile", .number = axis.tile});
  }
  return knobs;
}

std::optional<Unmet> Planner::unmet_by_block(const Knob& knob) const {
  const bool is_on = knob.number != 0;
  if (knob.name == "specialize" && is_on && !outcome_->has_producers)
    return Unmet{"the block has no copy that a producer could make", "false"};
  if (knob.name == "persistent" && is_on && schedule_.cluster_axis)
    return Unmet{"the blocks of a cluster that shares an axis make one run each", "false"};
  if (knob.name == "persistent" && !is_on && walked_ != 0)
    return Unmet{"only the device knows how many runs there are", "true"};
  if (knob.name == "group" && knob.number > 1 && !may_group())
    return Unmet{"it needs two variables whose runs are dealt freely, outside a cluster", "1"};
  if (knob.name == "flatten" && is_on && !is_flattened_)
    return Unmet{"no two variables are only copied along, in tensors that are dense across them", "false"};
  if (knob.name == "overlap" && is_on && !(uses_matrix_units_ && target_.tma))
    return Unmet{"the block has no asynchronous product", "false"};
  if (knob.name == "order" && walked_ != 0 && with_walked_first(knob.words) != completed(knob.words, variables_))
    return Unmet{"a later range depends on the first variables", "[" + join(with_walked_first(knob.words)) + "]"};
  return std::nullopt;
}

std::optional<Unmet> Planner::unmet(const Knob& knob) const {
  if (knob.subject.empty()) return unmet_by_block(knob);
  const std::string& name = knob.name;
  if ((name == "tile" || name == "stages" || name == "unroll") &&
      std::ranges::count(survey_.loops, knob.subject) != 0 && !has_loop(knob.subject))
    return Unmet{"the axis is in registers all at once"};
  if (name == "stages" && has_loop(knob.subject) && stages_of(knob.subject) != knob.number)
    return Unmet{"nothing in the loop is copied asynchronously", std::to_string(stages_of(knob.subject))};
  if (name == "cluster" && knob.number == 2 && schedule_.pairs == true && outcome_->cluster != 2 &&
      (!made_by_ || made_by_->axis->name != knob.subject))
    return Unmet{"pairs need producers, persistent blocks, and an even number of runs that all load alike by TMA", "1"};
  const auto way = outcome_->ways.find(knob.subject);
  const Via via = way != outcome_->ways.end() ? way->second : Via::direct;
  if (name == "via" && knob.words.at(0) != word_for(via))
    return Unmet{"only a dot's operand is copied so, or by TMA its result, where that leaves in whole boxes",
                 word_for(via)};
  if (name == "evict" && !takes_hints(knob.subject, via))
    return Unmet{"it is a hint to NVIDIA's cards, on TMA's loads and on the threads' own accesses"};
  if (name == "swizzle" && !outcome_->swizzled.contains(knob.subject))
    return Unmet{"the value does not pass through shared memory"};
  return std::nullopt;
}

std::string Unmet::warning(const Knob& knob) const {
  const std::string spelt = spelling(knob);
  return render_diagnostic(knob.where, "warning", text("'{}' is refused, and has no effect: {}", spelt, reason)) +
         render_diagnostic(
             {}, "help",
             nearest.empty() ? "remove the line" : text("the nearest that works is '{} = {}'", spelt, nearest));
}

}  // namespace tilec
