// Gives every axis a constant size, and says with masks what ranges and tensors' bounds meant.
//
//     for k in tiles(K) { s += sum[k](x[k]); }
//  -> for k0 in 0..K step 64 { s += sum[k](k0 + k < K ? x[k0 + k where k0 + k < K] : 0); }
//
// Past the end of its range a value holds junk. A load is masked only to stay inside its tensor; reductions, dots,
// stores and checks mask the junk themselves. Axes of one element vanish. Reindexing and sorting go through shared
// memory.
#include <algorithm>

#include "analysis/access.h"
#include "passes/combiner.h"
#include "passes/grid.h"
#include "passes/stage.h"
#include "passes/sweep.h"

namespace tilec {
namespace {

std::string escape_percents(const std::string& label) {
  std::string escaped;
  for (const char c : label) escaped.append(c == '%' ? 2 : 1, c);
  return escaped;
}

class Tiler {
 public:
  Tiler(const Block& body, const BlockSchedule& schedule, Bounds& bounds, HostValues& host)
      : schedule_(schedule), bounds_(bounds), host_(host) {
    each_stmt(body, [&](const Stmt& stmt) {
      const auto* let = stmt.as<Let>();
      if (let == nullptr || let->value->op != Op::dot) return;
      for (const Expr& operand : let->value->args)
        depths_[operand->symbol()] = unite(depths_[operand->symbol()], let->value->contracted());
    });
  }

  Block lasting;  // declarations of what other blocks may write to at any time

  Expr convert(const Expr& expr) const {
    return rewrite(expr, [&](const Expr& part) -> Expr {
      if (part->op == Op::axis_index) return runs_.at(part->axis()).index;
      if ((part->op == Op::div || part->op == Op::mod) && part->type == Scalar::index) return divided(part);
      const auto found = part->op == Op::ref ? values_.find(part->symbol()) : values_.end();
      return found == values_.end() ? nullptr : found->second;
    });
  }

  void convert_block(const Block& block, Block& out) {
    for (const Stmt& stmt : block) {
      where_ = stmt.where;
      std::visit([&](const auto& node) { add(node, out); }, stmt.node);
    }
  }

  void enter(const Range& range, const Expr& run, Block& out) {
    const Expr lo = bound(range.lo);
    const int64_t length = run_length(range, schedule_);
    Expr offset = run * length;
    if (range.axis && schedule_.axes.at(range.axis).ends_whole)
      offset = minimum(offset, bound(maximum(range.hi - range.lo - length, integer(0))));
    const Expr start = let(start_name(range), lo + offset, out);
    open(range, start, bound(range.hi), out);
  }

 private:
  struct Run {
    Expr start, stop, index, exists;
  };

  /// A divisor that the host knows is computed there, and once it is known to be positive the machine's own division
  /// serves.
  Expr divided(const Expr& division) const {
    const Expr& dividend = division->args[0];
    Facts& facts = bounds_.facts();
    if (division->args[1]->op == Op::constant || !facts.knows(division->args[1]) || facts.knows(dividend))
      return nullptr;
    const Expr divisor = host_.named("divisor", division->args[1], where_);
    return make(division->op, {dividend, divisor},
                bounds_.interval(dividend).lo >= 0 && facts.holds(less(integer(0), divisor)));
  }

  static std::string start_name(const Range& range) { return range.axis ? range.name() + "0" : range.name(); }

  template <class Node>
  void emit(Node node, Block& out) {
    bounds_.learn(out.emplace_back(std::move(node), where_));
  }

  /// A named scalar, which is not written into its readers.
  Expr let(const std::string& name, const Expr& value, Block& out) {
    const Symbol symbol = make_symbol(name, value->type, {}, false, true);
    emit(Let{symbol, value}, out);
    return ref(symbol);
  }

  Expr bound(const Expr& expr) { return host_.named("bound", convert(expr), where_); }

  /// Null for an axis of one element.
  Axis sized(const Axis& axis) {
    const auto [entry, is_new] = sized_.try_emplace(axis);
    const AxisSchedule& own = schedule_.axes.at(axis);
    if (is_new && own.size > 1) entry->second = make_axis(axis->name, axis->where, own.size, own.ignores_overhang);
    return entry->second;
  }

  Axes sized(const Axes& axes) {
    Axes all;
    for (const Axis& axis : axes) {
      if (Axis kept = sized(axis)) all = unite(all, {kept});
    }
    return all;
  }

  Expr offset_in_run(const Axis& axis) { return sized(axis) ? axis_index(sized(axis)) : integer(0); }

