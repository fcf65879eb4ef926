#include "jit/overlap.h"

#include <algorithm>
#include <numeric>

namespace tilec::jit {
namespace {

/// A sum of strides, each taken from 0 to some number of times.
class StrideSum {
 public:
  void add(int64_t stride, int64_t most) {
    if (stride == 0 || most <= 0) return;
    const auto place = std::ranges::lower_bound(terms_, std::abs(stride), std::greater{}, &Term::stride);
    if (place != terms_.end() && place->stride == std::abs(stride)) {
      place->most += most;
    } else {
      terms_.insert(place, {std::abs(stride), most});
    }
  }

  bool can_be(int64_t total, size_t first = 0) {
    int64_t reach = 0;
    int64_t unit = 0;
    for (size_t i = first; i < terms_.size(); ++i) {
      reach += terms_[i].stride * terms_[i].most;
      unit = std::gcd(unit, terms_[i].stride);
    }
    if (total == 0) return true;
    if (total < 0 || total > reach || total % unit != 0) return false;
    const auto [stride, most] = terms_[first];
    const int64_t rest = reach - stride * most;
    for (int64_t times = std::min(most, total / stride); times >= 0 && total - times * stride <= rest; --times) {
      if (--patience_ < 0 || can_be(total - times * stride, first + 1)) return true;
    }
    return false;
  }

 private:
  struct Term {
    int64_t stride, most;
  };
  std::vector<Term> terms_;  // the longest stride first
  int patience_ = 100'000;
};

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

bool may_coincide(const Kernel& kernel, const Tensor& input, const Tensor& written) {
  if (input->role != Role::input || written->fill || !input->encoding.empty() || !written->encoding.empty() ||
      bits_of(input->type) != bits_of(written->type)) {
    return false;
  }
  AliasSearch search{input, written};
  for (const Stmt& stmt : kernel.body) search.visit(stmt);
  return search.harmless;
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

bool overlaps_itself(const TensorView& view) {
  if (view.count() == 0) return false;
  // Two indices that first differ in dimension d meet if the later dimensions can make up the distance.
  int64_t later_reach = 0;
  for (int d = view.rank - 1; d >= 0; --d) {
    const int64_t stride = std::abs(view.strides[d]);
    if (view.extents[d] > 1 && stride <= later_reach) {
      StrideSum sum;
      sum.add(stride, view.extents[d] - 2);
      for (int later = d + 1; later < view.rank; ++later) sum.add(view.strides[later], 2 * (view.extents[later] - 1));
      if (sum.can_be(later_reach - stride)) return true;
    }
    later_reach += stride * (view.extents[d] - 1);
  }
  return false;
}

bool overlap(const TensorView& a, const TensorView& b) {
  const Region first = region_of(a);
  const Region second = region_of(b);
  if (!first.meets(second)) return false;
  // A shared byte lies some strides above a's lowest byte, and some below b's highest.
  StrideSum sum;
  for (const TensorView* view : {&a, &b}) {
    sum.add(1, bytes_of(view->type) - 1);
    for (int d = 0; d < view->rank; ++d) sum.add(view->strides[d] * bytes_of(view->type), view->extents[d] - 1);
  }
  return sum.can_be(second.start + second.bytes - 1 - first.start);
}

bool coincide(const TensorView& a, const TensorView& b) {
  if (a.data != b.data || a.rank != b.rank || bytes_of(a.type) != bytes_of(b.type)) return false;
  for (int d = 0; d < a.rank; ++d) {
    if (a.extents[d] != b.extents[d] || (a.extents[d] > 1 && a.strides[d] != b.strides[d])) return false;
  }
  return true;
}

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
