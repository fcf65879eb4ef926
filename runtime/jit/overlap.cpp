#include "jit/overlap.h"

#include <algorithm>

#include "analysis/bounds.h"
#include "analysis/effects.h"
#include "passes/sweep.h"

namespace tilec::jit {
namespace {

using i64 = int64_t;
#include "device/overlap.cuh"

Footprint footprint_of(const TensorView& view) {
  return {view.data, bytes_of(view.type), view.rank, view.extents.data(), view.strides.data()};
}

/// Follows a block in order, looking for anything that an in-place update could disturb.
struct AliasSearch {
  const Tensor& input;
  const Tensor& written;
  std::vector<Expr> variables = {};  // of the loops around the statement at hand
  std::optional<std::vector<Expr>> place = {};
  const Parallel* block = nullptr;
  const Parallel* user = nullptr;
  int stores = 0;  // to global memory, so far in this block
  bool moved = false, repeats = false, harmless = true;

  /// Each element must be visited once: every index is a variable, and every loop's variable an index.
  void access(const std::vector<Expr>& indices) {
    const auto is_among = [](const std::vector<Expr>& exprs, const Expr& expr) {
      return std::ranges::any_of(exprs, [&](const Expr& other) { return same(other, expr); });
    };
    if (!place) {
      place = indices;
      user = block;
    }
    harmless = harmless && !repeats && stores == 0 && user == block && std::ranges::equal(*place, indices, same) &&
               std::ranges::all_of(variables, [&](const Expr& variable) { return is_among(indices, variable); }) &&
               std::ranges::all_of(indices, [&](const Expr& index) {
                 return index->op == Op::axis_index || is_among(variables, index);
               });
  }

  void enter(const Range& range) { variables.push_back(range.axis ? axis_index(range.axis) : ref(range.index)); }