  Symbol declare(const Symbol& symbol) {
    Symbol fresh = make_symbol(symbol->name, symbol->type, sized(symbol->axes), symbol->is_mutable, symbol->is_named);
    values_[symbol] = ref(fresh);
    return fresh;
  }

  void open(const Range& range, const Expr& start, const Expr& hi, Block& out) {
    if (range.index) {
      values_[range.index] = start;
      return;
    }
    const Expr length = integer(run_length(range, schedule_));
    const Expr stop = let(range.name() + "_stop", minimum(start + length, hi), out);
    const Expr offset = offset_in_run(range.axis);
    const Expr exists =
        sized(range.axis) ? both(less(start + offset, hi), bounds_.simplified(less(offset, length))) : boolean(true);
    runs_[range.axis] = {start, stop, start + offset, exists};
    values_[range.axis->start] = start;
    values_[range.axis->stop] = stop;
  }

  Expr exists(const Axes& axes) const {
    Expr all = boolean(true);
    for (const Axis& axis : axes) {
      if (const auto run = runs_.find(axis); run != runs_.end()) all = both(all, run->second.exists);
    }
    return all;
  }

  /// Converts indices to stored ones, and adds to the mask whatever bounds it does not already imply.
  std::vector<Expr> locate(const Tensor& tensor, const std::vector<Expr>& checked, Expr& mask) {
    std::vector<Expr> indices;
    for (size_t d = 0; d < checked.size(); ++d) {
      indices.push_back(convert(checked[d]));
      if (d + 1 == checked.size() && tensor->contents == Contents::kept_row) {
        // It lies as the sweep that filled it was skewed, so that its vectors are aligned too.
        indices[d] = indices[d] + kept_skews_.try_emplace(tensor, skew_).first->second;
      }
      for (const Expr& inside : {at_most(integer(0), indices[d]), less(indices[d], tensor->shape[d])}) {
        if (!bounds_.proves(inside, mask)) mask = both(mask, inside);
      }
    }
    return stored_indices(*tensor, indices);
  }

  Expr reindexed(const Expr& expr, Block& out) {
    const Run& run = runs_.at(expr->axis());
    const Expr value = convert(expr->args[0]);
    const Expr index = convert(expr->args[1]);
    const Expr inside = both(at_most(run.start, index), less(index, run.stop));
    const Axis axis = sized(expr->axis());
    if (!contains(value->axes, axis)) return select(inside, value, convert(expr->args[2]));
    if (index->axes.empty()) {
      // Only the threads that have the one element need store anything.
      const Buffer picked("picked", value->type, without(value->axes, {axis}), where_, out);
      emit(Store{picked.tensor, picked.indices(), value, equals(run.index, index)}, out);
      return load(picked.tensor, picked.indices(), inside, convert(expr->args[2]));
    }
    const Buffer buffer("moved", value->type, value->axes, where_, out);
    emit(buffer.store(value), out);
    return load(buffer.tensor, buffer.indices({{axis, index - run.start}}), inside, convert(expr->args[2]));
  }

  Expr sorted(const Expr& expr, Block& out) {
    const Run& run = runs_.at(expr->axis());
    const Axis axis = sized(expr->axis());
    return axis ? run.start + sorted_positions(convert(expr->args[0]), axis, run.stop - run.start, where_, out)
                : run.start;
  }

  Expr multiplied(const Expr& expr, Block& out) {
    // Junk on one side is not cancelled by a zero on the other: it may be a NaN.
    const auto padded = [&](const Expr& operand) {
      // Matrix units read a 16-bit tile either way round, so its dots all get the same one.
      const Expr inside = exists(bits_of(operand->type) == 16 ? depths_.at(operand->symbol()) : expr->contracted());
      return let_of(operand->symbol()->name, select(inside, convert(operand), zero(operand->type)), where_, out);
    };
    const Expr a = padded(expr->args[0]);
    const Expr b = padded(expr->args[1]);
    const Axes axes = sized(expr->contracted());
    return axes.empty() ? cast(expr->type, a) * cast(expr->type, b) : dot(axes, a, b);
  }

  Expr from_every_block(const Expr& value, const Axes& axes, Block& out) {
    const Axis rank = sized(schedule_.cluster_axis);
    const Buffer buffer("traded", value->type, with_innermost(unite(axes, {rank}), rank), where_, lasting, rank->size);
    emit(Store{buffer.tensor, buffer.indices({{rank, values_.at(schedule_.cluster_rank)}}), value, boolean(true)}, out);
    return let_of("parts", load(buffer.tensor, buffer.indices()), where_, out);
  }

