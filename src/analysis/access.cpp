#include "analysis/access.h"

#include <algorithm>

#include "analysis/effects.h"

namespace tilec {
namespace {

constexpr int kLongestStep = 1 << 16;

/// Writes an axis as `(width * group + within) * step + between`, to see what depends on `within`.
class SplitAxis {
 public:
  SplitAxis(const Axis& axis, int width, int step, Bounds& bounds) : axis_(axis), bounds_(bounds) {
    const Expr group = part("group", axis->size / (width * step));
    within_ = part("within", width);
    position_.terms = {{group, width * step}, {within_, step}};
    if (step > 1) position_.terms.push_back({part("between", step), 1});
  }

  Expr of(const Expr& expr) const {
    if (!contains(expr->axes, axis_)) return expr;
    return bounds_.simplified(
        rewrite(expr, [&](const Expr& part) { return is_axis(part) ? position_.expr() : nullptr; }));
  }

  /// How fast a sum grows with `within`, and the rest of it. Nothing unless that is all that `within` does.
  std::optional<std::pair<int64_t, Linear>> slope_of(const Linear& sum) const {
    Linear split(sum.constant);
    for (const auto& [atom, factor] : sum.terms)
      split = split.plus(is_axis(atom) ? position_ : Linear(of(atom)), factor);
    const Linear rest = split.without(within_);
    if (std::ranges::any_of(rest.terms, [&](const Linear::Term& term) { return varies(term.atom); })) return {};
    return std::pair{split.factor_of(within_), rest};
  }

  bool varies(const Expr& split) const { return mentions(split, within_->symbol()) || contains(split->axes, axis_); }

 private:
  bool is_axis(const Expr& expr) const { return expr->op == Op::axis_index && expr->axis() == axis_; }

  Expr part(const char* name, int size) {
    Expr atom = ref(make_symbol(name, Scalar::index));
    bounds_.confine(atom, integer(0), integer(size));
    return atom;
  }