  void visit(const Stmt& stmt) {
    const size_t outer_variables = variables.size();
    const bool outer_repeats = repeats;
    const auto* parallel = stmt.as<Parallel>();
    if (parallel != nullptr) {
      block = parallel;
      stores = 0;
      moved = false;
      for (const Parallel::Level& level : parallel->levels) enter(level.range);
    } else if (const auto* loop = stmt.as<For>()) {
      enter(loop->range);
    } else if (const auto* let = stmt.as<Let>()) {
      const Expr& value = let->value;
      if (value->op == Op::load && (value->tensor() == input || value->tensor() == written)) access(value->indices());
      moved = moved || value->op == Op::reindex;
    } else if (const auto* store = stmt.as<Store>()) {
      if (store->tensor == written) access(store->indices);
      if (store->tensor->role != Role::on_chip) ++stores;
    } else if (const auto* atomic = stmt.as<Atomic>()) {
      harmless = harmless && atomic->tensor != written;
      if (atomic->tensor->role != Role::on_chip) ++stores;
    }
    repeats = repeats || stmt.as<While>() != nullptr;
    for (const Block* inner : blocks_of(stmt)) {
      for (const Stmt& next : *inner) visit(next);
    }
    // The passes may repeat a load for another store's sake, or fold a reindexing into it.
    if (parallel != nullptr && parallel == user && (stores > 1 || moved)) harmless = false;
    variables.resize(outer_variables);
    repeats = outer_repeats;
  }
};

/// A reduction whose result has an axis that may be looped over is put off, and done inside the loops that store. It
/// still reads each element before that is overwritten only if those loops are all that stand round it.
bool may_reduce_after_storing(const Kernel& kernel, const Parallel& block, const Axes& place) {
  Axes looped;
  const auto note = [&](const Range& range) {
    if (range.tile > 0) looped.push_back(range.axis);
  };
  for (const Parallel::Level& level : block.levels) note(level.range);
  each_stmt(kernel.body, [&](const Stmt& stmt) {
    if (const auto* whole = stmt.as<WholeAxis>()) looped.push_back(whole->axis);
    if (const auto* loop = stmt.as<For>()) note(loop->range);
  });
  bool reduces_place = false;
  std::set<Axes> kept;
  each_stmt(block.body, [&](const Stmt& stmt) {
    if (combined_axes(stmt).empty()) return;
    reduces_place |= without(place, combined_axes(stmt)) != place;
    const Axes& result = symbols_bound(stmt)[0]->axes;
    kept.insert(without(result, without(result, looped)));
  });
  // A result with all of the stored axes, such as a scan's, has no say in the order of their loops.
  kept.erase(without(place, without(place, looped)));
  kept.erase(Axes());
  return reduces_place && (kept.size() > 1 || (kept.size() == 1 && !without(*kept.begin(), place).empty()));
}

/// Several threads may load an element that only one stores, and a late one loads the result. That shows only if
/// something besides the store depends on it: a `print`, or a check that could fail.
bool reports_on(const Kernel& kernel, const Parallel& block, const Tensor& input) {
  Symbols derived;
  std::vector<const Stmt*> reports;
  for (size_t known = SIZE_MAX; std::exchange(known, derived.size()) != derived.size();) {
    reports.clear();
    each_stmt(block.body, [&](const Stmt& stmt) {
      bool depends = stmt.as<Let>() && Effects(stmt).loaded.contains(input);
      each_symbol_read(stmt, [&](const Symbol& symbol) { depends |= derived.contains(symbol); });
      if (!depends) return;
      const Effects effects(stmt);
      derived.insert(effects.bound.begin(), effects.bound.end());
      derived.insert(effects.assigned.begin(), effects.assigned.end());
      const auto note = [&](const Stmt& inner) {
        if (inner.as<Check>() || inner.as<Print>()) reports.push_back(&inner);
      };
      note(stmt);
      for (const Block* inner : blocks_of(stmt)) each_stmt(*inner, note);
    });
  }
  if (reports.empty()) return false;
  const Values no_sample;
  Facts facts(kernel, no_sample, Assume::nothing);
  Bounds bounds(facts, kernel);
  return std::ranges::any_of(reports, [&](const Stmt* stmt) {
    return stmt->as<Print>() || !is_true(bounds.simplified(stmt->as<Check>()->condition));
  });
}

bool may_coincide(const Kernel& kernel, const Tensor& input, const Tensor& written) {
  if (input->role != Role::input || written->fill || !input->encoding.empty() || !written->encoding.empty() ||
      bits_of(input->type) != bits_of(written->type)) {
    return false;
  }
  AliasSearch search{input, written};
  for (const Stmt& stmt : kernel.body) search.visit(stmt);
  return search.harmless &&
         (search.user == nullptr || (!may_reduce_after_storing(kernel, *search.user, axes_of(*search.place)) &&
                                     !reports_on(kernel, *search.user, input)));
}

}  // namespace

Region region_of(const TensorView& view) {
  const int64_t element = bytes_of(view.type);
  int64_t before = 0;
  int64_t span = 1;
  for (int d = 0; d < view.rank; ++d) {
    if (view.extents[d] == 0) return {static_cast<std::byte*>(view.data), 0};
    const int64_t reach = view.strides[d] * (view.extents[d] - 1);
    before += std::min<int64_t>(reach, 0);
    span += std::abs(reach);
  }
  return {static_cast<std::byte*>(view.data) + before * element, static_cast<size_t>(span * element)};
}

bool overlaps_itself(const TensorView& view) { return repeats_an_element(footprint_of(view)); }

bool overlap(const TensorView& a, const TensorView& b) { return share_a_byte(footprint_of(a), footprint_of(b)); }

bool coincide(const TensorView& a, const TensorView& b) { return are_one_view(footprint_of(a), footprint_of(b)); }

std::set<std::pair<size_t, size_t>> harmless_aliases(const Kernel& kernel) {
  std::set<std::pair<size_t, size_t>> pairs;
  for (size_t input = 0; input < kernel.arguments.size(); ++input) {
    for (size_t written = 0; written < kernel.arguments.size(); ++written) {
      const Tensor& from = kernel.arguments[input].tensor;
      const Tensor& to = kernel.arguments[written].tensor;
      if (from && to && to->role != Role::input && may_coincide(kernel, from, to)) pairs.emplace(input, written);
    }
  }
  return pairs;
}

}  // namespace tilec::jit
