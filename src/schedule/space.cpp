#include "schedule/space.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "passes/passes.h"
#include "passes/restructure.h"
#include "schedule/survey.h"

namespace tilec {
namespace {

using Numbers = std::vector<int64_t>;

constexpr int64_t kMatrixStep = 16, kLongestMatrixSide = 256, kLongestRun = 1 << 14;
constexpr int64_t kShortestPart = 64, kMostBlocksPerCore = 32;

Numbers powers_of_two(int64_t least, int64_t most) {
  Numbers powers;
  for (int64_t power = least; power <= most; power *= 2) powers.push_back(power);
  return powers;
}

/// 1, 2, 3, 4, 6, 8, 12... times the unit.
Numbers half_octaves(int64_t unit, int64_t most) {
  Numbers numbers;
  for (const int64_t power : powers_of_two(unit, most)) {
    numbers.push_back(power);
    if (power > unit && power * 3 / 2 <= most) numbers.push_back(power * 3 / 2);
  }
  return numbers;
}

/// Adds the dimensions of one `parallel` block.
class BlockSpace {
 public:
  BlockSpace(const Parallel& parallel, const Target& target, Bounds& bounds, const Settings& untuned,
             std::vector<Dimension>& dimensions)
      : parallel_(parallel),
        target_(target),
        bounds_(bounds),
        survey_(parallel, target, bounds),
        untuned_(untuned),
        dimensions_(dimensions),
        multiplies_(std::ranges::any_of(survey_.dots, &DotUse::on_matrix_units)) {}

  void add_all() {
    for (const AxisUse& use : survey_.axes) add_axis(use);
    const int64_t lanes = target_.lanes;
    add("warps", multiplies_ ? powers_of_two(128 / lanes, 512 / lanes) : powers_of_two(1, 1024 / lanes), true);
    add("persistent", {"false", "true"});
    add_walks();
    if (multiplies_) add_copies();
    if (is_flattened()) add("flatten", {"false", "true"});
  }

 private:
  std::string named(const std::string& knob) const {
    return parallel_.number == 1 ? knob : text("{}.{}", parallel_.number, knob);
  }

  bool is_flattened() const { return untuned_.contains(named("flatten")); }

  void add(const std::string& knob, const std::vector<std::string>& values, bool follows = false) {
    Dimension& dimension = dimensions_.emplace_back(Dimension{{}, follows});
    for (const std::string& value : values)
      dimension.choices.push_back(value.empty() ? Settings() : Settings{{named(knob), value}});
  }
  void add(const std::string& knob, std::initializer_list<const char*> values, bool follows = false) {
    add(knob, std::vector<std::string>(values.begin(), values.end()), follows);
  }
  void add(const std::string& knob, const Numbers& numbers, bool follows = false) {
    std::vector<std::string> values;
    for (const int64_t number : numbers) values.push_back(std::to_string(number));
    add(knob, values, follows);
  }

  /// The power of two that covers a length. One that only the device knows is taken to be long.
  int64_t reach(const Expr& length) {
    Facts& facts = bounds_.facts();
    const int64_t most = facts.knows(length) ? Facts::kLongest : std::min(bounds_.interval(length).hi, kLongestRun);
    int64_t power = 1;
    while (power < most && (!facts.knows(length) || facts.likely(less(integer(power), length)))) power *= 2;
    return power;
  }

  Numbers tiles_of(const AxisUse& use) {
    if (!use.is_in_dot()) {
      const int64_t most =
          is_flattened() && use.contiguous_bytes != 0 ? kLongestRun : std::min(reach(use.length), kLongestRun);
      return powers_of_two(use.contiguous_bytes != 0 ? std::min<int64_t>(kSectorBytes / use.contiguous_bytes, most) : 1,
                           most);
    }
    const int64_t step = std::max<int64_t>(kMatrixStep, use.instruction_depth);
    const int64_t most = std::max(step, std::min(reach(use.length), use.is_free ? kLongestMatrixSide : 16 * step));
    if (!use.is_free) return half_octaves(step, most);
    Numbers tiles;
    for (int64_t tile = step; tile <= most; tile += step) tiles.push_back(tile);
    return tiles;
  }