  const Axis& axis_;
  Bounds& bounds_;
  Expr within_;
  Linear position_;
};

std::optional<Vector> vector_of(const Access& access, const Axis& axis, size_t unit, int width, int step,
                                Bounds& bounds) {
  const SplitAxis split(axis, width, step, bounds);
  for (size_t d = 0; d < access.indices.size(); ++d) {
    if (d != unit && split.varies(split.of(access.indices[d]))) return std::nullopt;
  }
  const auto along_row = split.slope_of(Linear(access.indices[unit]));
  if (!along_row || along_row->first != 1) return std::nullopt;
  const Linear& start = along_row->second;
  const bool is_aligned =
      bounds.multiple_of(start, width) &&
      (access.is_on_chip()
           ? *integer_value(access.tensor->shape.back()) % width == 0
           : bounds.facts().holds(rows_are_aligned(access, unit, width * bits_of(access.tensor->type) / 8)));
  if (!is_aligned) {
    // A sweep that starts early makes up for where its row lies.
    std::vector<Expr> first = access.indices;
    first[unit] = start.expr();
    const bool has_skew = bounds.starts_early(start);
    if (!has_skew || bits_of(access.tensor->type) < 8) return std::nullopt;
    if (access.is_on_chip() && *integer_value(access.tensor->shape.back()) % width != 0) return std::nullopt;
    const Expr place = access.is_on_chip() ? first[unit] : place_in_memory(access.tensor, first, bounds.facts());
    if (!bounds.cancels_modulo(Linear(bounds.simplified(place)), width)) return std::nullopt;
  }

  Vector vector{width};
  for (const Expr& part : conjuncts(access.mask)) {
    if (!contains(part->axes, axis)) continue;
    const std::optional<Linear> slack = bounds.exact_slack(part);
    const auto sloped = slack ? split.slope_of(*slack) : std::nullopt;
    if (!sloped && split.varies(split.of(part))) return std::nullopt;
    if (!sloped || sloped->first == 0) continue;
    const auto& [slope, rest] = *sloped;
    vector.has_uniform_mask &= std::abs(slope) == 1 && bounds.multiple_of(rest.plus(Linear(slope < 0 ? 1 : 0)), width);
  }
  return vector;
}

/// Such a buffer is stored in order, with no panels.
bool is_lone_kept_row(const Access& access) {
  const std::vector<Expr>& shape = access.tensor->shape;
  return !access.writes && access.tensor->contents == Contents::kept_row &&
         std::all_of(shape.begin(), shape.end() - 1, [](const Expr& size) { return integer_value(size) == 1; });
}

}  // namespace

Expr rows_are_aligned(const Access& access, size_t unit, int bytes) {
  const Tensor& tensor = access.tensor;
  Expr aligned = equals(ref(tensor->address) % bytes, integer(0));
  for (size_t d = 0; d < tensor->strides.size(); ++d) {
    if (d == unit || integer_value(access.indices[d]) == 0) continue;
    aligned = both(aligned, equals(ref(tensor->strides[d]) % (bytes / bytes_of(tensor->type)), integer(0)));
  }
  return aligned;
}

std::vector<Access> accesses_of(const Stmt& stmt) {
  std::vector<Access> accesses;
  each_expr(stmt, [&](const Expr& expr) {
    each_node(expr, [&](const Expr& part) {
      if (part->op == Op::load) accesses.push_back(Access::of(part));
    });
  });
  if (const auto* store = stmt.as<Store>()) accesses.push_back({store->tensor, store->indices, store->mask, true});
  if (const auto* atomic = stmt.as<Atomic>()) accesses.push_back({atomic->tensor, atomic->indices, atomic->mask, true});
  return accesses;
}

std::optional<size_t> unit_dimension(const Tensor& tensor, Facts& facts) {
  if (tensor->role == Role::on_chip)
    return tensor->shape.empty() ? std::nullopt : std::optional(tensor->shape.size() - 1);
  return facts.unit_dimension(tensor);
}

Expr stride_of(const Tensor& tensor, size_t dimension, Facts& facts) {
  const Expr stride = ref(tensor->strides[dimension]);
  return unit_dimension(tensor, facts) == dimension && facts.holds(equals(stride, integer(1))) ? integer(1) : stride;
}

Axis contiguous_axis(const Access& access, Facts& facts) { return contiguous_digit(access, facts).axis; }

std::vector<Digit> memory_order(const Access& access, std::vector<Digit> digits, Facts& facts) {
  const std::optional<size_t> unit = unit_dimension(access.tensor, facts);
  // How far a digit leads from the origin: in which dimension, fastest first, and by how much.
  const auto distance = [&](const Digit& digit) {
    std::pair<size_t, int64_t> farthest{0, 0};
    for (size_t d = 0; d < access.indices.size(); ++d) {
      if (!contains(access.indices[d]->axes, digit.axis)) continue;
      const auto at = [&](int64_t position) {
        return integer_value(rewrite(access.indices[d], [&](const Expr& part) -> Expr {
          if (part->op == Op::axis_index) return integer(part->axis() == digit.axis ? position : 0);
          return part->op == Op::ref && part->axes.empty() ? zero(part->type) : nullptr;
        }));
      };
      const std::optional<int64_t> from = at(0);
      const std::optional<int64_t> to = at(digit.stride);
      const int64_t step =
          from && to ? static_cast<int64_t>((static_cast<uint64_t>(*to) - *from) % Facts::kSmall) : digit.stride;
      if (step != 0) farthest = std::max(farthest, {d == unit ? 1 : 1 + access.indices.size() - d, step});
    }
    return farthest.first == 0 ? std::pair<size_t, int64_t>{SIZE_MAX, 0} : farthest;
  };
  std::vector<std::pair<std::pair<size_t, int64_t>, size_t>> keys;
  keys.reserve(digits.size());
  for (const Digit& digit : digits) keys.emplace_back(distance(digit), keys.size());
  std::sort(keys.begin(), keys.end());
  const std::vector<Digit> unsorted = digits;
  for (size_t i = 0; i < keys.size(); ++i) digits[i] = unsorted[keys[i].second];
  return digits;
}

Digit contiguous_digit(const Access& access, Facts& facts) {
  const std::optional<size_t> unit = unit_dimension(access.tensor, facts);
  if (!unit) return {};
  const std::function<Digit(const Expr&)> fastest = [&](const Expr& index) -> Digit {
    for (const Linear::Term& term : Linear(index).terms) {
      if (term.factor != 1) continue;
      if (term.atom->op == Op::axis_index) return {term.atom->axis(), 1};
      // An encoding's digit: neighbours are close, if not always side by side.
      const bool is_digit = term.atom->op == Op::mod || term.atom->op == Op::div || term.atom->op == Op::bit_xor;
      Digit digit = is_digit ? fastest(term.atom->args[0]) : Digit();
      const int64_t divisor = term.atom->op == Op::div ? integer_value(term.atom->args[1]).value_or(1) : 1;
      if (divisor > 1 && divisor <= kLongestStep && digit.stride == 1) digit.stride = static_cast<int>(divisor);
      if (digit.axis) return digit;
    }
    return {};
  };
  return fastest(access.indices[*unit]);
}

Vector widest_vector(const Access& access, const Axis& axis, int limit, Bounds& bounds) {
  const Tensor& tensor = access.tensor;
  const std::optional<size_t> unit = unit_dimension(tensor, bounds.facts());
  if (!axis || !unit || !contains(access.indices[*unit]->axes, axis)) return {};
  // Registers and global memory pack 4-bit elements, along the last dimension; on chip each has a byte.
  if (bits_of(tensor->type) == 4 && (access.is_on_chip() || *unit + 1 != access.indices.size())) return {};
  if (!access.is_on_chip() && !integer_value(stride_of(tensor, *unit, bounds.facts()))) return {};
  const int step = std::max(contiguous_digit(access, bounds.facts()).stride, 1);
  for (int width = std::min(limit, kVectorBytes / bytes_of(tensor->type)); width > 1; width /= 2) {
    if (axis->size % (width * step) != 0) continue;
    if (const std::optional<Vector> vector = vector_of(access, axis, *unit, width, step, bounds)) return *vector;
  }
  return {};
}

bool is_one_stretch(const Access& access, const Axis& axis, Bounds& bounds) {
  const auto step_in = [&](const Linear& sum) {
    return contains(sum.without(axis_index(axis)).expr()->axes, axis) ? 0 : sum.factor_of(axis_index(axis));
  };
  const std::optional<size_t> unit = unit_dimension(access.tensor, bounds.facts());
  if (!unit || bits_of(access.tensor->type) < 8 || step_in(Linear(access.indices[*unit])) != 1) return false;
  if (access.is_on_chip() && !is_lone_kept_row(access)) return false;
  for (size_t d = 0; d < access.tensor->strides.size(); ++d) {
    const Expr stride = stride_of(access.tensor, d, bounds.facts());
    const bool is_fit = d == unit ? integer_value(stride).has_value()
                                  : !contains(access.indices[d]->axes, axis) && bounds.interval(stride).lo >= 0;
    if (!is_fit) return false;
  }
  return std::ranges::all_of(conjuncts(access.mask), [&](const Expr& part) {
    if (!contains(part->axes, axis)) return true;
    const std::optional<Linear> slack = bounds.exact_slack(part);
    return slack && std::abs(step_in(*slack)) == 1;
  });
}

Vector fastest_vector(const Access& access, const Axis& axis, int limit, int lanes, Bounds& bounds) {
  const Vector aligned = widest_vector(access, axis, limit, bounds);
  const int width = kVectorBytes / bytes_of(access.tensor->type);
  const bool shifts = axis && 2 * aligned.width < width && limit >= width && axis->size % width == 0 &&
                      (access.writes ? lanes >= width : !contains(access.fill_axes, axis)) &&
                      is_one_stretch(access, axis, bounds);
  return shifts ? Vector{width, false, true} : aligned;
}

Expr throughout(const Expr& mask, Bounds& bounds) {
  Expr condition = boolean(true);
  for (const Expr& part : conjuncts(mask)) {
    const std::optional<Linear> slack = bounds.exact_slack(part);
    const std::optional<Linear> least = slack ? least_over_axes(*slack) : std::nullopt;
    if (!least && !part->axes.empty()) return nullptr;
    condition = both(condition, least ? not_negative(*least) : part);
  }
  return condition;
}

bool is_same_within(const Access& access, const Axis& axis, int run, Bounds& bounds) {
  const SplitAxis split(axis, run, 1, bounds);
  const auto is_same = [&](const Expr& expr) { return !split.varies(split.of(expr)); };
  return std::all_of(access.indices.rbegin(), access.indices.rend(), is_same) && is_same(access.mask);
}

int repeating_run(const Access& access, const Axis& axis, Bounds& bounds) {
  int run = 1;
  while (axis->size % (2 * run) == 0 && is_same_within(access, axis, 2 * run, bounds)) run *= 2;
  return run;
}

bool differs_each_trip(const Access& access, const Loop& loop) {
  const Effects body(loop.body);
  return std::any_of(access.indices.begin(), access.indices.end(), [&](const Expr& index) {
    Linear rest = Linear(index).plus(Linear(ref(loop.index)), -1);
    const Axis axis = index->axes.empty() ? nullptr : index->axes[0];
    if (axis) rest = rest.plus(Linear(axis_index(axis)), -1);
    const Expr others = rest.expr();
    return integer_value(loop.step) >= (axis ? axis->size : 1) && others->axes.empty() &&
           !mentions(others, loop.index) && !body.changes(others);
  });
}

Expr place_in_memory(const Tensor& own, const std::vector<Expr>& indices, Facts& facts) {
  const Tensor tensor = facts.first_aligned_like(own);
  Expr place = ref(tensor->address) % kVectorBytes / bytes_of(tensor->type);
  for (size_t d = 0; d < indices.size(); ++d) place = place + indices[d] * stride_of(tensor, d, facts);
  return place;
}

std::optional<Box> box_of(const Access& access, Bounds& bounds) {
  constexpr size_t kMostDimensions = 5;
  const Tensor& tensor = access.tensor;
  Facts& facts = bounds.facts();
  const std::optional<size_t> unit = unit_dimension(tensor, facts);
  if (!unit || access.is_on_chip() || access.indices.size() > kMostDimensions || bits_of(tensor->type) == 4) return {};

  Box box{{*unit}, {}, {}, boolean(true)};
  for (size_t d = access.indices.size(); d-- > 0;) {
    if (d != *unit) box.dimensions.push_back(d);
  }
  const std::vector<Expr> shape = stored_shape(*tensor);
  Expr inside = boolean(true);
  Expr mappable = boolean(true);
  for (const size_t d : box.dimensions) {
    const Expr& index = access.indices[d];
    const Axis axis = index->axes.empty() ? nullptr : index->axes[0];
    Linear corner(index);
    if (axis) {
      if (corner.factor_of(axis_index(axis)) != 1 || contains(box.along, axis)) return {};
      corner = corner.without(axis_index(axis));
    }
    box.corner.push_back(corner.expr());
    box.along.push_back(axis);
    if (!box.corner.back()->axes.empty()) return {};
    inside = both(inside, both(at_most(integer(0), index), less(index, shape[d])));
    const auto is_small = [](const Expr& x) { return both(less(integer(0), x), at_most(x, integer(Facts::kSmall))); };
    mappable = both(mappable, is_small(shape[d]));
    const Expr stride = ref(tensor->strides[d]);
    mappable = both(mappable, d == *unit ? equals(stride, integer(1))
                                         : both(less(integer(0), stride), less(stride, integer(int64_t{1} << 36))));
  }
  const int per_vector = kVectorBytes / bytes_of(tensor->type);
  if (!box.along[0] || !bounds.multiple_of(Linear(box.corner[0]), per_vector)) return {};
  const Access anywhere{tensor, std::vector(access.indices.size(), integer(1))};
  if (!facts.holds(mappable) || !facts.holds(rows_are_aligned(anywhere, *unit, kVectorBytes))) return {};
  // A store clips its rows only to whole vectors.
  if (access.writes && !facts.holds(equals(shape[*unit] % per_vector, integer(0)))) return {};
  for (const Expr& part : conjuncts(access.mask)) {
    if (!bounds.proves(part, inside)) box.residue = both(box.residue, part);
  }
  return box;
}

}  // namespace tilec
