// Folds, shares and proves. Index arithmetic is written into its readers, where the analyses can see it.
//
//     let i = n + 1;  check i <= N;  var v = x[n];  v = v * x[n];      ->      let v = x[n];  let v' = v * v;
#include <algorithm>

#include "passes/passes.h"
#include "passes/sweep.h"
#include "passes/tidy.h"

namespace tilec {
namespace {

constexpr int kLargestInlined = 48;
constexpr int kLargestAddress = 256;

Expr widen(const Expr& value) { return cast(widened(value->type), value); }

bool has_own_axis(const Expr& operand, const Expr& other) { return !without(operand->axes, other->axes).empty(); }

/// A dot or a sum of products, as the two factors.
std::optional<std::pair<Expr, Expr>> factors_of(const Fold& fold) {
  if (fold.is_scan() || fold.values.size() != 1 || fold.values[0]->op != Op::mul) return {};
  const Combiner& combiner = fold.combiner;
  const Scalar type = fold.values[0]->type;
  if (!same(combiner.results[0], ref(combiner.left[0]) + ref(combiner.right[0])) ||
      !same(fold.identities[0], zero(type)))
    return {};
  Expr a = fold.values[0]->args[0];
  Expr b = fold.values[0]->args[1];
  if (!without(fold.axes, a->axes).empty() || !without(fold.axes, b->axes).empty()) return {};
  if (!has_own_axis(a, b) || !has_own_axis(b, a)) return {};
  if (a->op == Op::cast && b->op == Op::cast && a->args[0]->type == b->args[0]->type &&
      widened(a->args[0]->type) == type) {
    return std::pair{a->args[0], b->args[0]};
  }
  return std::pair{a, b};
}

/// An index that a combiner only picks from one side or the other is carried in 32 bits, if all that go in fit them.
/// Returns the statements that widen the results again.
Block narrow_picked_indices(Fold& fold, const Span& where, Bounds& bounds) {
  Block widening;
  Combiner& combiner = fold.combiner;
  for (size_t i = 0; i < fold.identities.size(); ++i) {
    const Expr picked = combiner.results[i];
    const auto is_side = [&](const Expr& side) {
      return same(side, ref(combiner.left[i])) || same(side, ref(combiner.right[i]));
    };
    const auto fits = [&](const Expr& value) {
      return bounds.interval(value).within(lowest(Scalar::i32).i, highest(Scalar::i32).i);
    };
    const bool picks = picked->op == Op::select || picked->op == Op::min || picked->op == Op::max;
    if (picked->type != Scalar::index || !picks || !std::all_of(picked->args.end() - 2, picked->args.end(), is_side) ||
        !fits(fold.values[i]) || !fits(fold.identities[i]))
      continue;
    Substitution wide;
    for (Symbol* symbol : {&combiner.left[i], &combiner.right[i], &fold.results[i]}) {
      const Symbol old = std::exchange(*symbol, make_symbol((*symbol)->name, Scalar::i32, (*symbol)->axes));
      wide[old] = cast(Scalar::index, ref(*symbol));
      if (symbol == &fold.results[i]) widening.emplace_back(Let{old, wide[old]}, where);
    }
    for (Let& let : combiner.lets) let.value = substitute(let.value, wide);
    for (Expr& result : combiner.results) result = substitute(result, wide);
    for (Expr* expr : {&combiner.results[i], &fold.values[i], &fold.identities[i]}) *expr = cast(Scalar::i32, *expr);
  }
  return widening;
}

class Simplifier {
 public:
  Simplifier(Bounds& bounds, bool is_tiled, const Block& whole)
      : bounds_(bounds), is_tiled_(is_tiled), stored_(Writes(whole).stored) {
    survey(whole);
    if (is_tiled) find_addressing(whole);
  }

  const Tensors& stored() const { return stored_; }

  void simplify(Block& block) {
    const size_t outer = shared_.size();
    simplify_in_scope(block);
    for (; shared_.size() > outer; shared_.pop_back()) available_.erase(shared_.back());
  }

 private:
  /// Finds the variables that are assigned under control flow, and the names that authors gave to temporaries.
  void survey(const Block& block) {
    Symbols declared;
    for (const Stmt& stmt : block) {
      if (const auto* let = stmt.as<Let>()) {
        declared.insert(let->symbol);
        const bool names_temporary = let->value->op == Op::ref && !let->value->symbol()->is_named;
        if (let->symbol->is_named && names_temporary) names_.emplace(let->value->symbol(), let->symbol->name);
      }
      if (const auto* assign = stmt.as<Assign>(); assign != nullptr && !declared.contains(assign->symbol)) {
        variables_.insert(assign->symbol);
      }
      for (const Block* inner : blocks_of(stmt)) survey(*inner);
    }
  }