  void add_axis(const AxisUse& use) {
    const std::string& name = use.axis->name;
    const bool is_whole = use.kind == AxisUse::Kind::whole;
    const bool is_held = is_whole && !untuned_.contains(named(name + ".tile"));
    const auto is_described = [&](const char* knob) { return untuned_.contains(named(name + knob)); };
    if (!is_described(".tile") && !is_described(".place") && !is_described(".stages")) return;
    // The matrix units have no place for a further axis, and a short side of theirs gains nothing from a loop.
    if (use.obstacle || (multiplies_ && (is_held || (use.is_beside && !use.is_in_dot())))) return;
    if (use.given_tile == 0) add(name + ".tile", tiles_of(use));
    if (use.kind == AxisUse::Kind::parallel) return;
    if (is_whole && survey_.dots.empty() && use.sinks > 1) add(name + ".place", {"", "shared", "registers"}, true);
    if (is_whole && survey_.dots.empty() && use.sinks <= 1) add(name + ".place", {"", "registers"}, true);
    add(name + ".stages", survey_.dots.empty() ? Numbers{1, 2} : Numbers{1, 2, 3, 4, 5, 6, 7, 8}, true);
    if (multiplies_) add(name + ".unroll", {"", "2"});
    if (!multiplies_) add(name + ".unroll", {"", "1", "2", "4", "8"});
    if (is_whole) add_sharing(use);
  }

  /// Clusters lie on one side of no sharing, and splits through scratch on the other.
  void add_sharing(const AxisUse& use) {
    const std::string cluster = named(use.axis->name + ".cluster");
    const std::string split = named(use.axis->name + ".split");
    const auto allows = [&](bool in_cluster) {
      return obstacle_to_splitting(parallel_, use.axis, in_cluster, bounds_.facts()) == nullptr;
    };
    const int64_t most = reach(use.length) / kShortestPart;
    std::vector<Settings> choices{Settings{{split, "1"}}};
    for (const int64_t blocks : powers_of_two(2, allows(true) ? std::min<int64_t>(most, target_.max_cluster) : 1))
      choices.insert(choices.begin(), Settings{{cluster, std::to_string(blocks)}});
    // Scratch grows with the parts, and more of them than fill the card gain nothing.
    const auto filling = static_cast<int64_t>((multiplies_ ? 4 : kMostBlocksPerCore) * target_.cores / fewest_runs());
    for (const int64_t parts : half_octaves(1, allows(false) ? std::min(most, filling) : 1)) {
      if (parts > 1 && multiplies_) choices.push_back({{split, std::to_string(parts)}});
      const int64_t span = (most + parts - 1) / parts * kShortestPart;
      if (parts > 1 && !multiplies_) choices.push_back({{named(use.axis->name + ".span"), std::to_string(span)}});
    }
    dimensions_.push_back({std::move(choices)});
  }

  double fewest_runs() {
    double runs = 1;
    for (const Expr& length : survey_.scalar_runs) runs *= static_cast<double>(reach(length));
    for (const AxisUse& use : survey_.axes) {
      const int64_t tile = use.is_in_dot() ? 128 : use.contiguous_bytes != 0 ? 1024 : 1;
      if (use.kind == AxisUse::Kind::parallel)
        runs *= static_cast<double>(std::max<int64_t>(reach(use.length) / tile, 1));
    }
    return runs;
  }

  /// Each variable in turn is the fastest.
  void add_walks() {
    if (parallel_.levels.size() < 2) return;
    std::vector<std::string> orders{""};
    for (size_t fastest = parallel_.levels.size() - 1; fastest-- > 0;) {
      std::vector<std::string> names;
      for (const Parallel::Level& level : parallel_.levels) names.push_back(level.range.name());
      const auto moved = names.begin() + static_cast<std::ptrdiff_t>(fastest);
      std::rotate(moved, moved + 1, names.end());
      orders.push_back("[" + join(names) + "]");
    }
    add("order", orders);
    add("group", powers_of_two(1, 32));
  }

  void add_copies() {
    if (survey_.dots.size() > 1) add("keep", {"", "false"});
    if (!target_.async_copies) return;
    if (target_.tma) add("overlap", {"", "false"});
    if (target_.tma) add("specialize", {"false", "true"});
    const auto side = std::ranges::find_if(
        survey_.axes, [](const AxisUse& use) { return use.kind == AxisUse::Kind::parallel && use.is_free; });
    if (target_.tma && target_.max_cluster > 1 && side != survey_.axes.end())
      add(side->axis->name + ".cluster", Numbers{1, 2});
    for (const std::string& tensor : survey_.tensors) {
      const bool is_written = std::ranges::count(survey_.written, tensor) != 0;
      if (is_written && target_.tma) add(tensor + ".via", {"", "direct"});
      if (is_written || !untuned_.contains(named(tensor + ".via"))) continue;
      if (target_.tma) add(tensor + ".via", {"async", "tma"}, true);
      if (!target_.tma) add(tensor + ".via", {"direct", "async"}, true);
    }
  }

