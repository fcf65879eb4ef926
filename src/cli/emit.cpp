// `tilec emit`
#include <algorithm>
#include <bit>
#include <future>

#include "cli/job.h"
#include "emit/standalone.h"
#include "jit/overlap.h"
#include "jit/system.h"

namespace tilec::cli {
namespace {

std::string make_escaped(const std::string& path) {
  if (path.find('\n') != std::string::npos || path.ends_with('\\'))
    throw Error({}, "a depfile cannot name a path that has a line break or ends in a backslash: {}", path);
  std::string escaped;
  for (const char c : path) {
    // Backslashes are special only before these, and are doubled there.
    if (c == ' ' || c == '#' || c == '\t' || c == ':')
      escaped.append(escaped.size() - escaped.find_last_not_of('\\'), '\\');
    if (c == '$') escaped += '$';
    escaped += c;
  }
  return escaped;
}

std::string depfile(const Job& job) {
  if (job.request.depfile.empty()) return "";
  std::string rule = make_escaped(job.request.output) + ":";
  for (const auto& file : job.module().files()) rule += " " + make_escaped(file->path);
  return rule + "\n";
}

using Alternatives = std::vector<Alternative>;

/// Whether `first` is `second`'s translation, under the same conditions or under further ones.
bool are_alike(const Alternative& first, const Alternative& second) {
  return first.target == second.target && first.schedule == second.schedule &&
         first.conditions.size() >= second.conditions.size() &&
         std::equal(second.conditions.begin(), second.conditions.end(), first.conditions.begin(), same);
}

void add(Alternatives& all, Alternative next) {
  const bool is_general = next.conditions.empty();
  if (!is_general) std::erase_if(all, [&](const Alternative& earlier) { return are_alike(earlier, next); });
  all.push_back(std::move(next));
}

/// Whether a variant has a use for a limit on some tensor's last dimension.
bool gains_from_short_rows(const Variant& variant) {
  for (const auto& [tensor, scalar, usual] : variant.kernel.arguments) {
    if (!tensor || tensor->extents.empty()) continue;
    for (const Expr& condition : variant.useful_sizes) {
      if (condition->op == Op::le && same(condition->args[0], ref(tensor->extents.back()))) return true;
    }
  }
  return false;
}

/// Whether two checks of one kernel gave its parameters the same values.
bool are_pinned_alike(const Kernel& first, const Kernel& second) {
  const auto place = [](const WrittenSchedule& one) {
    return std::tuple(one.where.file, one.where.line, one.where.column);
  };
  return to_string(first) == to_string(second) &&
         std::ranges::equal(first.schedules, second.schedules, {}, place, place);
}

/// The variants of one kernel for one target.
class Family {
 public:
  Family(const Job& job, Subject subject, Kernel checked, const Target& target)
      : job_(&job), subject_(std::move(subject)), checked_(std::move(checked)), target_(&target) {}

  /// What a launch with these sizes would compile, to be taken wherever a launch would take it.
  Alternatives for_shape(const Sizes& shape) const {
    const std::vector<std::string> names = jit::size_names(checked_);
    if (std::ranges::none_of(names, [&](const std::string& name) { return shape.contains(name); })) return {};
    jit::Recipe recipe = subject_.recipe;
    for (const auto& [name, size] : shape) recipe.sizes[name] = size;
    const Family shaped = with(recipe);
    Variant variant = shaped.translate(Assume::sizes);
    for (const auto* more : {&variant.choices, &variant.preferences})
      variant.assumptions.insert(variant.assumptions.end(), more->begin(), more->end());
    return {shaped.alternative(std::move(variant))};
  }

