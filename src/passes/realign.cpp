// Copies a dot's operand to aligned scratch first, where its rows are not on 16 bytes and every element is loaded many
// times. The copy is then read by the fast means that the original could not be.
//
//     let a = x[m, k];      ->      parallel i, j { aligned[i, j] = x[i, j] ?? 0; }      ...      let a = aligned[m,
//     k];
#include <algorithm>

#include "analysis/access.h"
#include "analysis/effects.h"
#include "passes/restructure.h"

namespace tilec {
namespace {

constexpr int64_t kLeastReuse = 512;  // of the other operand's own axis
constexpr int kLineBytes = 128;

/// Whether the block reads all of a tensor, so that none of the copy is wasted.
bool is_read_whole(const Expr& load, const std::unordered_map<Axis, Range>& ranges) {
  const std::vector<Expr> indices = load->indices();
  for (size_t d = 0; d < indices.size(); ++d) {
    if (indices[d]->op == Op::ref) continue;
    const auto range = indices[d]->op == Op::axis_index ? ranges.find(indices[d]->axis()) : ranges.end();
    if (range == ranges.end() || !same(range->second.hi - range->second.lo, load->tensor()->shape[d])) return false;
  }
  return true;
}

template <class T>
std::vector<T> with_last(std::vector<T> items, size_t position) {
  std::rotate(items.begin() + static_cast<std::ptrdiff_t>(position),
              items.begin() + static_cast<std::ptrdiff_t>(position) + 1, items.end());
  return items;
}

Tensor copy_aligned(const Tensor& tensor, size_t unit, const Span& where, Facts& facts, int& last_number, Block& host) {
  std::vector<Expr> shape = tensor->shape;
  const int line = kLineBytes / bytes_of(tensor->type);
  shape[unit] = cdiv(shape[unit], integer(line)) * line;
  Tensor aligned = make_tensor({.name = tensor->name,
                                .type = tensor->type,
                                .role = Role::scratch,
                                .shape = with_last(shape, unit),
                                .where = tensor->where});
  facts.learn(host.emplace_back(Temp{aligned}, where));
  Parallel copy{--last_number, {}, {}};
  std::vector<Expr> indices;
  for (size_t d = 0; d < shape.size(); ++d) {
    const Axis axis = make_axis(text("i{}", d), where);
    copy.levels.push_back({{}, {nullptr, axis, integer(0), shape[d]}});
    indices.push_back(axis_index(axis));
  }
  copy.levels = with_last(std::move(copy.levels), unit);
  const Symbol value = make_symbol(tensor->name, tensor->type, axes_of(indices));
  copy.body.emplace_back(Let{value, load(tensor, indices)}, where);
  copy.body.emplace_back(Store{aligned, with_last(indices, unit), ref(value), boolean(true)}, where);
  host.emplace_back(std::move(copy), where);
  return aligned;
}

}  // namespace

Block realign_operands(Stmt& stmt, Facts& facts, int& last_number) {
  Parallel& parallel = *stmt.as<Parallel>();
  const std::unordered_map<Axis, Range> ranges = host_ranges(parallel, facts);
  std::unordered_map<Symbol, Axes> reused_along;
  each_stmt(parallel.body, [&](const Stmt& inner) {
    const auto* let = inner.as<Let>();
    for (size_t side = 0; let != nullptr && let->value->op == Op::dot && side < 2; ++side) {
      const Expr& operand = let->value->args[side];
      reused_along[operand->symbol()] = without(let->value->axes, operand->axes);
    }
  });
  Block host;
  for (Stmt& inner : parallel.body) {
    auto* let = inner.as<Let>();
    if (let == nullptr || let->value->op != Op::load || !reused_along.contains(let->symbol)) continue;
    const Tensor tensor = let->value->tensor();
    if (tensor->role != Role::input || !tensor->encoding.empty() || bits_of(tensor->type) < 8) continue;
    const std::optional<size_t> unit = unit_dimension(tensor, facts);
    if (!unit || !is_read_whole(let->value, ranges) || !same(let->value->fill(), zero(tensor->type))) continue;
    const Axes& others = reused_along.at(let->symbol);
    const auto is_long = [&](const Axis& axis) {
      return ranges.contains(axis) &&
             facts.likely(at_most(integer(kLeastReuse), ranges.at(axis).hi - ranges.at(axis).lo));
    };
    if (facts.likely(rows_are_aligned(Access::of(let->value), *unit, 16)) ||
        std::none_of(others.begin(), others.end(), is_long))
      continue;
    const Tensor aligned = copy_aligned(tensor, *unit, inner.where, facts, last_number, host);
    let->value = load(aligned, with_last(let->value->indices(), *unit));
  }
  return host;
}

}  // namespace tilec
