#include "schedule/workload.h"

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>

#include "analysis/access.h"
#include "analysis/effects.h"
#include "passes/restructure.h"
#include "target/matrix.h"

namespace tilec {
namespace {

constexpr int64_t kGuessedLength = 2048, kGuessedTrips = 8;  // where only the device knows, and no tensor tells
constexpr int64_t kShortestDealt = 32;  // such ranges are seldom even, and the long ones take the time

/// In the time of an addition.
double cost_of(const Expr& part) {
  if (part->op <= Op::axis_index || part->op == Op::bitcast || part->op > Op::native) return 0;
  if (part->op == Op::random_bits || part->op == Op::pow) return 20;
  if (part->op == Op::erf || part->op == Op::sin || part->op == Op::cos) return 12;
  if (part->op >= Op::exp || part->op == Op::div) return 5;
  if (part->type == Scalar::index || part->type == Scalar::boolean) return 0;  // mostly folded, or peeled off
  return part->op == Op::cast || part->op == Op::mul || part->op == Op::select ? 0.5 : 1;
}

double cost_of(const Combiner& combiner) {
  double operations = 0;
  const auto add = [&](const Expr& part) { operations += cost_of(part); };
  for (const Let& let : combiner.lets) each_node(let.value, add);
  for (const Expr& result : combiner.results) each_node(result, add);
  return operations;
}

class Reader {
 public:
  Reader(Workload& work, const Survey& survey, const Axes& held, const Target& target, Facts& facts)
      : work_(work), survey_(survey), held_(held.begin(), held.end()), target_(target), facts_(facts) {
    work_.extents.resize(survey.axes.size());
    work_.uses = survey.axes;
    for (const AxisUse& use : survey.axes) stops_[use.axis->stop] = number_of(use.axis);
  }

  void read(const Parallel& parallel) {
    each_stmt(parallel.body, [&](const Stmt& stmt) {
      for (const Access& access : accesses_of(stmt)) {
        if (!access.writes && survey_.dots.empty()) ++loads_[access.tensor];
        for (size_t d = 0; d < access.indices.size(); ++d) {
          if (access.indices[d]->op == Op::axis_index)
            spans_.emplace(access.indices[d]->axis(), access.tensor->shape[d]);
        }
      }
    });
    for (const Parallel::Level& level : parallel.levels) {
      read(level.before, {});
      Workload::Extent extent = enter(level.range, true);
      if (level.range.axis) continue;
      choices_[level.range.index] = maximum(extent.length, integer(1));
      work_.scalar_runs = work_.scalar_runs * choices_[level.range.index];
    }
    AxisSet looped;
    for (const AxisUse& use : survey_.axes) {
      if (use.kind == AxisUse::Kind::whole && !held_.contains(use.axis)) looped.insert(use.axis);
    }
    Block chained = survey_.dots.size() > 1 ? parallel.body : Block();
    chain_dots(chained, looped);
    each_stmt(chained, [&](const Stmt& stmt) {
      const auto* let = stmt.as<Let>();
      if (let != nullptr && let->value->op == Op::dot && let->value->args.size() == 3) continuing_.insert(let->symbol);
    });
    if (survey_.dots.empty()) count_sweeps(parallel.body);
    read(parallel.body, {});
  }

 private:
  size_t number_of(const Axis& axis) const { return survey_.number_of(axis); }

  /// How many values the block's scalar variables give to an expression.
  Expr choices_of(const Expr& expr) const {
    Expr most = integer(1);
    each_node(expr, [&](const Expr& part) {
      if (part->op == Op::ref && choices_.contains(part->symbol())) most = maximum(most, choices_.at(part->symbol()));
    });
    return most;
  }