  /// Each block of the cluster is sent everybody's values for its own share of an axis, and keeps to that share.
  void scatter(const Fold& fold, Block& out) {
    const Axis wide = sized(schedule_.scattered);
    const Axis rank = sized(schedule_.cluster_axis);
    const Axis share = make_axis(wide->name, wide->where, wide->size / rank->size);
    const Expr own_rank = values_.at(schedule_.cluster_rank);
    std::vector<Buffer> buffers;
    for (size_t i = 0; i < fold.values.size(); ++i) {
      Axes order = sized(fold.results[i]->axes);
      std::replace(order.begin(), order.end(), wide, share);
      order.insert(order.begin(), rank);
      const Buffer& buffer = buffers.emplace_back("traded", fold.values[i]->type, order, where_, lasting, rank->size);
      const std::vector<Expr> slot = buffer.indices({{rank, own_rank}, {share, axis_index(wide) % share->size}});
      emit(Store{buffer.tensor, slot, fold.values[i], boolean(true)}, out);
    }
    Run& run = runs_.at(schedule_.scattered);
    const Expr offset = let(wide->name + "_share", own_rank * share->size, out) + axis_index(share);
    const auto narrowed = [&](const Expr& part) { return same(part, axis_index(wide)) ? offset : nullptr; };
    run.index = rewrite(run.index, narrowed);
    run.exists = rewrite(run.exists, narrowed);
    sized_[schedule_.scattered] = share;
    std::erase_if(values_, [&](const auto& entry) { return contains(entry.second->axes, wide); });
    std::vector<Expr> total;
    for (int from = 0; from < rank->size; ++from) {
      std::vector<Expr> part;
      for (const Buffer& buffer : buffers)
        part.push_back(let_of("part", load(buffer.tensor, buffer.indices({{rank, integer(from)}})), where_, out));
      total = from == 0 ? part : combine(fold.combiner, total, part, where_, out);
    }
    for (size_t i = 0; i < total.size(); ++i) emit(Let{declare(fold.results[i]), total[i]}, out);
  }

  /// A sweep asks whether an element exists by comparing its index with the run's end.
  Expr with_existence(const Expr& expr) {
    return convert(rewrite(expr, [&](const Expr& part) -> Expr {
      if (part->op != Op::lt || part->args[0]->op != Op::axis_index) return nullptr;
      const Axis& axis = part->args[0]->axis();
      if (!same(part->args[1], ref(axis->stop))) return nullptr;
      const Symbol stand_in = make_symbol("exists", Scalar::boolean);
      values_[stand_in] = runs_.at(axis).exists;
      return ref(stand_in);
    }));
  }

  void add(const Let& let, Block& out) {
    const Expr& checked = let.value;
    Expr value;
    if (checked->op == Op::load) {
      // Junk must still be a value of its type, and a byte that was never written may be neither true nor false.
      const bool may_be_invalid = checked->type == Scalar::boolean && checked->tensor()->role != Role::input;
      Expr mask = may_be_invalid ? exists(checked->axes) : boolean(true);
      const std::vector<Expr> indices = locate(checked->tensor(), checked->indices(), mask);
      value = load(checked->tensor(), indices, mask, convert(checked->fill()));
    } else if (checked->op == Op::reindex) {
      value = reindexed(checked, out);
    } else if (checked->op == Op::argsort) {
      value = sorted(checked, out);
    } else if (checked->op == Op::dot) {
      value = multiplied(checked, out);
    } else if (value = with_existence(checked);
               !let.symbol->is_mutable && let.symbol->axes.empty() && !value->args.empty()) {
      value = host_.named(let.symbol->name, value, where_);
      if (bounds_.facts().knows(value)) return static_cast<void>(values_[let.symbol] = value);
    }
    emit(Let{declare(let.symbol), value}, out);
  }

  void add(const Assign& assign, Block& out) {
    emit(Assign{values_.at(assign.symbol)->symbol(), with_existence(assign.value)}, out);
  }

  void add(Fold fold, Block& out) {
    const Expr inside = fold.axes[0] == schedule_.cluster_axis ? boolean(true) : exists(fold.axes);
    for (Let& let : fold.combiner.lets) let.value = convert(let.value);
    for (auto* exprs : {&fold.values, &fold.identities, &fold.combiner.results}) {
      for (Expr& expr : *exprs) expr = convert(expr);
    }
    for (size_t i = 0; i < fold.identities.size(); ++i)
      fold.values[i] = select(inside, fold.values[i], fold.identities[i]);
    if (fold.axes[0] == schedule_.cluster_axis) {
      if (schedule_.scattered) return scatter(fold, out);
      for (size_t i = 0; i < fold.values.size(); ++i)
        fold.values[i] = from_every_block(fold.values[i], sized(fold.results[i]->axes), out);
    }
    for (Symbol& result : fold.results) result = declare(result);
    fold.axes = sized(fold.axes);
    if (!fold.axes.empty()) return emit(std::move(fold), out);
    for (size_t i = 0; i < fold.results.size(); ++i) emit(Let{fold.results[i], fold.values[i]}, out);
  }

