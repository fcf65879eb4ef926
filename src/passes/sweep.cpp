// Turns each whole axis that is not held into loops, called sweeps.
//
//     axis n in N;                      var part[n] = 0;
//     let v = x[m, n];           ->     for n in tiles(N) { let v = x[m, n]; part += v; }
//     y[m, n] = v / sum[n](v);          let total = sum[n](part);
//                                       for n in tiles(N) { let v = x[m, n]; y[m, n] = v / total; }
//
// A value with a looped axis is put off, and computed again in each sweep that needs it. A statement that consumes the
// axis is a sink; neighbouring sinks that do not depend on each other share a sweep. Outside its sweeps, an axis stands
// for one run's worth of partial results.
#include "passes/sweep.h"

#include <algorithm>
#include <set>

#include "analysis/access.h"
#include "passes/combiner.h"
#include "passes/passes.h"
#include "passes/restructure.h"
#include "passes/stage.h"

namespace tilec {

Effects effects_with_bounds(const Block& block, const std::unordered_map<Axis, WholeAxis>& declared) {
  Effects effects(block);
  each_stmt(block, [&](const Stmt& stmt) {
    for (const Axis& axis : domain_of(stmt)) {
      if (const auto whole = declared.find(axis); whole != declared.end()) effects.add(Stmt(whole->second));
    }
  });
  return effects;
}

namespace {

/// The statements that are put off.
class Deferred {
 public:
  explicit Deferred(Block statements = {}) {
    for (Stmt& stmt : statements) add(std::move(stmt));
  }

  void add(Stmt stmt) {
    for (const Symbol& symbol : symbols_bound(stmt)) places_[symbol] = statements_.size();
    statements_.push_back(std::move(stmt));
  }

  Stmt& binder_of(const Symbol& symbol) { return statements_[places_.at(symbol)]; }

  /// Those that some statements need, directly or not, in order.
  Block needed_by(std::span<const Stmt> readers) const {
    std::set<size_t, std::greater<>> wanted;
    const auto note = [&](const Stmt& reader) {
      each_symbol_read(reader, [&](const Symbol& symbol) {
        if (const auto place = places_.find(symbol); place != places_.end()) wanted.insert(place->second);
      });
    };
    for (const Stmt& reader : readers) each_stmt(reader, note);
    Block needed;
    // Each reads only earlier ones, which the walk has yet to reach.
    for (const size_t place : wanted) note(needed.emplace_back(statements_[place]));
    std::ranges::reverse(needed);
    return needed;
  }

 private:
  Block statements_;
  std::unordered_map<Symbol, size_t> places_;
};

class Sweeper {
 public:
  explicit Sweeper(const BlockSchedule& schedule) : schedule_(schedule) {}

