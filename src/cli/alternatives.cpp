#include "cli/alternatives.h"

#include <algorithm>
#include <bit>
#include <future>

#include "jit/overlap.h"
#include "schedule/waves.h"

namespace tilec::cli {
namespace {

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

/// The first tensor that a kernel writes, if a size of its own counts that one's rows.
Tensor result_of(const Kernel& checked) {
  for (const auto& [tensor, scalar, usual] : checked.arguments) {
    if (tensor && tensor->role != Role::input)
      return !tensor->shape.empty() && tensor->shape[0]->op == Op::ref ? tensor : nullptr;
  }
  return nullptr;
}

Expr elements_of(const Tensor& tensor) {
  Expr elements = integer(1);
  for (const Symbol& extent : tensor->extents) elements = elements * ref(extent);
  return elements;
}

bool is_dot(const Stmt& stmt) { return stmt.as<Let>() && stmt.as<Let>()->value->op == Op::dot; }

/// The sizes of the result's rows and columns, if it is a matrix that a dot helps to make.
std::vector<Symbol> sides_of_product(const Kernel& checked) {
  const Tensor result = result_of(checked);
  if (!result || result->shape.size() != 2 || result->shape[1]->op != Op::ref || !any_stmt(checked.body, is_dot))
    return {};
  return {result->shape[0]->symbol(), result->shape[1]->symbol()};
}

/// The variants of one kernel for one target.
class Family {
 public:
  Family(const Job& job, Subject subject, Kernel checked, const Target& target)
      : job_(&job), subject_(std::move(subject)), checked_(std::move(checked)), target_(&target) {}

  /// Itself and, if a product has operands such as `b[K, N]`, the family for which those are transposed views, as a
  /// layer's weights mostly are.
  std::vector<Family> in_each_orientation() const {
    Family other = *this;
    other.is_transposed_ = true;
    const bool differs = std::ranges::any_of(checked_.arguments, std::bind_front(&Family::is_turned, &other));
    return differs ? std::vector{*this, other} : std::vector{*this};
  }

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
    const std::vector<Symbol> sides = sides_of_product(checked_);
    if (!sides.empty() && !is_given(sides[0]) && !gains_from_short_rows(any_size))
      return for_product(std::move(any_size), sides, policy);
    std::vector<std::future<Alternatives>> pending;
    for (int64_t length = shortest_row; length <= longest_row && gains_from_short_rows(any_size);) {
      pending.push_back(std::async(policy, &Family::for_rows_of, this, length));
      // A row costs as much as the longest that its variant could hold, so all but the long ones go up in quarters.
      length += length < long_row ? static_cast<int64_t>(std::bit_floor<uint64_t>(length)) / 4 : length;
    }
    Alternatives all = pending.empty() ? for_few_elements() : Alternatives();
    for (std::future<Alternatives>& some : pending) std::ranges::move(some.get(), std::back_inserter(all));
    all.push_back(alternative(std::move(any_size)));
    return all;
  }

  Alternatives for_any() const { return {alternative(translate(Assume::nothing))}; }

 private:
  static constexpr int64_t shortest_row = 1 << 10, long_row = 1 << 14, longest_row = 1 << 17;

  static constexpr int64_t usual_side = 4096;
  /// Results of so many rows and columns each need smaller tiles than the next to fill a card.
  static constexpr std::array<std::pair<int64_t, int64_t>, 7> small_results{
      {{16, 2048}, {256, 1024}, {256, 2048}, {512, 2048}, {896, 2048}, {1280, 2048}, {1664, 2048}}};
  static constexpr int64_t few_rows = 32, streaming_rows = 64, few_results = 64, few_elements = 1 << 19;

  bool is_given(const Symbol& size) const { return subject_.recipe.sizes.contains(size->name); }

  bool is_turned(const Argument& argument) const {
    const Tensor& tensor = argument.tensor;
    const std::vector<Symbol> sides = is_transposed_ ? sides_of_product(checked_) : std::vector<Symbol>();
    return !sides.empty() && tensor && tensor->role == Role::input && tensor->shape.size() == 2 &&
           tensor->encoding.empty() && bits_of(tensor->type) >= 8 && !same(tensor->shape[0], ref(sides[0])) &&
           same(tensor->shape[1], ref(sides[1]));
  }