  /// Every variable is taken to stand in the middle of its range.
  Workload::Extent enter(const Range& range, bool is_parallel) {
    const Expr written = Linear(range.hi - range.lo).expr();
    Workload::Extent extent{Linear(substitute(written, typical_)).expr(), is_parallel};
    Expr lo = substitute(range.lo, typical_);
    for (const auto& [atom, factor] : Linear(written).terms) {
      const auto other = atom->op == Op::ref && factor > 0 ? stops_.find(atom->symbol()) : stops_.end();
      if (other != stops_.end()) extent.grows_with = std::max(extent.grows_with.value_or(0), other->second);
    }
    extent.varies = extent.grows_with.has_value();
    extent.is_moved_by_scalars = !facts_.knows(range.lo);
    if (!facts_.knows(extent.length)) {
      const auto span = spans_.find(range.axis);
      const bool is_spanned = span != spans_.end() && facts_.knows(span->second);
      // Ranges that the device deals out most likely share the tensor between them.
      const Tensors ends = sources_of(lo);
      const bool is_dealt = is_parallel || (!ends.empty() && ends == sources_of(substitute(range.hi, typical_)));
      extent.length = !is_spanned   ? integer(range.axis ? kGuessedLength : kGuessedTrips)
                      : !is_dealt   ? span->second / 2
                      : is_parallel ? span->second / choices_of(written)
                                    : maximum(span->second / choices_of(written), integer(kShortestDealt));
      extent.varies = true;
    }
    const Expr middle = (facts_.knows(lo) ? lo : integer(0)) + extent.length / 2;
    if (!range.axis) {
      typical_[range.index] = extent.length->op == Op::constant ? lo : middle;
      return extent;
    }
    typical_[range.axis->start] = typical_[range.axis->stop] = middle;
    return work_.extents[number_of(range.axis)] = extent;
  }

  Task task_over(const Axes& axes, AxisNumbers loops) const {
    AxisNumbers numbers;
    for (const Axis& axis : axes) {
      const size_t number = numbers.emplace_back(number_of(axis));
      if (survey_.axes[number].kind == AxisUse::Kind::whole && !held_.contains(axis)) loops.push_back(number);
    }
    return {numbers, loops};
  }

  Task task_of(const Stmt& stmt, const Axes& axes, const AxisNumbers& loops) const {
    Task task = task_over(axes, loops);
    if (const auto known = sweeps_.find(&stmt); known != sweeps_.end() && task.loops != loops)
      task.sweeps = known->second;
    return task;
  }

  /// A value is needed in one sweep for each depth of the reductions and stores that it leads to.
  void count_sweeps(const Block& body) {
    constexpr int kDeepest = 63;
    std::unordered_map<Symbol, int> depths;
    std::vector<std::pair<const Stmt*, int>> steps;
    each_stmt(body, [&](const Stmt& stmt) {
      if (!blocks_of(stmt).empty()) return;
      int depth = 0;
      each_symbol_read(stmt, [&](const Symbol& symbol) { depth = std::max(depth, depths[symbol]); });
      steps.emplace_back(&stmt, std::min(depth, kDeepest));
      depth += stmt.as<Fold>() && !stmt.as<Fold>()->is_scan() ? 1 : 0;
      for (const Symbol& symbol : symbols_bound(stmt)) depths[symbol] = depth;
      work_.fold_depth = std::max(work_.fold_depth, depth);
    });
    std::unordered_map<Symbol, uint64_t> needed_in;
    for (const auto& [stmt, depth] : std::views::reverse(steps)) {
      uint64_t sweeps = stmt->as<Let>() ? needed_in[stmt->as<Let>()->symbol] : uint64_t{1} << depth;
      each_symbol_read(*stmt, [&](const Symbol& symbol) { needed_in[symbol] |= sweeps; });
      sweeps_[stmt] = std::max(std::popcount(sweeps), 1);
    }
  }

  void add_arithmetic(const Task& task, double operations) {
    if (operations == 0) return;
    const auto [place, is_new] = arithmetic_.try_emplace({task.axes, task.loops, task.sweeps}, work_.arithmetic.size());
    if (is_new) work_.arithmetic.push_back({task, 0});
    work_.arithmetic[place->second].operations += operations;
  }