  /// The values that go into the indices of loads.
  void find_addressing(const Block& block) {
    const auto note = [&](const Expr& expr) {
      each_node(expr, [&](const Expr& part) {
        if (part->op == Op::ref) addressing_.insert(part->symbol());
      });
    };
    for (auto stmt = block.rbegin(); stmt != block.rend(); ++stmt) {
      for (const Block* inner : blocks_of(*stmt)) find_addressing(*inner);
      const auto* let = stmt->as<Let>();
      if (let != nullptr && addressing_.contains(let->symbol)) note(let->value);
      if (let == nullptr || let->value->op != Op::load) continue;
      for (const Expr& index : let->value->indices()) note(index);
    }
  }

  bool is_repeatable(const Expr& value) const {
    return !any_node(value, [&](const Expr& part) {
      return (part->op == Op::ref && part->symbol()->is_mutable) ||
             (part->op == Op::load && stored_.contains(part->tensor()));
    });
  }

  /// A tile that any thread can compute any element of.
  bool is_inlined(const Symbol& symbol, const Expr& value) const {
    if (value->op == Op::constant || value->op == Op::ref) return is_repeatable(value);
    const bool is_address = addressing_.contains(symbol);
    if (value->axes.empty() || is_float(value->type) || value->size > (is_address ? kLargestAddress : kLargestInlined))
      return false;
    return is_repeatable(value) && !any_node(value, [&](const Expr& part) {
             if (part->op == Op::ref) return !part->axes.empty();
             return part->op == Op::load ? !is_address : part->op >= Op::random_bits;
           });
  }

  Expr simplified(const Expr& expr, bool may_drop_axes) {
    Expr plain = substitute(expr, values_);
    Expr simple = bounds_.simplified(plain);
    // A load that is its fill wherever a condition fails needs no select.
    if (simple->op == Op::select && simple->args[1]->op == Op::ref) {
      const auto found = loads_.find(simple->args[1]->symbol());
      if (found != loads_.end() && same(found->second->fill(), simple->args[2]) &&
          bounds_.proves(simple->args[0], found->second->mask())) {
        simple = simple->args[1];
      }
    }
    return may_drop_axes || simple->axes == plain->axes ? simple : plain;
  }

  /// Operands that are read as wholes stay references, with all of their axes.
  Expr whole_operand(const Expr& value, const Axes& axes, const Span& where, Block& out) {
    if (value->op == Op::ref && !value->symbol()->is_mutable && value->axes == axes) return value;
    const Symbol symbol = make_symbol("operand", value->type, axes);
    out.emplace_back(Let{symbol, value}, where);
    return ref(symbol);
  }

  Expr simplified_value(const Expr& value, const Span& where, Block& out) {
    if (value->op <= Op::native) return simplified(value, is_tiled_);
    std::vector<Expr> args;
    for (const Expr& arg : value->args) {
      args.push_back(simplified(arg, is_tiled_));
      const bool is_whole = value->op != Op::load && args.size() <= (value->op == Op::dot ? 2 : 1);
      if (is_whole) args.back() = whole_operand(args.back(), arg->axes, where, out);
    }
    const Expr simple = with_args(value, args);
    if (value->op != Op::dot || (has_own_axis(args[0], args[1]) && has_own_axis(args[1], args[0]))) return simple;
    // With no reuse of either operand, a dot is only a sum.
    const Symbol sum = make_symbol("sum", value->type, simple->axes);
    out.emplace_back(Fold{{sum},
                          {widen(args[0]) * widen(args[1])},
                          {zero(value->type)},
                          value->contracted(),
                          simple_combiner(Op::add, value->type)},
                     where);
    return ref(sum);
  }

  /// Binds an immutable value, or one version of a variable.
  void bind(const Symbol& symbol, const Expr& value, const Span& where, Block& out) {
    if (value->axes == symbol->axes && is_inlined(symbol, value)) {
      values_[symbol] = value;
      return;
    }
    // What is the same all along an axis is loaded once.
    if (is_tiled_ && value->op == Op::load && value->axes != symbol->axes) {
      const Symbol narrower = make_symbol(symbol->name, symbol->type, value->axes, false, symbol->is_named);
      bind(narrower, value, where, out);
      values_[symbol] = substitute(ref(narrower), values_);
      return;
    }
    const bool is_shared = value->axes == symbol->axes && is_repeatable(value);
    if (const auto found = is_shared ? available_.find(value) : available_.end(); found != available_.end()) {
      values_[symbol] = ref(found->second);
      return;
    }
    Symbol bound = symbol;
    if (const auto name = names_.find(symbol); symbol->is_mutable || name != names_.end()) {
      const bool is_renamed = name != names_.end();
      bound = make_symbol(is_renamed ? name->second : symbol->name, symbol->type, symbol->axes, false,
                          is_renamed || symbol->is_named);
      values_[symbol] = ref(bound);
    }
    if (is_shared) {
      available_[value] = bound;
      shared_.push_back(value);
    }
    if (value->op == Op::load && is_stable(value->mask()) && is_stable(value->fill())) loads_[bound] = value;
    out.emplace_back(Let{bound, value}, where);
    bounds_.learn(out.back());
  }

