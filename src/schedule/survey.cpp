#include "schedule/survey.h"

#include <algorithm>

#include "analysis/effects.h"
#include "passes/restructure.h"
#include "target/matrix.h"

namespace tilec {
namespace {

constexpr int64_t kEncodedStretchBytes = 256;

template <class T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::find(list.begin(), list.end(), item) == list.end()) list.push_back(item);
}

}  // namespace

void Survey::add_shape(const Axes& shape) {
  if (known_shapes_.insert(shape).second) shapes.push_back(shape);
}

void Survey::add_range(const Range& range, AxisUse::Kind kind, Bounds& bounds) {
  const Expr length = bounds.simplified(range.hi - range.lo);
  if (kind != AxisUse::Kind::parallel) add_once(loops, range.name());
  if (range.axis) {
    numbers_.emplace(range.axis, axes.size());
    axes.push_back({range.axis, kind, length, range.tile});
    axes.back().is_plain = kind == AxisUse::Kind::parallel && bounds.facts().knows(length);
    add_shape({range.axis});
  } else if (kind == AxisUse::Kind::parallel) {
    scalar_runs.push_back(length);
  }
}

void Survey::add_dot(const Expr& dot, const Target& target) {
  const Expr& a = dot->args[0];
  const Expr& b = dot->args[1];
  // Of several axes in one role, the instruction gets one that cannot be cut down, else a contiguous one, else the
  // last.
  const auto principal = [&](const Axes& candidates) {
    const auto merit = [&](const Axis& axis) {
      const AxisUse& use = use_of(axis);
      return (use.given_tile > 1 || use.obstacle ? 2 : 0) + (use.contiguous_bytes != 0 ? 1 : 0);
    };
    return *std::max_element(candidates.rbegin(), candidates.rend(),
                             [&](const Axis& x, const Axis& y) { return merit(x) < merit(y); });
  };
  const Axis rows = principal(without(a->axes, b->axes));
  const Axis columns = principal(without(b->axes, a->axes));
  const Axis depth = principal(dot->contracted());
  use_of(rows).is_free = use_of(columns).is_free = use_of(depth).is_depth = true;
  for (const Axis& axis : without(unite(a->axes, b->axes), {rows, columns, depth})) use_of(axis).is_beside = true;
  const MatrixInstruction* instruction = instruction_for(target, a->type, b->type);
  if (AxisUse& use = use_of(depth); instruction != nullptr && instruction->depth > use.instruction_depth) {
    use.instruction_depth = instruction->depth;
    use.operand_bytes = bytes_of(instruction->inputs[0]);
  }
  dots.push_back({dot->axes, rows, columns, depth, instruction != nullptr});
  const int stored_bytes = use_of(depth).contiguous_bytes;
  converts_operands |= instruction != nullptr && stored_bytes != 0 && stored_bytes < bytes_of(instruction->inputs[0]);
  add_once(operands, a->symbol());
  add_once(operands, b->symbol());
}

void Survey::note_indices(const Access& load, Bounds& bounds) {
  for (size_t d = 0; d < load.indices.size(); ++d) {
    const Expr& index = load.indices[d];
    for (const Axis& axis : index->axes) {
      AxisUse& use = use_of(axis);
      use.is_plain = use.is_plain && index->op == Op::axis_index && load.tensor->encoding.empty() &&
                     bounds.proves(at_most(integer(0), index)) && bounds.proves(less(index, load.tensor->shape[d]));
    }
  }
}