  /// For large, dense tensors. A kernel that gains from a bound on its rows, which it then keeps on chip, gets variants
  /// for a series of lengths, the shortest first. The last variant takes any size.
  Alternatives for_dense(std::launch policy) const {
    Variant any_size = translate(Assume::layout);
    std::vector<std::future<Alternatives>> pending;
    for (int64_t length = shortest_row; length <= longest_row && gains_from_short_rows(any_size);) {
      pending.push_back(std::async(policy, &Family::for_rows_of, this, length));
      // A row costs as much as the longest that its variant could hold, so all but the long ones go up in quarters.
      length += length < long_row ? static_cast<int64_t>(std::bit_floor<uint64_t>(length)) / 4 : length;
    }
    Alternatives all;
    for (std::future<Alternatives>& some : pending) std::ranges::move(some.get(), std::back_inserter(all));
    all.push_back(alternative(std::move(any_size)));
    return all;
  }

  Alternatives for_any() const { return {alternative(translate(Assume::nothing))}; }

 private:
  static constexpr int64_t shortest_row = 1 << 10, long_row = 1 << 14, longest_row = 1 << 17;

  Alternatives for_rows_of(int64_t length) const {
    jit::Recipe recipe = subject_.recipe;
    recipe.row_length = length;
    const bool may_pin = subject_.function.declaration().is_tunable;
    const Family sized = may_pin ? with(recipe) : Family(*job_, {subject_.function, recipe}, checked_, *target_);
    Variant variant = sized.translate(Assume::sizes);
    Alternatives one;
    if (gains_from_short_rows(variant)) one.push_back(sized.alternative(std::move(variant)));
    return one;
  }

  /// For other sizes, a schedule may pin other parameters. Where none does, the variants share their symbols, so that
  /// their conditions can be compared.
  Family with(const jit::Recipe& recipe) const {
    const Kernel own = jit::check_for(subject_.function, recipe, target_);
    return {*job_, {subject_.function, recipe}, are_pinned_alike(own, checked_) ? checked_ : own, *target_};
  }

  Variant translate(Assume assume) const {
    Variant variant = jit::typical_variant(subject_.function, checked_, subject_.recipe, *target_, assume);
    job_->report("schedule", 0, [&] { return variant.schedule; });
    return variant;
  }

  Alternative alternative(Variant variant) const {
    return {target_, std::move(variant.kernel), std::move(variant.assumptions), std::move(variant.schedule),
            jit::harmless_aliases(checked_)};
  }

  const Job* job_;
  Subject subject_;
  Kernel checked_;
  const Target* target_;
};

}  // namespace

void emit(Job& job) {
  const Request& request = job.request;
  const std::vector<Subject> subjects = job.subjects();
  const bool observed = request.time_passes || !request.dumps.empty();  // then in order, and one at a time
  const std::launch policy = observed ? std::launch::deferred : std::launch::async;

  std::vector<std::vector<std::future<Alternatives>>> pending(subjects.size());
  for (const Target* target : job.targets()) {
    const std::vector<Kernel> kernels = job.check_all(subjects, target);
    for (size_t i = 0; i < subjects.size(); ++i) {
      const Family family(job, subjects[i], kernels[i], *target);
      for (const Sizes& shape : job.shapes())
        pending[i].push_back(std::async(policy, &Family::for_shape, family, shape));
      pending[i].push_back(std::async(policy, &Family::for_dense, family, policy));
      pending[i].push_back(std::async(policy, &Family::for_any, family));
    }
  }
  std::vector<Alternatives> alternatives(subjects.size());
  for (size_t i = 0; i < subjects.size(); ++i) {
    for (std::future<Alternatives>& some : pending[i]) {
      for (Alternative& next : some.get()) add(alternatives[i], std::move(next));
    }
  }

  const jit::Stopwatch watch;
  const Standalone printed = print_standalone(alternatives, {job.print_options(), request.prefix});
  job.report("print", watch.seconds(), [&] { return printed.source; });
  job.write({{request.output, printed.source},
             {request.header, printed.header},
             {request.depfile, depfile(job)},
             {request.flags, printed.flags + "\n"},
             {request.unused, job.unused_names()}});
  if (request.output.empty()) print(printed.source);
}

}  // namespace tilec::cli