  /// Returns whether anything is left to check.
  bool simplify_check(Check& check) {
    check.condition = simplified(check.condition, true);
    for (const Axis& axis : without(check.axes, check.condition->axes)) {
      const auto whole = empty_when_.find(axis);
      if (whole != empty_when_.end()) check.condition = bounds_.simplified(either(whole->second, check.condition));
    }
    check.axes = check.condition->axes;
    if (is_true(check.condition)) return false;
    if (!is_repeatable(check.condition)) return true;
    const Expr key = primitive(Scalar::boolean, "checked", {check.condition});
    if (!available_.emplace(key, nullptr).second) return false;
    shared_.push_back(key);
    return true;
  }

  void simplify_in_scope(Block& block) {
    Block out;
    for (Stmt& stmt : block) simplify(stmt, out);
    block = std::move(out);
  }

  void simplify(Stmt& stmt, Block& out) {
    const auto* let = stmt.as<Let>();
    const auto* assign = stmt.as<Assign>();
    if (let != nullptr || assign != nullptr) {
      const Symbol& symbol = let != nullptr ? let->symbol : assign->symbol;
      Expr& value = *exprs_of(stmt)[0];
      value = simplified_value(value, stmt.where, out);
      if (!variables_.contains(symbol)) return bind(symbol, value, stmt.where, out);
    } else if (auto* check = stmt.as<Check>()) {
      if (!simplify_check(*check)) return;
    } else if (auto* parallel = stmt.as<Parallel>()) {
      for (Parallel::Level& level : parallel->levels) {
        simplify_in_scope(level.before);
        for (Expr* bound : {&level.range.lo, &level.range.hi}) *bound = simplified(*bound, false);
        bounds_.learn(level.range);
      }
      simplify(parallel->body);
    } else {
      for (Expr* expr : exprs_of(stmt)) *expr = simplified(*expr, is_tiled_ && !stmt.as<Print>());
      bounds_.learn(stmt);
      if (const auto* whole = stmt.as<WholeAxis>()) empty_when_[whole->axis] = at_most(whole->hi, whole->lo);
      if (const auto* store = stmt.as<Store>(); store != nullptr && is_false(store->mask)) return;
      if (auto* fold = is_tiled_ ? nullptr : stmt.as<Fold>()) {
        if (const auto factors = factors_of(*fold)) {
          const Expr a = whole_operand(factors->first, factors->first->axes, stmt.where, out);
          const Expr b = whole_operand(factors->second, factors->second->axes, stmt.where, out);
          return bind(fold->results[0], dot(fold->axes, a, b), stmt.where, out);
        }
        Block widening = narrow_picked_indices(*fold, stmt.where, bounds_);
        out.push_back(std::move(stmt));
        for (Stmt& let : widening) simplify(let, out);
        return;
      }
      for (Block* inner : blocks_of(stmt)) simplify(*inner);
    }
    out.push_back(std::move(stmt));
  }

  Bounds& bounds_;
  bool is_tiled_;
  Tensors stored_;
  Symbols variables_, addressing_;
  std::unordered_map<Symbol, std::string> names_;
  std::unordered_map<Symbol, Expr> loads_;
  std::unordered_map<Axis, Expr> empty_when_;
  Substitution values_;
  ExprMap<Symbol> available_;
  std::vector<Expr> shared_;  // the keys of `available_`, innermost scope last
};

}  // namespace

void simplify_checked(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_on_host<Parallel>(kernel.body, [&](Parallel& parallel, Stmt& stmt) {
    flatten_branches(parallel.body);
    Block block;
    block.push_back(std::move(stmt));
    Simplifier simplifier(bounds, false, block);
    simplifier.simplify(block);
    hoist_invariants(block, simplifier.stored());
    remove_dead(block);
    separate_nested_sweeps(*block.back().as<Parallel>());
    remove_dead(block);
    fuse_statements(block, false);
    stmt = std::move(block.back());
  });
}

void simplify_tiled(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) {
    Simplifier(bounds, true, launch.body).simplify(launch.body);
    remove_dead(launch.body);
    fuse_statements(launch.body, true);
  });
}

}  // namespace tilec