Survey::Survey(const Parallel& parallel, const Target& target, Bounds& bounds) {
  for (const Parallel::Level& level : parallel.levels) add_range(level.range, AxisUse::Kind::parallel, bounds);
  std::vector<Expr> found_dots;
  // Sinks are counted as sweeps would have them, and only the largest accesses say what is contiguous.
  Block body = parallel.body;
  AxisSet all;
  bool has_dots = false;
  Symbols written_folds;
  std::set<Axes> reached;
  std::set<Axes> accessed;  // scratch too
  each_stmt(body, [&](const Stmt& stmt) {
    for (const Axis& axis : domain_of(stmt)) all.insert(axis);
    if (stmt.as<Fold>()) written_folds.insert(stmt.as<Fold>()->combiner.left[0]);
    has_dots |= stmt.as<Let>() && stmt.as<Let>()->value->op == Op::dot;
    for (const Access& access : accesses_of(stmt)) {
      accessed.insert(axes_of(access.indices));
      if (access.tensor->role != Role::scratch) reached.insert(axes_of(access.indices));
    }
  });
  size_t most_reached = 0;
  for (const Axes& own : reached) most_reached = std::max(most_reached, own.size());
  fuse_running_maxima(body, all);
  each_stmt(body, [&](const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) add_range(loop->range, AxisUse::Kind::serial, bounds);
    if (const auto* whole = stmt.as<WholeAxis>())
      add_range({nullptr, whole->axis, whole->lo, whole->hi}, AxisUse::Kind::whole, bounds);
    const Axes domain = domain_of(stmt);
    add_shape(domain);
    Axes consumed = stmt.as<Store>() || stmt.as<Atomic>() ? domain : Axes();
    if (const auto* fold = stmt.as<Fold>()) {
      if (fold->is_scan()) use_of(fold->axes[0]).is_scanned = true;
      if (!fold->is_scan()) consumed = fold->axes;
      for (const Axis& axis : fold->axes)
        use_of(axis).has_running_maximum |= !written_folds.contains(fold->combiner.left[0]);
    }
    if (const auto* let = stmt.as<Let>(); let != nullptr && let->value->op == Op::dot) found_dots.push_back(let->value);
    if (const auto* let = stmt.as<Let>(); let != nullptr && let->value->op == Op::argsort)
      use_of(let->value->axis()).is_sorted = true;
    for (const Axis& axis : consumed) ++use_of(axis).sinks;
    for (const Axis& axis : combined_axes(stmt)) use_of(axis).is_plain = false;
    for (const Expr& expr : exprs_of(stmt)) {
      each_node(expr, [&](const Expr& part) {
        if ((part->op != Op::div && part->op != Op::mod) || !integer_value(part->args[1])) return;
        for (const Axis& axis : part->axes) use_of(axis).is_divided = true;
      });
    }
    for (Access access : accesses_of(stmt)) {
      if (has_dots && !access.writes) note_indices(access, bounds);
      if (access.is_on_chip()) continue;
      add_once(tensors, access.tensor->name);
      if (access.writes) add_once(written, access.tensor->name);
      if (const auto* let = stmt.as<Let>()) loaded.push_back(let->symbol);
      loads += !access.writes && access.tensor->role != Role::scratch ? 1 : 0;
      int64_t stretch = bytes_of(access.tensor->type);
      for (auto digits = access.tensor->encoding.rbegin(); digits != access.tensor->encoding.rend(); ++digits) {
        const IndexDigit& digit = digits->front();
        if (digit.modulus == 0 || stretch >= kEncodedStretchBytes) break;
        const int64_t steps = std::min(digit.modulus, kEncodedStretchBytes / stretch + 1);
        stretch *= steps;
        for (const Axis& axis : access.indices[digit.index]->axes) {
          use_of(axis).least_tile = std::max(use_of(axis).least_tile, digit.divisor * steps);
        }
      }
      access.indices = stored_indices(*access.tensor, access.indices);
      const Axis axis = contiguous_axis(access, bounds.facts());
      const Axes own = axes_of(access.indices);
      const auto is_larger = [&](const Axes& other) {
        if (access.tensor->role == Role::scratch) return other.size() >= own.size() && other != own;
        return other.size() > own.size() && without(own, other).empty();
      };
      const bool is_largest = access.tensor->role != Role::scratch && own.size() == most_reached;
      if (!axis || (!is_largest && std::ranges::any_of(reached, is_larger))) continue;
      const int bytes = bytes_of(access.tensor->type);
      int& narrowest = use_of(axis).contiguous_bytes;
      narrowest = narrowest == 0 ? bytes : std::min(narrowest, bytes);
      narrowest_bytes = std::min(narrowest_bytes, bytes);
      use_of(axis).is_stored_along |= access.writes;
      use_of(axis).is_misaligned |= !has_dots && access.tensor->role != Role::scratch &&
                                    !bounds.facts().likely(rows_are_aligned(
                                        access, *unit_dimension(access.tensor, bounds.facts()), std::max(bytes, 8)));
    }
  });
  for (const Axes& shape : shapes) {
    if (accessed.contains(shape)) continue;
    const auto is_single = [&](const Axis& axis) { return integer_value(use_of(axis).length) == 1; };
    const auto covers = [&](const Axes& own) { return std::ranges::all_of(without(shape, own), is_single); };
    if (shape.size() > std::max<size_t>(outer_product.size(), 1) && std::ranges::none_of(accessed, covers))
      outer_product = shape;
  }
  for (auto& [axis, obstacle] : obstacles_to_looping(parallel)) use_of(axis).obstacle = std::move(obstacle);
  for (const Expr& dot : found_dots) add_dot(dot, target);
}

}  // namespace tilec