  /// `open` are the looped axes that a sweep round this block binds. `deferred` gains what the block puts off.
  Block rewrite_block(Block block, const Axes& open, Deferred& deferred) {
    Block out;
    std::optional<Sweep> sweep;
    size_t position = 0;
    const auto finish = [&] {
      if (!sweep) return;
      if (sweep->axes.size() == 1 && schedule_.axes.at(sweep->axes[0]).kept != 0) {
        keep_on_chip(*sweep, std::span(block).subspan(position), open, deferred, out);
      }
      Block needed = deferred.needed_by(sweep->body);
      const Axes nest = outermost_first(sweep->axes, needed);
      emit_nest(nest, std::move(needed), std::move(sweep->body), open, out);
      append(out, std::move(sweep->after));
      sweep.reset();
    };
    // Whatever can run before the sweep does, so that it does not keep a later sink from joining.
    const auto emit = [&](Stmt stmt) {
      if (!sweep) return out.push_back(std::move(stmt));
      const Effects effects = effects_with_bounds({stmt}, declared_);
      const bool is_pure = stmt.as<Let>() || stmt.as<Fold>() || stmt.as<Check>() || stmt.as<WholeAxis>();
      if (is_pure && !depends(effects, sweep->later)) return out.push_back(std::move(stmt));
      sweep->later.add(stmt);
      sweep->after.push_back(std::move(stmt));
    };

    for (; position < block.size(); ++position) {
      Stmt& stmt = block[position];
      if (const auto* whole = stmt.as<WholeAxis>()) declared_[whole->axis] = *whole;
      if (const auto* whole = stmt.as<WholeAxis>(); whole != nullptr && !schedule_.axes.at(whole->axis).held) {
        ranges_[whole->axis] = {nullptr, whole->axis, whole->lo, whole->hi};
        continue;
      }
      const std::vector<Symbol> bound = symbols_bound(stmt);
      const auto* let = stmt.as<Let>();
      // Nothing may pass the point where a scattered axis gets shorter.
      if (schedule_.scattered && contains(combined_axes(stmt), schedule_.cluster_axis)) finish();
      const Axes axes =
          pending(let != nullptr ? unite(domain_of(stmt), axes_of(let->value->args)) : domain_of(stmt), open);
      if ((stmt.as<Let>() || stmt.as<Fold>()) && !pending(bound[0]->axes, open).empty()) {
        for (Stmt& copy : snapshot_variables(stmt)) emit(std::move(copy));
        deferred.add(std::move(stmt));
      } else if (axes.empty()) {
        for (Block* inner : blocks_of(stmt)) {
          Deferred visible(deferred.needed_by(*inner));
          *inner = rewrite_block(std::move(*inner), open, visible);
        }
        emit(std::move(stmt));
      } else {
        Block computed = deferred.needed_by({&stmt, 1});
        computed.push_back(stmt);
        const Effects effects = effects_with_bounds(computed, declared_);
        if (sweep && (sweep->axes != axes || !can_join(effects, stmt, *sweep))) finish();
        if (!sweep) sweep = Sweep{axes};
        sweep->later.loaded.insert(effects.loaded.begin(), effects.loaded.end());
        sweep->later.stored.insert(effects.stored.begin(), effects.stored.end());
        sweep->later.bound.insert(bound.begin(), bound.end());
        add_sink(std::move(stmt), *sweep, out);
      }
    }
    finish();
    return out;
  }

 private:
  struct Sweep {
    Axes axes;
    Block body, after;
    Effects later;  // of the sweep and what follows it
  };

  Axes pending(const Axes& axes, const Axes& open) const {
    Axes looped;
    std::copy_if(axes.begin(), axes.end(), std::back_inserter(looped),
                 [&](const Axis& axis) { return ranges_.contains(axis) && !contains(open, axis); });
    return looped;
  }

  static bool depends(const Effects& effects, const Effects& later) {
    return intersects(effects.read, later.bound) || intersects(effects.read, later.assigned) ||
           intersects(effects.loaded, later.stored) || later.breaks;
  }

  static bool can_join(const Effects& effects, const Stmt& sink, const Sweep& sweep) {
    const bool declares = std::any_of(sweep.after.begin(), sweep.after.end(),
                                      [](const Stmt& stmt) { return stmt.as<Temp>() || stmt.as<WholeAxis>(); });
    return !declares && !sink.as<Print>() && !depends(effects, sweep.later) &&
           !intersects(effects.stored, sweep.later.stored) && !intersects(effects.stored, sweep.later.loaded);
  }

  /// A reduction that was put off is done again in each trip of the loops round it, so its results' axes go outside.
  static Axes outermost_first(Axes axes, const Block& needed) {
    std::ranges::stable_sort(axes, std::greater(), [&](const Axis& axis) {
      return std::ranges::count_if(needed, [&](const Stmt& stmt) {
        return !combined_axes(stmt).empty() && contains(symbols_bound(stmt)[0]->axes, axis);
      });
    });
    return axes;
  }

  /// A statement that is put off must see variables as they are now.
  static Block snapshot_variables(Stmt& stmt) {
    Block copies;
    Substitution snapshots;
    each_symbol_read(stmt, [&](const Symbol& symbol) {
      if (!symbol->is_mutable || snapshots.contains(symbol)) return;
      const Symbol copy = make_symbol(symbol->name, symbol->type, symbol->axes);
      copies.emplace_back(Let{copy, ref(symbol)}, stmt.where);
      snapshots[symbol] = ref(copy);
    });
    edit_exprs(stmt, [&](const Expr& expr) { return substitute(expr, snapshots); });
    return copies;
  }

