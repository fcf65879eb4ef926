// The one reordering of exponentials that the language allows, which saves a sweep over the axis.
//
//     let top = max[n](x);  let total = sum[n](exp(x - top));
//  -> let (top, total) = reduce[n](rescale the smaller side's total, (x, 1), (-inf, 0));
#include <algorithm>
#include <limits>
#include <set>

#include "analysis/bounds.h"
#include "analysis/effects.h"
#include "passes/combiner.h"
#include "passes/restructure.h"

namespace tilec {
namespace {

bool is_plain_reduction(const Fold* fold, Op op, double identity) {
  return fold != nullptr && !fold->is_scan() && is_one_operation(fold->combiner) &&
         fold->combiner.results[0]->op == op && is_float(fold->results[0]->type) &&
         same(fold->identities[0], real(identity, fold->results[0]->type));
}

Combiner rescaling_combiner(Scalar type, bool precise) {
  const auto symbol = [&](const char* name) { return make_symbol(name, type); };
  Combiner combiner{{symbol("top"), symbol("total")}, {symbol("top"), symbol("total")}, {}, {}};
  const std::vector<Expr> a = refs(combiner.left);
  const std::vector<Expr> b = refs(combiner.right);
  const Symbol fade = symbol("fade");
  const Expr gap = make(Op::neg, {make(Op::abs, {a[0] - b[0]})});
  combiner.lets = {{fade, select(equals(a[0], b[0]), real(1, type), make(Op::exp, {gap}, precise))}};
  combiner.results = {maximum(a[0], b[0]), select(less(a[0], b[0]), a[1] * ref(fade) + b[1], b[1] * ref(fade) + a[1])};
  return combiner;
}

class Matcher {
 public:
  explicit Matcher(const Block& block) {
    for (const Stmt& stmt : block) {
      const auto* let = stmt.as<Let>();
      if (let != nullptr && !let->symbol->is_mutable && is_stable(let->value)) values_[let->symbol] = let->value;
    }
  }

  /// The exponential that `sum` adds up, if it is that of `top`'s values less their maximum.
  Expr match(const Fold& top, const Fold& sum) const {
    const Expr term = resolved(sum.values[0]);
    if (sum.axes != top.axes || sum.results[0]->axes != top.results[0]->axes) return nullptr;
    const Expr difference = resolved(term->args[0]);
    const Expr values = resolved(top.values[0]);
    if (difference->op != Op::sub || !is_stable(values) || !same(resolved(difference->args[0]), values)) return nullptr;
    // The maximum of narrow values goes through their own type unchanged.
    Expr shift = resolved(difference->args[1]);
    while (shift->op == Op::cast && values->op == Op::cast &&
           (shift->type == values->type || shift->type == values->args[0]->type)) {
      shift = resolved(shift->args[0]);
    }
    return same(shift, ref(top.results[0])) ? term : nullptr;
  }

  bool adds_exponentials(const Fold* sum) const {
    return is_plain_reduction(sum, Op::add, 0) && resolved(sum->values[0])->op == Op::exp;
  }

 private:
  Expr resolved(const Expr& expr) const {
    const auto found = expr->op == Op::ref ? values_.find(expr->symbol()) : values_.end();
    return found == values_.end() ? expr : resolved(found->second);
  }

  Substitution values_;
};

void fuse_in(Block& block, const AxisSet& axes) {
  const Matcher matcher(block);
  std::set<size_t> sums;
  for (size_t i = 0; i < block.size(); ++i) {
    if (matcher.adds_exponentials(block[i].as<Fold>())) sums.insert(i);
  }
  for (size_t i = 0; i < block.size(); ++i) {
    auto* top = block[i].as<Fold>();
    if (!is_plain_reduction(top, Op::max, -std::numeric_limits<double>::infinity()) || among(top->axes, axes).empty())
      continue;
    for (auto j = sums.upper_bound(i); j != sums.end(); ++j) {
      const auto* sum = block[*j].as<Fold>();
      const Expr term = matcher.match(*top, *sum);
      if (!term) continue;
      const Symbol result = sum->results[0];
      const Expr total = ref(top->results.emplace_back(make_symbol(result->name, result->type, result->axes)));
      const Expr peak = ref(top->results[0]);
      top->values.push_back(real(1, result->type));
      top->identities.push_back(zero(result->type));
      top->combiner = rescaling_combiner(result->type, term->precise);
      // An infinite maximum makes a NaN of the sum as written, unless it is empty.
      const Expr zero_unless_infinite = make(Op::sub, {peak, peak});
      block[*j].node = Let{result, select(equals(total, zero(result->type)), total, total + zero_unless_infinite)};
      sums.erase(j);
      break;
    }
  }
}

}  // namespace

void fuse_running_maxima(Block& block, const AxisSet& axes) {
  each_block(block, [&](Block& inner) { fuse_in(inner, axes); });
}

}  // namespace tilec
