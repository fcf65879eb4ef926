// Copies a dot's operand to aligned scratch first, where every element is loaded many times and either its rows are not
// on 16 bytes or both operands are narrowed. The copy is then read by the fast means that the original could not be.
//
//     let a = x[m, k];
//  -> parallel i, j { aligned[i, j] = x[i, j] ?? 0; }  ...  let a = aligned[m, k];
#include <algorithm>

#include "analysis/access.h"
#include "analysis/effects.h"
#include "passes/restructure.h"
#include "passes/tidy.h"

namespace tilec {
namespace {

constexpr int64_t kLeastReuse = 512;  // of the other operand's own axis
constexpr int64_t kLeastReuseToNarrow = 2048;

struct Use {
  Axes reused_along;
  Axis depth;
  Expr narrowed;  // the f32 load that it is a cast of, if the other operand is such a cast too
};

std::unordered_map<Symbol, Use> uses_of_operands(const Block& body) {
  Substitution values;
  const auto narrowed = [&](const Expr& operand) -> Expr {
    const auto value = values.find(operand->symbol());
    if (value == values.end() || value->second->op != Op::cast || value->second->args[0]->op != Op::ref) return nullptr;
    const auto wide = values.find(value->second->args[0]->symbol());
    const bool is_load = wide != values.end() && wide->second->op == Op::load && wide->second->type == Scalar::f32;
    return is_load && is_float(operand->type) && bits_of(operand->type) >= 16 && bits_of(operand->type) <= 32
               ? wide->second
               : nullptr;
  };
  std::unordered_map<Symbol, Use> uses;
  each_stmt(body, [&](const Stmt& stmt) {
    const auto* let = stmt.as<Let>();
    if (let == nullptr) return;
    if (!let->symbol->is_mutable) values[let->symbol] = let->value;
    const std::vector<Expr>& args = let->value->args;
    for (size_t side = 0; let->value->op == Op::dot && side < 2; ++side) {
      uses[args[side]->symbol()] = {without(let->value->axes, args[side]->axes), let->value->contracted().back(),
                                    narrowed(args[1 - side]) ? narrowed(args[side]) : nullptr};
    }
  });
  return uses;
}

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

Tensor copy_aligned(const Tensor& tensor, Scalar type, size_t unit, const Span& where, Facts& facts, int& last_number,
                    Block& host) {
  std::vector<Expr> shape = tensor->shape;
  const int line = kLineBytes / bytes_of(type);
  shape[unit] = cdiv(shape[unit], integer(line)) * line;
  Tensor aligned = make_tensor({.name = tensor->name,
                                .type = type,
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
  copy.body.emplace_back(Store{aligned, with_last(indices, unit), cast(type, ref(value)), boolean(true)}, where);
  host.emplace_back(std::move(copy), where);
  return aligned;
}

}  // namespace

Block realign_operands(Stmt& stmt, Facts& facts, int& last_number) {
  Parallel& parallel = *stmt.as<Parallel>();
  const std::unordered_map<Axis, Range> ranges = host_ranges(parallel, facts);
  const std::unordered_map<Symbol, Use> uses = uses_of_operands(parallel.body);
  Block host;
  for (Stmt& inner : parallel.body) {
    auto* let = inner.as<Let>();
    if (let == nullptr || !uses.contains(let->symbol)) continue;
    const Use& use = uses.at(let->symbol);
    const Expr source = use.narrowed ? use.narrowed : let->value;
    if (source->op != Op::load) continue;
    const Tensor tensor = source->tensor();
    if (tensor->role != Role::input || !tensor->encoding.empty() || bits_of(tensor->type) < 8) continue;
    const std::optional<size_t> unit = unit_dimension(tensor, facts);
    if (!unit || !is_read_whole(source, ranges) || !fills_zero(source)) continue;
    // An index that is a variable may have changed between the load and its cast.
    if (use.narrowed && any_node(source, [](const Expr& e) { return e->op == Op::ref && e->symbol()->is_mutable; }))
      continue;
    const auto is_long = [&](const Axis& axis) {
      const Expr least = integer(use.narrowed ? kLeastReuseToNarrow : kLeastReuse);
      return ranges.contains(axis) && facts.likely(at_most(least, ranges.at(axis).hi - ranges.at(axis).lo));
    };
    if ((!use.narrowed && facts.likely(rows_are_aligned(Access::of(source), *unit, kVectorBytes))) ||
        std::ranges::none_of(use.reused_along, is_long))
      continue;
    // The matrix units read tf32 only along its depth.
    const std::vector<Expr> indices = source->indices();
    const auto deep = std::ranges::find_if(indices, [&](const Expr& i) { return same(i, axis_index(use.depth)); });
    const size_t last = let->symbol->type == Scalar::tf32 && deep != indices.end() ? deep - indices.begin() : *unit;
    const Tensor aligned = copy_aligned(tensor, let->symbol->type, last, inner.where, facts, last_number, host);
    let->value = load(aligned, with_last(indices, last));
  }
  if (!host.empty()) remove_dead(parallel.body);
  return host;
}

}  // namespace tilec