  /// Nothing, if the kernel's `require`s forbid these sizes. Those that were given stay.
  std::optional<Variant> for_sizes(const Sizes& sizes) const {
    Family sized = *this;
    sized.subject_.recipe.sizes.insert(sizes.begin(), sizes.end());
    try {
      return sized.translate(Assume::layout);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  /// The tiles that suit large tensors would leave most cores idle. A map's work goes by its result, and a product's by
  /// its operands too.
  Alternatives for_few_elements() const {
    const auto loops = [](const Stmt& stmt) { return stmt.as<Fold>() || stmt.as<For>(); };
    const Tensor result = result_of(checked_);
    if (!result || is_given(result->shape[0]->symbol())) return {};
    const bool multiplies = any_stmt(checked_.body, is_dot);
    if (!multiplies && any_stmt(checked_.body, loops)) return for_few_reductions(result);
    std::vector<Expr> counts;
    for (const auto& [tensor, scalar, usual] : checked_.arguments) {
      if (tensor && (multiplies || tensor == result)) counts.push_back(elements_of(tensor));
    }
    const std::optional<Sizes> sizes = halved_until(counts, few_elements / 2);
    std::optional<Variant> variant = sizes ? for_sizes(*sizes) : std::nullopt;
    if (!variant) return {};
    for (const Expr& count : counts) variant->assumptions.push_back(at_most(count, integer(few_elements)));
    return {alternative(std::move(*variant))};
  }

  /// If the result is a short vector and each of its elements takes much reading, blocks must share the elements.
  Alternatives for_few_reductions(const Tensor& result) const {
    if (result->shape.size() != 1) return {};
    jit::Recipe recipe = subject_.recipe;
    recipe.row_length = longest_row / 2 - 1;  // both sizes are odd, so that the variant relies on neither
    std::optional<Variant> variant = with(recipe).for_sizes({{result->shape[0]->symbol()->name, few_rows / 2 - 1}});
    if (!variant || std::ranges::none_of(variant->estimates, [](const Estimate& e) { return e.runs > few_rows; }))
      return {};
    Expr most = integer(0);
    for (const auto& [tensor, scalar, usual] : checked_.arguments) {
      if (tensor) most = maximum(most, elements_of(tensor));
    }
    variant->assumptions.push_back(at_most(elements_of(result), integer(few_results)));
    variant->assumptions.push_back(less(elements_of(result) * long_row, most));
    return {alternative(std::move(*variant))};
  }

  /// Typical sizes that keep their proportions, and with which no count is above the limit. Nothing, if the kernel's
  /// fixed sizes or its `require`s do not allow that.
  std::optional<Sizes> halved_until(const std::vector<Expr>& counts, int64_t limit) const try {
    for (jit::Recipe recipe = subject_.recipe;;) {
      const Values values = jit::typical_sample(subject_.function, checked_, recipe, *target_);
      if (std::ranges::all_of(counts, [&](const Expr& count) { return evaluate(count, values).i <= limit; }))
        return recipe.sizes;
      const Sizes before = recipe.sizes;
      for (const auto& [tensor, scalar, usual] : checked_.arguments) {
        for (size_t d = 0; tensor && d < tensor->shape.size(); ++d) {
          const Expr& size = tensor->shape[d];
          if (size->op != Op::ref || is_given(size->symbol())) continue;
          const auto half = static_cast<uint64_t>(values.at(tensor->extents[d]).i + 1) / 2;
          recipe.sizes[size->symbol()->name] = static_cast<int64_t>(std::bit_floor(half));  // so rows stay aligned
        }
      }
      if (recipe.sizes == before) return std::nullopt;
    }
  } catch (const Error&) {
    return std::nullopt;
  }

  /// A wide result of few rows is bound by reading its weights, which no count of waves shows.
  std::optional<Variant> for_streaming(const std::vector<Symbol>& sides) const {
    if (is_given(sides[1])) return std::nullopt;
    std::optional<Variant> variant = for_sizes({{sides[0]->name, streaming_rows}, {sides[1]->name, 2 * usual_side}});
    const Expr is_wide = variant ? streams_at_full_rate(*variant) : nullptr;
    if (!is_wide) return std::nullopt;
    variant->assumptions.push_back(at_most(ref(result_of(checked_)->extents[0]), integer(streaming_rows)));
    variant->assumptions.push_back(is_wide);
    return variant;
  }

  /// One that streams. Then a series from small tiles to large ones, of which the launcher takes the one that should
  /// end first. Then one for rows that are off 16 bytes, such as a vocabulary's.
  Alternatives for_product(Variant large, const std::vector<Symbol>& sides, std::launch policy) const {
    std::vector<std::future<std::optional<Variant>>> pending;
    for (const auto& [rows, usual] : small_results) {
      const int64_t columns = is_given(sides[1]) ? subject_.recipe.sizes.at(sides[1]->name) : usual;
      const int64_t fitting = std::max(rows * usual / std::max<int64_t>(columns, 1), std::min(rows, few_rows));
      pending.push_back(
          std::async(policy, &Family::for_sizes, this, Sizes{{sides[0]->name, fitting}, {sides[1]->name, columns}}));
    }
    auto streaming = std::async(policy, &Family::for_streaming, this, sides);
    auto odd = std::async(policy, &Family::for_sizes, this, Sizes{{sides[1]->name, usual_side + 1}});
    std::vector<Variant> series;
    for (auto& some : pending) {
      if (std::optional<Variant> variant = some.get()) series.push_back(std::move(*variant));
    }
    series.push_back(std::move(large));
    choose_by_waves(series, *target_);
    // A series of one means that the schedule is pinned, or that the host cannot count its runs.
    if (std::optional<Variant> variant = streaming.get();
        variant && series.size() > 1 && std::ranges::count(series, variant->schedule, &Variant::schedule) == 0)
      series.insert(series.begin(), std::move(*variant));
    if (std::optional<Variant> variant = odd.get(); variant && !is_given(sides[1]))
      series.push_back(std::move(*variant));
    Alternatives all;
    for (Variant& variant : series) all.push_back(alternative(std::move(variant)));
    return all;
  }

  Alternatives for_rows_of(int64_t length) const {
    jit::Recipe recipe = subject_.recipe;
    // The parts of a long row must not be whole numbers of trips by luck, or the variant would rely on that.
    recipe.row_length = length > long_row ? length - length / 128 : length;
    const Family sized = with(recipe);
    Variant variant = sized.translate(Assume::sizes);
    Alternatives one;
    if (gains_from_short_rows(variant)) one.push_back(sized.alternative(std::move(variant)));
    return one;
  }

  /// For other sizes, a schedule may pin other parameters. Where none does, the variants share their symbols, so that
  /// their conditions can be compared.
  Family with(const jit::Recipe& recipe) const {
    Family other = *this;
    other.subject_.recipe = recipe;
    if (!subject_.function.declaration().is_tunable) return other;
    const Kernel own = jit::check_for(subject_.function, recipe, target_);
    if (!are_pinned_alike(own, checked_)) other.checked_ = own;
    return other;
  }

  Variant translate(Assume assume) const {
    Values sample = jit::typical_sample(subject_.function, checked_, subject_.recipe, *target_);
    for (const Argument& argument : checked_.arguments) {
      if (!is_turned(argument)) continue;
      sample.at(argument.tensor->strides[0]).i = 1;
      sample.at(argument.tensor->strides[1]) = sample.at(argument.tensor->extents[0]);
    }
    Variant variant = subject_.function.translate(checked_, *target_, std::move(sample), assume);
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
  bool is_transposed_ = false;
};

}  // namespace

std::vector<Alternatives> alternatives_of(Job& job, const std::vector<Subject>& subjects) {
  constexpr size_t most_kernels_at_once = 32;
  const bool observed = job.request.time_passes || !job.request.dumps.empty();  // then in order, and one at a time
  const std::launch policy = observed ? std::launch::deferred : std::launch::async;

  std::vector<std::vector<std::future<Alternatives>>> pending(subjects.size());
  for (const Target* target : job.targets()) {
    const std::vector<Kernel> kernels = job.check_all(subjects, target);
    for (size_t i = 0; i < subjects.size(); ++i) {
      const std::vector<Family> families = Family(job, subjects[i], kernels[i], *target).in_each_orientation();
      for (const Family& family : families) {
        for (const Sizes& shape : job.shapes())
          pending[i].push_back(std::async(policy, &Family::for_shape, family, shape));
        pending[i].push_back(std::async(policy, &Family::for_dense, family, policy));
      }
      pending[i].push_back(std::async(policy, &Family::for_any, families[0]));
      // Each has a thread until it is waited for.
      if (i >= most_kernels_at_once) {
        for (const std::future<Alternatives>& earlier : pending[i - most_kernels_at_once]) earlier.wait();
      }
    }
  }
  std::vector<Alternatives> alternatives(subjects.size());
  for (size_t i = 0; i < subjects.size(); ++i) {
    for (std::future<Alternatives>& some : pending[i]) {
      for (Alternative& next : some.get()) add(alternatives[i], std::move(next));
    }
  }
  return alternatives;
}

}  // namespace tilec::cli