  const Parallel& parallel_;
  const Target& target_;
  Bounds& bounds_;
  const Survey survey_;
  const Settings& untuned_;
  std::vector<Dimension>& dimensions_;
  const bool multiplies_;  // on the matrix units
};

double distance(const Settings& choice, const Settings& schedule) {
  constexpr double unlike = 100;
  double sum = 0;
  for (const auto& [knob, value] : choice) {
    const std::string other = schedule.contains(knob) ? schedule.at(knob) : "";
    const double ratio = std::strtod(value.c_str(), nullptr) / std::strtod(other.c_str(), nullptr);
    sum += value == other ? 0 : std::isnormal(ratio) && ratio > 0 ? std::abs(std::log(ratio)) : unlike;
  }
  return sum;
}

bool sets_any(const Dimension& dimension, const Settings& knobs) {
  return std::ranges::any_of(dimension.choices, [&](const Settings& choice) {
    return std::ranges::any_of(choice, [&](const auto& line) { return knobs.contains(line.first); });
  });
}

}  // namespace

Settings settings_in(const std::string& schedule) {
  Settings settings;
  std::istringstream lines(schedule);
  for (std::string line; std::getline(lines >> std::ws, line, ';');) {
    std::string knob = line.substr(0, line.find('='));
    std::string value = line.substr(std::min(knob.size() + 1, line.size()));
    std::erase_if(knob, [](unsigned char c) { return std::isspace(c) != 0; });
    value.erase(0, value.find_first_not_of(' '));
    if (!knob.empty()) settings[knob.starts_with("1.") ? knob.substr(2) : knob] = value;
  }
  return settings;
}

std::vector<std::string> lines_of(const Settings& settings) {
  std::vector<std::string> lines;
  for (const auto& [knob, value] : settings) lines.push_back(text("{} = {}", knob, value));
  return lines;
}

Space::Space(const Kernel& checked, const Target& target, const TranslateOptions& options, const Settings& untuned) {
  Kernel kernel = checked;
  Facts facts(checked, options.sample, options.assume);
  for (const Pass& pass : early_passes()) pass.run(kernel, {target, facts, {}});
  Bounds bounds(facts, kernel);
  each_on_host<Parallel>(kernel.body, [&](const Parallel& parallel, const Stmt&) {
    if (parallel.number > 0) BlockSpace(parallel, target, bounds, untuned, dimensions_).add_all();
  });
  std::erase_if(dimensions_, [](const Dimension& dimension) { return dimension.choices.size() < 2; });
}

void Space::add(const std::string& knob, const std::vector<std::string>& values) {
  Dimension& dimension = dimensions_.emplace_back();
  for (const std::string& value : values) dimension.choices.push_back({{knob, value}});
}

void Space::leave_out(const Settings& pinned) {
  std::erase_if(dimensions_, [&](const Dimension& dimension) { return sets_any(dimension, pinned); });
}

std::vector<int> Space::sizes() const {
  std::vector<int> sizes;
  sizes.reserve(dimensions_.size());
  for (const Dimension& dimension : dimensions_) sizes.push_back(static_cast<int>(dimension.choices.size()));
  return sizes;
}

Settings Space::at(const Point& point, bool with_followers) const {
  Settings settings;
  for (size_t d = 0; d < dimensions_.size(); ++d) {
    if (with_followers || !dimensions_[d].follows) settings.merge(Settings(dimensions_[d].choices.at(point.at(d))));
  }
  return settings;
}

Point Space::nearest(const Settings& schedule) const {
  Point point;
  for (const Dimension& dimension : dimensions_) {
    // A knob that a schedule leaves out has its least value, or none.
    const bool is_set = sets_any(dimension, schedule);
    const auto nearest = std::ranges::min_element(dimension.choices, {}, [&](const Settings& choice) {
      if (choice.empty()) return is_set ? HUGE_VAL : -1;
      return is_set ? distance(choice, schedule) : choice.begin()->second == "1" ? 0 : 1;
    });
    point.push_back(static_cast<int>(nearest - dimension.choices.begin()));
  }
  return point;
}

}  // namespace tilec