  void add_product(const Expr& dot, const AxisNumbers& loops) {
    const DotUse& use = survey_.dots.at(work_.products.size());
    const auto is_loaded = [&](const Expr& operand) {
      return std::ranges::count(survey_.loaded, operand->symbol()) != 0;
    };
    size_t rows = number_of(use.rows);
    size_t columns = number_of(use.columns);
    // An axis that is also summed over makes the columns.
    const bool are_alike = survey_.axes[rows].is_depth == survey_.axes[columns].is_depth;
    // Otherwise an operand that is decoded makes the rows.
    const bool decodes = are_alike && survey_.converts_operands && target_.async_copies &&
                         !(is_loaded(dot->args[0]) && is_loaded(dot->args[1]));
    const bool is_swapped = decodes ? is_loaded(dot->args[0]) : !are_alike && survey_.axes[rows].is_depth;
    if (is_swapped) std::swap(rows, columns);
    work_.products.push_back(
        {task_over(axes_of(dot->args), loops), rows, columns, number_of(use.depth),
         instruction_for(target_, dot->args[0]->type, dot->args[1]->type), dot->args[0]->type, are_alike && !decodes,
         (decodes || survey_.dots.size() > 1) && !is_loaded(dot->args[is_swapped ? 1 : 0]), decodes});
    ProductTask& task = work_.products.back();
    task.has_lasting_rows =
        !task.has_computed_rows && depths_.at(dot->args[is_swapped ? 1 : 0]->symbol()) < task.loops.size() &&
        std::ranges::none_of(task.loops, [&](size_t loop) { return loop == rows || loop == task.depth; });
  }

  /// The tensors that a value was loaded from, or computed from.
  Tensors sources_of(const Expr& expr) const {
    Tensors sources;
    each_node(expr, [&](const Expr& part) {
      if (part->op == Op::load) sources.insert(part->tensor());
      const auto known = part->op == Op::ref ? sources_.find(part->symbol()) : sources_.end();
      if (known != sources_.end()) sources.insert(known->second.begin(), known->second.end());
    });
    return sources;
  }

  void add_move(Access access, const Stmt& stmt, const AxisNumbers& loops) {
    const TensorInfo& tensor = *access.tensor;
    MemoryTask move{task_of(stmt, axes_of(access.indices), loops), bits_of(tensor.type) / 8.0, access.writes};
    move.is_encoded = !tensor.encoding.empty();
    if (!access.writes) move.alike = std::max(loads_[access.tensor], 1);
    move.is_operand = stmt.as<Let>() && !move.loops.empty() && !survey_.dots.empty() && move.axes.size() > 1;
    const bool is_multiplied = stmt.as<Let>() && std::ranges::count(survey_.operands, stmt.as<Let>()->symbol) != 0;
    move.is_operand |= is_multiplied;
    // A block's elements share its scale.
    for (const Expr& index : access.indices) {
      if (index->op == Op::div && !index->axes.empty() && !is_multiplied && !survey_.dots.empty())
        move.element_bytes /= static_cast<double>(std::max<int64_t>(integer_value(index->args[1]).value_or(1), 1));
    }
    for (const size_t axis : move.axes) move.varies_with_scalars |= work_.extents[axis].is_moved_by_scalars;
    for (const Expr& index : access.indices) {
      move.varies_with_scalars |= index->axes.empty() && !facts_.knows(index);
      move.is_gathered |= !sources_of(index).empty();
      if (move.alike == 1 && index->args.empty() &&
          (index->op != Op::ref || (index->axes.empty() && !lets_.contains(index->symbol()))))
        continue;
      move.most_elements = integer(1);
      for (const Expr& extent : tensor.shape) move.most_elements = move.most_elements * extent;
    }
    if (move.most_elements && !facts_.knows(move.most_elements)) move.most_elements = nullptr;
    access.indices = stored_indices(tensor, access.indices);
    if (const Axis axis = contiguous_axis(access, facts_)) move.contiguous = number_of(axis);
    for (size_t d = 0; d < access.indices.size() && move.is_operand && target_.tma; ++d) {
      const Axes& own = access.indices[d]->axes;
      if (own.empty() || !move.contiguous || contains(own, survey_.axes[*move.contiguous].axis)) continue;
      int aligned = kLineBytes;
      while (aligned >= kSectorBytes && tensor.role != Role::scratch &&
             !facts_.likely(equals(ref(tensor.strides[d]) % (aligned / bytes_of(tensor.type)), integer(0))))
        aligned /= 2;
      move.straddling = std::max(move.straddling, 1 - 1.0 * aligned / kLineBytes);
    }
    move.tensor = access.tensor;
    work_.moves.push_back(std::move(move));
  }