  /// What a sweep would load, and the rest of the block needs again, is first brought into shared memory.
  void keep_on_chip(const Sweep& sweep, std::span<const Stmt> rest, const Axes& open, Deferred& deferred, Block& out) {
    const Axis& swept = sweep.axes[0];
    const Symbols again = Effects(deferred.needed_by(rest)).bound;
    const Block loading = deferred.needed_by(sweep.body);
    Block copies;
    for (const Stmt& stmt : loading) {
      const auto* let = stmt.as<Let>();
      if (let == nullptr || let->value->op != Op::load || let->value->tensor()->role == Role::on_chip) continue;
      const Symbol& symbol = let->symbol;
      if (!again.contains(symbol) || pending(symbol->axes, open) != sweep.axes) continue;
      // With room to start early, by as many elements as the narrowest type has to a boundary, and rows that span all
      // banks.
      const int64_t bytes = bytes_of(symbol->type);
      const int64_t room = ((schedule_.axes.at(swept).kept + kSweepBoundaryBytes) * bytes + 127) / 128 * 128 / bytes;
      TensorInfo info{.name = symbol->name + ".kept",
                      .type = symbol->type,
                      .role = Role::on_chip,
                      .where = stmt.where,
                      .contents = Contents::kept_row};
      std::vector<Expr> indices;
      for (const Axis& axis : with_innermost(symbol->axes, swept)) {
        const bool is_whole = declared_.contains(axis) && !contains(open, axis);
        info.shape.push_back(integer(axis == swept ? room : schedule_.axes.at(axis).tile));
        indices.push_back(axis_index(axis) - (is_whole ? declared_.at(axis).lo : ref(axis->start)));
      }
      const Tensor kept = make_tensor(std::move(info));
      out.emplace_back(Temp{kept}, stmt.where);
      copies.emplace_back(Store{kept, indices, ref(symbol), boolean(true)}, stmt.where);
      deferred.binder_of(symbol).as<Let>()->value = load(kept, indices);
    }
    if (!copies.empty()) emit_nest(sweep.axes, Deferred(loading).needed_by(copies), copies, open, out);
  }

  /// A dot that starts from a value takes over the variable of the last one to have ended.
  Symbol start_sum(const Symbol& result, const Expr& start, const Sweep& sweep, const Span& where, Block& before) {
    const Symbols taken = Writes(sweep.body).assigned;
    for (auto stmt = before.rbegin(); start && stmt != before.rend(); ++stmt) {
      const Expr value = stmt->as<Let>() ? stmt->as<Let>()->value : nullptr;
      if (!value || value->op != Op::ref || !sums_.contains(value->symbol()) || value->axes != result->axes ||
          value->type != result->type || taken.contains(value->symbol()))
        continue;
      before.emplace_back(Assign{value->symbol(), start}, where);
      return value->symbol();
    }
    Symbol sum = make_symbol(result->name, result->type, result->axes, true, result->is_named);
    before.emplace_back(Let{sum, start ? start : zero(sum->type)}, where);
    sums_.insert(sum);
    return sum;
  }

  void add_sink(Stmt stmt, Sweep& sweep, Block& before) {
    const Span where = stmt.where;
    if (const auto* let = stmt.as<Let>(); let != nullptr && let->value->op == Op::dot) {
      const std::vector<Expr>& args = let->value->args;
      const Symbol sum = start_sum(let->symbol, args.size() == 3 ? args[2] : nullptr, sweep, where, before);
      const Symbol term = make_symbol(let->symbol->name, let->symbol->type, let->value->axes);
      sweep.body.emplace_back(Let{term, with_args(let->value, {args[0], args[1]})}, where);
      sweep.body.emplace_back(Assign{sum, ref(sum) + ref(term)}, where);
      sweep.after.emplace_back(Let{let->symbol, ref(sum)}, where);
    } else if (auto* fold = stmt.as<Fold>()) {
      // Each element of a run keeps a partial result of its own, so threads meet only once, after the sweep.
      const Axes domain = domain_of(stmt);
      Expr exists = boolean(true);
      for (const Axis& axis : sweep.axes) exists = both(exists, less(axis_index(axis), ref(axis->stop)));
      std::vector<Symbol> parts;
      std::vector<Expr> values;
      for (size_t i = 0; i < fold->results.size(); ++i) {
        parts.push_back(make_symbol("partial_" + fold->results[i]->name, fold->results[i]->type, domain, true));
        before.emplace_back(Let{parts[i], fold->identities[i]}, where);
        values.push_back(select(exists, fold->values[i], fold->identities[i]));
      }
      const std::vector<Expr> next = combine(fold->combiner, refs(parts), values, where, sweep.body);
      for (size_t i = 0; i < parts.size(); ++i) sweep.body.emplace_back(Assign{parts[i], next[i]}, where);
      fold->values = refs(parts);
      sweep.after.push_back(std::move(stmt));
    } else {
      sweep.body.push_back(std::move(stmt));
    }
  }

