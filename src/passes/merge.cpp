// An access that splits a number into the indices of dense dimensions needs no division, and may then go by TMA.
//
//     y[p / cols, p % cols, f]      ->      y[0, p, f], in a view of y whose second dimension spans the first
#include "analysis/access.h"
#include "passes/host_values.h"
#include "passes/passes.h"

namespace tilec {
namespace {

/// `number / divisor % modulus`, where a null modulus is none.
struct Digits {
  Expr number, divisor = integer(1), modulus;

  Digits(const Expr& index, Bounds& bounds) : number(index) {
    if (number->op == Op::mod) modulus = number->args[1], number = Expr(number->args[0]);
    // `x / a / b` is `x / (a * b)` unless b is negative.
    for (bool joins = true; joins && number->op == Op::div; number = Expr(number->args[0])) {
      divisor = divisor * number->args[1];
      joins = number->args[0]->op == Op::div && bounds.interval(number->args[1]).lo >= 0;
    }
  }
};

void merge(Tensor& tensor, std::vector<Expr>& indices, Bounds& bounds, HostValues& host) {
  if (tensor->role == Role::on_chip || !tensor->encoding.empty() || bits_of(tensor->type) < 8) return;
  for (size_t inner = indices.size(); inner-- > 1;) {
    for (size_t outer = inner; outer-- > 0;) {
      const Digits low(indices[inner], bounds);
      const Digits high(indices[outer], bounds);
      const Expr& extent = tensor->shape[inner];
      if (!low.modulus || integer_value(low.divisor) != 1 || !same(low.number, high.number)) break;
      const Expr modulus = high.modulus ? high.modulus : integer(1);
      const Expr are_digits = both(both(equals(low.modulus, extent), equals(high.divisor, extent)),
                                   less(integer(0), minimum(extent, modulus)));
      const Expr is_dense = equals(ref(tensor->strides[outer]), ref(tensor->strides[inner]) * extent);
      if (!bounds.facts().holds(both(are_digits, is_dense))) break;
      TensorInfo view = *tensor;
      view.shape[inner] = host.named(view.name + "_merged", view.shape[outer] * extent, view.where);
      view.shape[outer] = integer(1);
      indices[inner] =
          high.modulus ? low.number % host.named("divisor", modulus * low.modulus, view.where) : low.number;
      indices[outer] = integer(0);
      tensor = std::make_shared<TensorInfo>(std::move(view));
    }
  }
}

/// A range that covers a merged dimension gets the same name for its end, so that one mask is seen to be the other.
void share_extents(const Store& store, Parallel& parallel, Facts& facts) {
  for (size_t d = 0; d < store.indices.size(); ++d) {
    for (Parallel::Level& level : parallel.levels) {
      Range& range = level.range;
      const Expr& extent = store.tensor->shape[d];
      if (range.axis && same(store.indices[d], axis_index(range.axis)) && range.hi->op == Op::mul &&
          facts.holds(equals(range.hi, extent))) {
        range.hi = extent;
      }
    }
  }
}

}  // namespace

void merge_dimensions(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_with_host_values(kernel, bounds, [&](Stmt& parallel, HostValues& host) {
    if (!parallel.as<Parallel>()) return;
    Block& body = parallel.as<Parallel>()->body;
    // A tensor that is also reached in some other way would have two names.
    std::unordered_map<Tensor, int> accesses;
    each_stmt(body, [&](const Stmt& stmt) {
      for (const Access& access : accesses_of(stmt)) ++accesses[access.tensor];
    });
    each_block(body, [&](Block& block) {
      for (Stmt& stmt : block) {
        if (auto* store = stmt.as<Store>(); store != nullptr && accesses[store->tensor] == 1) {
          const Tensor whole = store->tensor;
          merge(store->tensor, store->indices, bounds, host);
          if (store->tensor != whole) share_extents(*store, *parallel.as<Parallel>(), context.facts);
        }
        auto* let = stmt.as<Let>();
        if (let == nullptr || let->value->op != Op::load || accesses[let->value->tensor()] != 1) continue;
        Tensor tensor = let->value->tensor();
        std::vector<Expr> indices = let->value->indices();
        merge(tensor, indices, bounds, host);
        let->value = load(tensor, indices, let->value->mask(), let->value->fill());
      }
    });
  });
}

}  // namespace tilec
