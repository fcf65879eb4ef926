// Walks a dense pair of axes as one, so that neither short rows nor odd pitches keep accesses from being wide.
//
//     parallel m in tiles(M), n in tiles(N) { y[m, n] = x[m, n]; }
//  -> parallel m in tiles(1), n in tiles(M * N) { y[0, n] = x[0, n]; }
#include <algorithm>

#include "analysis/access.h"
#include "analysis/effects.h"
#include "passes/restructure.h"

namespace tilec {
namespace {

class Flattener {
 public:
  Flattener(Range& outer, Range& inner) : outer_(outer), inner_(inner), pair_(unite({outer.axis}, {inner.axis})) {}

  bool flatten(Block& body, Facts& facts) {
    Block flat = body;
    each_block(flat, [&](Block& block) {
      for (Stmt& stmt : block) edit(stmt);
    });
    const Effects effects(flat);
    for (const Axis& axis : pair_)
      is_possible_ &= !effects.read.contains(axis->start) && !effects.read.contains(axis->stop);
    // A tensor that is also reached in some other way would have two names.
    for (const auto& [tensor, view] : views_)
      is_possible_ &= !effects.loaded.contains(tensor) && !effects.stored.contains(tensor);
    if (!is_possible_ || views_.empty() || !facts.holds(is_dense_)) return false;
    body = std::move(flat);
    inner_.hi = outer_.hi * inner_.hi;
    outer_.hi = integer(1);
    return true;
  }

 private:
  bool has_pair(const Axes& axes) const { return without(axes, pair_).size() != axes.size(); }

  /// Only the plain indices of a tensor that the ranges cover may have the axes.
  void redirect(Tensor& tensor, std::vector<Expr>& indices) {
    if (!has_pair(axes_of(indices))) return;
    const auto dimension = [&](const Range& range) {
      const auto is_axis = [&](const Expr& index) { return same(index, axis_index(range.axis)); };
      const size_t d = std::find_if(indices.begin(), indices.end(), is_axis) - indices.begin();
      is_possible_ &= d < indices.size() && same(tensor->shape[d], range.hi);
      return d;
    };
    const size_t outer = dimension(outer_);
    const size_t inner = dimension(inner_);
    is_possible_ &=
        std::count_if(indices.begin(), indices.end(), [&](const Expr& i) { return has_pair(i->axes); }) == 2 &&
        tensor->role != Role::on_chip && tensor->encoding.empty() && bits_of(tensor->type) >= 8;
    if (!is_possible_) return;
    is_dense_ = both(is_dense_, equals(ref(tensor->strides[outer]), ref(tensor->strides[inner]) * inner_.hi));
    TensorInfo flat = *tensor;
    flat.shape[inner] = outer_.hi * inner_.hi;
    flat.shape[outer] = integer(1);
    tensor = views_.try_emplace(tensor, std::make_shared<TensorInfo>(flat)).first->second;
    is_possible_ &= same(tensor->shape[inner], flat.shape[inner]);
    indices[outer] = integer(0);
  }

  void edit(Stmt& stmt) {
    auto* let = stmt.as<Let>();
    auto* store = stmt.as<Store>();
    std::vector<Expr> values = exprs_of(std::as_const(stmt));
    if (let != nullptr && let->value->op == Op::load) {
      Tensor tensor = let->value->tensor();
      std::vector<Expr> indices = let->value->indices();
      values = {let->value->fill()};
      redirect(tensor, indices);
      let->value = load(tensor, indices, let->value->mask(), let->value->fill());
    } else if (store != nullptr) {
      values = {store->value, store->mask};
      redirect(store->tensor, store->indices);
    } else if (let != nullptr ? let->value->op > Op::load : !stmt.as<Assign>() && has_pair(domain_of(stmt))) {
      is_possible_ = false;
    }
    for (const Expr& value : values) {
      is_possible_ &=
          !any_node(value, [&](const Expr& part) { return part->op == Op::axis_index && has_pair(part->axes); });
    }
  }

  Range& outer_;
  Range& inner_;
  Axes pair_;
  bool is_possible_ = true;
  Expr is_dense_ = boolean(true);
  std::unordered_map<Tensor, Tensor> views_;
};

}  // namespace

bool flatten_axes(Parallel& parallel, Facts& facts) {
  Axis contiguous;
  each_stmt(parallel.body, [&](const Stmt& stmt) {
    for (const Access& access : accesses_of(stmt)) {
      if (!contiguous && !access.is_on_chip() && access.tensor->encoding.empty())
        contiguous = contiguous_axis(access, facts);
    }
  });
  std::vector<Range*> plain;
  for (Parallel::Level& level : parallel.levels) {
    Range& range = level.range;
    if (!level.before.empty() || !facts.knows(range.hi - range.lo)) return false;
    if (range.axis && range.tile == 0 && integer_value(range.lo) == 0 && !integer_value(range.hi))
      plain.push_back(&range);
  }
  const auto inner =
      std::find_if(plain.begin(), plain.end(), [&](const Range* range) { return range->axis == contiguous; });
  return inner != plain.end() && std::any_of(plain.rbegin(), plain.rend(), [&](Range* outer) {
           return outer != *inner && Flattener(*outer, **inner).flatten(parallel.body, facts);
         });
}

}  // namespace tilec