  /// Scans one run, and joins on what the runs before it came to.
  void carry_scan(const Stmt& stmt, Block& before, Block& body) const {
    Fold scan = *stmt.as<Fold>();
    const std::vector<Symbol> results = scan.results;
    const Axis axis = scan.axes[0];
    std::vector<Symbol> carried;
    for (Symbol& result : scan.results) {
      carried.push_back(make_symbol("carried", result->type, without(result->axes, {axis}), true));
      before.emplace_back(Let{carried.back(), zero(result->type)}, stmt.where);
      result = make_symbol(result->name, result->type, result->axes);
    }
    body.emplace_back(scan, stmt.where);
    const std::vector<Expr> joined = combine(scan.combiner, refs(carried), refs(scan.results), stmt.where, body);
    const Expr is_first = equals(ref(axis->start), ranges_.at(axis).lo);
    for (size_t i = 0; i < results.size(); ++i) {
      const Symbol last = make_symbol("last", carried[i]->type, carried[i]->axes);
      body.emplace_back(Let{results[i], select(is_first, ref(scan.results[i]), joined[i])}, stmt.where);
      body.emplace_back(Let{last, reindex(ref(results[i]), axis, ref(axis->stop) - 1, nullptr)}, stmt.where);
      body.emplace_back(Assign{carried[i], ref(last)}, stmt.where);
    }
  }

  void emit_nest(const Axes& axes, Block needed, Block sinks, const Axes& open, Block& out) {
    const Axis& axis = axes.front();
    const Axes inner_open = unite(open, {axis});
    const Span where = sinks.back().where;
    Block values;
    for (Stmt& stmt : needed) {
      const auto* fold = stmt.as<Fold>();
      if (fold != nullptr && fold->is_scan() && fold->axes[0] == axis) {
        carry_scan(stmt, out, values);
      } else {
        values.push_back(std::move(stmt));
      }
    }
    Deferred deferred;
    Block body = rewrite_block(std::move(values), inner_open, deferred);
    if (axes.size() == 1) {
      append(body, std::move(sinks));
    } else {
      Block inner_needed = deferred.needed_by(sinks);
      emit_nest({axes.begin() + 1, axes.end()}, std::move(inner_needed), std::move(sinks), inner_open, body);
    }
    out.emplace_back(For{ranges_.at(axis), std::move(body)}, where);
  }

  const BlockSchedule& schedule_;
  Symbols sums_;  // of the swept dots
  std::unordered_map<Axis, WholeAxis> declared_;
  std::unordered_map<Axis, Range> ranges_;  // of the looped axes
};

}  // namespace

void sweep_whole_axes(Kernel& kernel, const Context& context) {
  each_on_host<Parallel>(kernel.body, [&](Parallel& parallel, Stmt&) {
    AxisSet looped;
    each_stmt(parallel.body, [&](const Stmt& stmt) {
      const auto* whole = stmt.as<WholeAxis>();
      if (whole == nullptr) return;
      // A sweep over what is on chip costs less than a running maximum does.
      const AxisSchedule& axis = context.schedule.at(parallel.number).axes.at(whole->axis);
      if (!axis.held && axis.kept == 0) looped.insert(whole->axis);
    });
    fuse_running_maxima(parallel.body, looped);
    chain_dots(parallel.body, looped);
    Deferred deferred;
    parallel.body = Sweeper(context.schedule.at(parallel.number)).rewrite_block(std::move(parallel.body), {}, deferred);
  });
}

}  // namespace tilec