  void read(const Block& block, const AxisNumbers& loops) {
    for (const Stmt& stmt : block) {
      AxisNumbers inner = loops;
      const auto* let = stmt.as<Let>();
      for (const Symbol& symbol : symbols_bound(stmt)) depths_[symbol] = loops.size();
      if (let != nullptr && (let->value->op == Op::load || !is_float(let->value->type)))
        sources_[let->symbol] = let->value->op == Op::load ? Tensors{let->value->tensor()} : sources_of(let->value);
      if (const auto* loop = stmt.as<For>()) {
        const Workload::Extent extent = enter(loop->range, false);
        inner.push_back(loop->range.axis ? number_of(loop->range.axis) : work_.extents.size());
        if (!loop->range.axis) work_.extents.push_back(extent);
      } else if (const auto* whole = stmt.as<WholeAxis>()) {
        enter({nullptr, whole->axis, whole->lo, whole->hi}, false);
      } else if (let != nullptr && let->value->op == Op::dot) {
        add_product(let->value, loops);
        work_.products.back().continues = continuing_.contains(let->symbol);
      } else if (let != nullptr && let->symbol->axes.empty()) {
        lets_.insert(let->symbol);
        if (const Expr choices = choices_of(let->value); choices->size < 64) choices_[let->symbol] = choices;
        if (let->value->op != Op::load && let->value->size < 64)
          typical_[let->symbol] = substitute(let->value, typical_);
      }
      if (blocks_of(stmt).empty() && !stmt.as<Check>() && !stmt.as<WholeAxis>()) {
        double operations = stmt.as<Fold>() ? static_cast<double>(stmt.as<Fold>()->values.size()) : 0;
        for (const Expr& expr : exprs_of(stmt))
          each_node(expr, [&](const Expr& part) { operations += part->axes.empty() ? 0 : cost_of(part); });
        const Task task = task_of(stmt, domain_of(stmt), loops);
        add_arithmetic(task, operations);
        if (const auto* fold = stmt.as<Fold>()) {
          work_.folds.push_back({task, task_over(fold->axes, {}).axes, static_cast<int>(fold->values.size()),
                                 cost_of(fold->combiner), fold->is_scan()});
        }
        if (let != nullptr && let->symbol->is_mutable) work_.variables.push_back(task);
        for (const Access& access : accesses_of(stmt)) {
          if (!access.is_on_chip()) add_move(access, stmt, loops);
        }
      }
      for (const Block* nested : blocks_of(stmt)) read(*nested, inner);
    }
  }

  Workload& work_;
  const Survey& survey_;
  AxisSet held_;
  const Target& target_;
  Facts& facts_;
  Substitution typical_, choices_;
  Symbols lets_, continuing_;
  std::unordered_map<Symbol, Tensors> sources_;
  std::unordered_map<const Stmt*, int> sweeps_;
  std::unordered_map<Tensor, int> loads_;
  std::map<std::tuple<AxisNumbers, AxisNumbers, int>, size_t> arithmetic_;  // where each kind of task is
  std::unordered_map<Symbol, size_t> stops_;                                // the numbers of the axes that they end
  std::unordered_map<Symbol, size_t> depths_;                               // in loops
  std::unordered_map<Axis, Expr> spans_;  // the extent of some dimension that an axis indexes
};

}  // namespace

bool has(const AxisNumbers& axes, size_t axis) { return std::ranges::find(axes, axis) != axes.end(); }

Workload::Workload(const Parallel& parallel, const Survey& survey, const Axes& held, const Target& target,
                   Facts& facts) {
  Reader(*this, survey, held, target, facts).read(parallel);
}

Lengths Workload::lengths(const std::function<int64_t(const Expr&, int64_t)>& measure) const {
  constexpr int64_t kShortestTile = 16;
  Lengths lengths{.scalar_runs = static_cast<double>(measure(scalar_runs, 1))};
  for (size_t number = 0; number < extents.size(); ++number) {
    const auto is_side = [&](const ProductTask& task) { return task.rows == number || task.columns == number; };
    const int64_t floor = std::ranges::any_of(products, is_side) && !extents[number].grows_with ? kShortestTile : 1;
    lengths.axes.push_back(static_cast<double>(measure(extents[number].length, floor)));
  }
  for (const MemoryTask& move : moves) {
    const auto most = move.most_elements ? static_cast<double>(measure(move.most_elements, 1)) : 0;
    lengths.most_elements.push_back(most / move.alike);
  }
  return lengths;
}

}  // namespace tilec