  void add(const Store& store, Block& out) {
    Expr mask = both(exists(unite(axes_of(store.indices), axes_of({store.value, store.mask}))), convert(store.mask));
    const std::vector<Expr> indices = locate(store.tensor, store.indices, mask);
    emit(Store{store.tensor, indices, convert(store.value), mask}, out);
  }

  void add(const Atomic& atomic, Block& out) {
    Expr mask = both(exists(atomic.old->axes), convert(atomic.mask));
    const std::vector<Expr> indices = locate(atomic.tensor, atomic.indices, mask);
    const Expr expected = atomic.expected ? convert(atomic.expected) : nullptr;
    emit(Atomic{declare(atomic.old), atomic.op, atomic.tensor, indices, convert(atomic.value), mask, expected}, out);
  }

  void add(const Check& check, Block& out) {
    const Expr condition = either(negation(exists(check.axes)), convert(check.condition));
    emit(Check{condition, condition->axes, check.message}, out);
  }

  void add(const Print& print, Block& out) {
    const Axes axes = axes_of(print.values);
    Print lines{escape_percents(print.label), {exists(axes)}};
    std::vector<std::string> coordinates;
    for (const Axis& axis : axes) {
      coordinates.push_back(escape_percents(axis->name) + "=%lld");
      lines.values.push_back(runs_.at(axis).index);
    }
    if (!axes.empty()) lines.label += " [" + join(coordinates) + "]";
    for (const Expr& value : print.values) {
      const Scalar shown = is_float(value->type) ? Scalar::f64 : value->type == Scalar::u64 ? Scalar::u64 : Scalar::i64;
      lines.label += shown == Scalar::f64   ? (value->type == shown ? " %.17g" : " %.9g")
                     : shown == Scalar::u64 ? " %llu"
                                            : " %lld";
      lines.values.push_back(cast(shown, convert(value)));
    }
    lines.label += '\n';
    emit(std::move(lines), out);
  }

  void add(const If& branch, Block& out) {
    Stmt stmt(If{convert(branch.condition), {}, {}}, where_);
    convert_block(branch.then, stmt.as<If>()->then);
    convert_block(branch.otherwise, stmt.as<If>()->otherwise);
    out.push_back(std::move(stmt));
  }

  void add(const While& loop, Block& out) {
    Stmt stmt(While{}, where_);
    convert_block(loop.body, stmt.as<While>()->body);
    out.push_back(std::move(stmt));
  }

  /// How far past a 16-byte boundary a sweep's chief row starts: the one that is stored, else kept, else loaded.
  Expr skew_of(const For& sweep, const Expr& first) {
    const Axis& axis = sweep.range.axis;
    const Effects effects(sweep.body);
    std::vector<Access> rows;
    Expr kept;
    each_stmt(sweep.body, [&](const Stmt& stmt) {
      for (const Access& access : accesses_of(stmt)) {
        if (!contains(axes_of(access.indices), axis)) continue;
        if (!access.is_on_chip()) rows.push_back(access);
        if (!kept && kept_skews_.contains(access.tensor)) kept = kept_skews_.at(access.tensor);
      }
    });
    if (effects.read.contains(axis->start)) return nullptr;
    // A shifted store costs more than a shifted load does.
    std::stable_partition(rows.begin(), rows.end(), [](const Access& access) { return access.writes; });
    if (rows.empty() || (kept && !rows[0].writes)) return kept && !integer_value(kept) ? kept : nullptr;
    const Tensor& tensor = rows[0].tensor;
    Facts& facts = bounds_.facts();
    const std::optional<size_t> unit = unit_dimension(tensor, facts);
    if (!unit || !tensor->encoding.empty() || bits_of(tensor->type) < 8 ||
        !integer_value(stride_of(tensor, *unit, facts)))
      return nullptr;
    std::vector<Expr> start;
    for (const Expr& index : rows[0].indices) {
      if (start.size() == *unit ? !same(index, axis_index(axis))
                                : !is_stable(index) || effects.changes(index) || !sized(index->axes).empty() ||
                                      std::any_of(index->axes.begin(), index->axes.end(),
                                                  [&](const Axis& a) { return !runs_.contains(a); })) {
        return nullptr;
      }
      start.push_back(start.size() == *unit ? first : convert(index));
    }
    const int vector = kVectorBytes / bytes_of(tensor->type);
    const Expr place = place_in_memory(tensor, start, facts);
    return bounds_.multiple_of(Linear(place), vector) ? nullptr
                                                      : place % (kSweepBoundaryBytes / bytes_of(tensor->type));
  }

  /// Where a range ends at the lesser of two places, one that falls between runs cuts no run short.
  Expr end_within_runs(const Expr& lo, const Expr& hi, int64_t step) const {
    for (const auto& [atom, factor] : Linear(hi).terms) {
      for (size_t side = 0; side < 2 && atom->op == Op::min && factor == 1; ++side) {
        const auto ending_at = [&](size_t which) { return Linear(hi).without(atom).plus(Linear(atom->args[which])); };
        const Expr other = ending_at(1 - side).expr();
        if (bounds_.multiple_of(ending_at(side).plus(Linear(lo), -1), step) && !bounds_.may_wrap(other)) return other;
      }
    }
    return hi;
  }

  void add(const For& serial, Block& out) {
    const Range& range = serial.range;
    const Expr first = bound(range.lo);
    const Expr skew = range.axis && schedule_.axes.at(range.axis).may_start_early ? skew_of(serial, first) : nullptr;
    const Expr outer_skew = std::exchange(skew_, skew ? let(range.name() + "_skew", skew, out) : integer(0));
    const Expr lo = first - skew_;
    const Expr hi = bound(range.hi);
    const int64_t step = run_length(range, schedule_);
    const auto pinned = schedule_.loops.find(range.name());
    const LoopSchedule choices = pinned == schedule_.loops.end() ? LoopSchedule() : pinned->second;
    const Symbol index = make_symbol(range.reverse ? "counter" : start_name(range), Scalar::index);
    Stmt stmt(
        Loop{index, lo, hi, integer(step), {}, choices.unroll, choices.stages != 0 ? choices.stages : schedule_.stages},
        where_);
    bounds_.learn(stmt);
    Block& body = stmt.as<Loop>()->body;
    Expr start = ref(index);
    if (range.reverse) start = let(start_name(range), lo + maximum((hi - 1 - start) / step, integer(0)) * step, body);
    open(range, start, end_within_runs(lo, hi, step), body);
    if (skew) runs_[range.axis].exists = both(at_most(first, runs_[range.axis].index), runs_[range.axis].exists);
    convert_block(serial.body, body);
    runs_.erase(range.axis);
    skew_ = outer_skew;
    out.push_back(std::move(stmt));
  }

  void add(const WholeAxis& whole, Block&) {
    const Expr lo = bound(whole.lo);
    const Expr hi = bound(whole.hi);
    const Expr index = lo + offset_in_run(whole.axis);
    runs_[whole.axis] = {lo, minimum(hi, lo + schedule_.axes.at(whole.axis).size), index, less(index, hi)};
  }

  void add(const Temp& temp, Block& out) { emit(temp, out); }
  void add(const Break& leave, Block& out) { emit(leave, out); }

  template <class Node>
  void add(const Node&, Block&) {
    throw InternalError("a statement that is not of the checked form");
  }

  const BlockSchedule& schedule_;
  Bounds& bounds_;
  HostValues& host_;
  Span where_;
  Substitution values_;
  std::unordered_map<Axis, Axis> sized_;
  std::unordered_map<Axis, Run> runs_;
  std::unordered_map<Symbol, Axes> depths_;  // that dots contract an operand over
  Expr skew_ = integer(0);                   // of the innermost sweep
  std::unordered_map<Tensor, Expr> kept_skews_;
};

}  // namespace

void tile_axes(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_with_host_values(kernel, bounds, [&](Stmt& stmt, HostValues& host) {
    const auto* parallel = stmt.as<Parallel>();
    if (parallel == nullptr) return;
    Tiler tiler(parallel->body, context.schedule.at(parallel->number), bounds, host);
    const GridClient client{[&](const Expr& expr) { return tiler.convert(expr); },
                            [&](const Block& checked, Block& to) { tiler.convert_block(checked, to); },
                            [&](const Range& range, const Expr& run, Block& to) { tiler.enter(range, run, to); }};
    Launch launch = build_grid(*parallel, stmt.where, kernel.cores, context, bounds, host, client);
    launch.body.insert(launch.body.begin(), tiler.lasting.begin(), tiler.lasting.end());
    const int number = parallel->number;
    launch.name =
        number == 1 ? kernel.name : text("{}_{}{}", kernel.name, number < 0 ? "step" : "block", std::abs(number));
    stmt.node = std::move(launch);
  });
}

}  // namespace tilec
