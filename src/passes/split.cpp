// Gives each of several blocks one part of a whole axis. A reduction over it becomes one over the block's own part, and
// then one over the parts, always in the same order.
//
//     y[n] = sum[m](x[m, n]);     ->     parallel n, part { partial[part, n] = sum[m in part's](x[m, n]); }
//                                        parallel n { y[n] = sum[parts](partial[parts, n]); }
//
// Blocks of one cluster trade their results on chip, within one launch. Otherwise each depth of reductions gets a
// launch of its own, so that no block ever waits for another.
#include <algorithm>

#include "analysis/access.h"
#include "passes/combiner.h"
#include "passes/restructure.h"
#include "passes/stage.h"
#include "passes/sweep.h"
#include "passes/tidy.h"

namespace tilec {
namespace {

bool is_scan(const Stmt& stmt) { return stmt.as<Fold>() && stmt.as<Fold>()->is_scan(); }

/// Or scans.
bool reduces(const Stmt& stmt, const Axis& axis) { return contains(combined_axes(stmt), axis); }

/// Launches are scheduled apart, so what passes between them must not depend on the size of a run.
const char* obstacle_to_scratch(const Parallel& parallel, const Axis& axis,
                                const std::unordered_map<Axis, Range>& ranges) {
  const Symbols read = Effects(parallel.body).read;
  Axes tiled;
  for (const Parallel::Level& level : parallel.levels) {
    if (const Axis& own = level.range.axis) {
      if (read.contains(own->start) || read.contains(own->stop))
        return "is in a block that reads the bounds of its runs";
      tiled.push_back(own);
    }
  }
  bool crosses_runs = false;
  each_stmt(parallel.body, [&](const Stmt& stmt) { crosses_runs |= without(tiled, combined_axes(stmt)) != tiled; });
  for (const Stmt& stmt : parallel.body) {
    if (!reduces(stmt, axis)) continue;
    const Axes kept = symbols_bound(stmt)[0]->axes;
    crosses_runs |= !without(tiled, kept).empty();
    crosses_runs |= std::any_of(kept.begin(), kept.end(), [&](const Axis& other) { return !ranges.contains(other); });
  }
  return crosses_runs ? "has results that do not belong to single elements of the block's other axes" : nullptr;
}

/// A statement's depth is the longest chain of reductions that it ends.
std::vector<int> depths_of(const Block& body, const Axis& axis) {
  std::vector<int> depths;
  std::unordered_map<Symbol, int> known;
  std::unordered_map<Axis, WholeAxis> declared;
  for (const Stmt& stmt : body) {
    if (const auto* whole = stmt.as<WholeAxis>()) declared[whole->axis] = *whole;
    const Effects effects = effects_with_bounds({stmt}, declared);
    int depth = 0;
    for (const Symbols* used : {&effects.read, &effects.assigned}) {
      for (const Symbol& symbol : *used) depth = std::max(depth, known[symbol]);
    }
    depth += reduces(stmt, axis) ? 1 : 0;
    for (const Symbols* changed : {&effects.bound, &effects.assigned}) {
      for (const Symbol& symbol : *changed) known[symbol] = std::max(known[symbol], depth);
    }
    depths.push_back(depth);
  }
  return depths;
}

class Splitter {
 public:
  Splitter(const Stmt& stmt, const Split& split, Facts& facts)
      : where_(stmt.where),
        whole_(*stmt.as<Parallel>()),
        split_(split),
        facts_(facts),
        ranges_(host_ranges(whole_, facts)) {}

  Block split(int& last_number) {
    span_ = on_host("span", split_.span);
    parts_ = on_host("parts", split_.parts);
    if (!split_.in_cluster) fuse_running_maxima(whole_.body, {split_.axis});
    depths_ = depths_of(whole_.body, split_.axis);
    for (const int depth : depths_) deepest_ = std::max(deepest_, depth);
    for (int depth = 1; depth <= deepest_ && !split_.in_cluster; ++depth) {
      add_launch(depth, --last_number);
      if (merges_apart(depth)) add_launch(depth + 1, --last_number, true);
    }
    add_launch(deepest_ + 1, whole_.number);
    return std::move(host_);
  }

 private:
  Expr on_host(const char* name, const Expr& value) {
    if (value->args.empty()) return value;
    const Symbol symbol = make_symbol(name, Scalar::index);
    facts_.learn(host_.emplace_back(Let{symbol, value}, where_));
    return ref(symbol);
  }

  /// The scratch element of a result, for one part.
  Access slot_of(const Symbol& result, const Expr& part) {
    std::vector<Expr> shape{parts_};
    std::vector<Expr> indices{part};
    const auto add = [&](const Range& range) {
      shape.push_back(maximum(range.hi - range.lo, integer(0)));
      indices.push_back((range.axis ? axis_index(range.axis) : ref(range.index)) - range.lo);
    };
    for (const Parallel::Level& level : whole_.levels) {
      if (level.range.index) add(level.range);
    }
    for (const Axis& axis : without(result->axes, {split_.axis})) add(ranges_.at(axis));
    Tensor& scratch = scratch_[result];
    if (!scratch) {
      scratch =
          make_tensor({.name = "partial_" + result->name, .type = result->type, .role = Role::scratch, .shape = shape});
      facts_.learn(host_.emplace_back(Temp{scratch}, where_));
    }
    return {scratch, indices};
  }

  /// The same reduction of the block's own part, under new names.
  static std::vector<Symbol> reduce_own_part(Stmt stmt, Block& out) {
    append(out, cloned({std::move(stmt)}, {}));
    return symbols_bound(out.back());
  }

  /// What the block's own part comes to goes to scratch: a reduction's result, or a scan's last element.
  void publish(const Stmt& stmt, Block& out) {
    const Expr position = axis_index(split_.axis);
    const Expr mask = is_scan(stmt) ? equals(position + 1, own_stop_) : boolean(true);
    const std::vector<Symbol> own = reduce_own_part(stmt, out);
    for (size_t j = 0; j < own.size(); ++j) {
      const Access slot = slot_of(symbols_bound(stmt)[j], ref(split_.part));
      out.emplace_back(Store{slot.tensor, slot.indices, ref(own[j]), mask}, stmt.where);
    }
  }

  Expr load_parts(const Symbol& result, const Span& where, Block& out) {
    const Access slot = slot_of(result, axis_index(split_.all_parts));
    return let_of(result->name + "_parts", load(slot.tensor, slot.indices), where, out);
  }

  /// Scans the parts' totals, picks what came before the block's own part, and joins that on.
  void continue_scan(const Stmt& stmt, Block& out) {
    const Fold& scan = *stmt.as<Fold>();
    const Axes kept = without(scan.results[0]->axes, scan.axes);
    Fold totals{{}, {}, {}, {split_.all_parts}, scan.combiner};
    const auto flag = [] { return make_symbol("found", Scalar::boolean); };
    Fold pick{{make_symbol("follows", Scalar::boolean, kept)},
              {equals(axis_index(split_.all_parts) + 1, ref(split_.part))},
              {boolean(false)},
              totals.axes,
              {{flag()}, {flag()}, {}, {}}};
    Combiner& picker = pick.combiner;
    picker.results.push_back(either(ref(picker.left[0]), ref(picker.right[0])));
    for (const Symbol& result : scan.results) {
      totals.values.push_back(load_parts(result, stmt.where, out));
      totals.results.push_back(make_symbol("totals", result->type, unite(kept, totals.axes)));
      pick.values.push_back(ref(totals.results.back()));
      pick.identities.push_back(zero(result->type));
      pick.results.push_back(make_symbol("before", result->type, kept));
      const Expr left = ref(picker.left.emplace_back(make_symbol("left", result->type)));
      picker.results.push_back(
          select(ref(picker.left[0]), left, ref(picker.right.emplace_back(make_symbol("right", result->type)))));
    }
    out.emplace_back(totals, stmt.where);
    out.emplace_back(pick, stmt.where);
    const std::vector<Expr> own = refs(reduce_own_part(stmt, out));
    const std::vector<Expr> joined =
        combine(scan.combiner, refs({pick.results.begin() + 1, pick.results.end()}), own, stmt.where, out);
    for (size_t i = 0; i < own.size(); ++i) {
      out.emplace_back(Let{scan.results[i], select(ref(pick.results[0]), joined[i], own[i])}, stmt.where);
    }
  }

  void merge(const Stmt& stmt, Block& out) {
    if (is_scan(stmt)) return continue_scan(stmt, out);
    const std::vector<Symbol> results = symbols_bound(stmt);
    if (merged_.contains(results[0])) {
      for (const Symbol& result : results) {
        const Access slot = slot_of(result, integer(0));
        out.emplace_back(Let{result, load(slot.tensor, slot.indices)}, stmt.where);
      }
      return;
    }
    const Scalar type = results[0]->type;
    Fold fold =
        stmt.as<Fold>() ? *stmt.as<Fold>() : Fold{results, {}, {zero(type)}, {}, simple_combiner(Op::add, type)};
    fold.axes = {split_.all_parts};
    fold.values.clear();
    if (split_.in_cluster) fold.values = refs(reduce_own_part(stmt, out));
    for (size_t i = fold.values.size(); i < results.size(); ++i)
      fold.values.push_back(load_parts(results[i], stmt.where, out));
    out.emplace_back(std::move(fold), stmt.where);
  }

  /// Every part of a later launch needs the merged results. Where that would be much of its work, it is done once.
  bool merges_apart(int depth) {
    constexpr int kElementsPerPart = 16;
    bool is_swept_again = depth < deepest_;
    each_stmt(whole_.body, [&](const Stmt& stmt) {
      is_swept_again |= (stmt.as<Store>() || stmt.as<Atomic>()) && contains(domain_of(stmt), split_.axis);
    });
    return is_swept_again && std::none_of(whole_.body.begin(), whole_.body.end(), is_scan) &&
           facts_.likely(less(span_ / kElementsPerPart, parts_));
  }

  /// The merged results take the first part's place.
  void merge_once(const Stmt& stmt, Block& out) {
    merge(stmt, out);
    for (const Symbol& result : symbols_bound(stmt)) {
      const Access slot = slot_of(result, integer(0));
      out.emplace_back(Store{slot.tensor, slot.indices, ref(result), boolean(true)}, stmt.where);
      merged_.insert(result);
    }
  }

  void add_launch(int depth, int number, bool only_merges = false) {
    const bool is_last = depth > deepest_ && !only_merges;
    Parallel parallel{number, whole_.levels, {}};
    Block& body = parallel.body;
    body.emplace_back(WholeAxis{split_.all_parts, integer(0), parts_}, where_);
    for (size_t i = 0; i < whole_.body.size(); ++i) {
      const Stmt& stmt = whole_.body[i];
      if (const auto* axis = stmt.as<WholeAxis>(); axis != nullptr && axis->axis == split_.axis) {
        const Expr start = axis->lo + ref(split_.part) * span_;
        own_stop_ = start + minimum(span_, axis->hi - start);
        body.emplace_back(WholeAxis{axis->axis, start, own_stop_}, stmt.where);
      } else if (reduces(stmt, split_.axis) && depths_[i] < depth) {
        const bool is_first_merge = only_merges && depths_[i] + 1 == depth;
        is_first_merge ? merge_once(stmt, body) : merge(stmt, body);
      } else if (reduces(stmt, split_.axis) && depths_[i] == depth) {
        if (!only_merges) publish(stmt, body);
      } else if (depths_[i] < depth) {
        // Anything deeper must wait: a loop that saw only one part's result might never end.
        // A check is made in the first launch that can make it, and everything else in the last.
        const bool checks = split_.in_cluster || (depths_[i] + 1 == depth && !only_merges);
        Block kept{stmt};
        each_block(kept, [&](Block& block) {
          std::erase_if(block, [&](const Stmt& s) {
            return s.as<Check>() ? !checks : (s.as<Store>() || s.as<Atomic>()) && !is_last;
          });
        });
        append(body, std::move(kept));
      }
    }
    if (split_.scattered) body = traded_at_once(body);
    remove_dead(body);
    // What made an axis held may be in another launch.
    if (!split_.in_cluster) separate_nested_sweeps(parallel);
    bool has_parts = split_.in_cluster || (!is_last && !only_merges);
    each_stmt(body, [&](const Stmt& stmt) { has_parts |= contains(domain_of(stmt), split_.axis); });
    if (has_parts) {
      // Each launch starts with the parts that the last one has left in the cache.
      parallel.levels.insert(split_.in_cluster ? parallel.levels.end() : parallel.levels.begin(),
                             {{}, {split_.part, nullptr, integer(0), parts_, 0, !split_.in_cluster && depth % 2 == 0}});
      if (is_last) each_block(body, [&](Block& block) { leave_to_first_part(block); });
    } else {
      std::erase_if(
          body, [&](const Stmt& stmt) { return stmt.as<WholeAxis>() && stmt.as<WholeAxis>()->axis == split_.axis; });
    }
    host_.emplace_back(std::move(parallel), where_);
  }

  /// Brings all merges together as one. The scattered axis is shorter from there on, so what came before is done again.
  Block traded_at_once(const Block& body) const {
    Block before;
    Block after;
    Fold merged{{}, {}, {}, {split_.all_parts}, {}};
    const auto extend = [](auto& all, const auto& more) { all.insert(all.end(), more.begin(), more.end()); };
    const std::vector<int> depths = depths_of(body, split_.all_parts);
    for (size_t i = 0; i < body.size(); ++i) {
      if (reduces(body[i], split_.all_parts)) {
        const Fold& fold = *body[i].as<Fold>();
        extend(merged.results, fold.results);
        extend(merged.values, fold.values);
        extend(merged.identities, fold.identities);
        extend(merged.combiner.left, fold.combiner.left);
        extend(merged.combiner.right, fold.combiner.right);
        extend(merged.combiner.lets, fold.combiner.lets);
        extend(merged.combiner.results, fold.combiner.results);
        continue;
      }
      if (depths[i] == 0) before.push_back(body[i]);
      if (!body[i].as<WholeAxis>() && (depths[i] > 0 || !body[i].as<Check>())) after.push_back(body[i]);
    }
    before.emplace_back(std::move(merged), where_);
    append(before, cloned(std::move(after), {}));
    return before;
  }

  void leave_to_first_part(Block& block) const {
    for (Stmt& stmt : block) {
      Expr* mask = stmt.as<Store>() ? &stmt.as<Store>()->mask : stmt.as<Atomic>() ? &stmt.as<Atomic>()->mask : nullptr;
      if (mask != nullptr && !contains(domain_of(stmt), split_.scattered ? split_.scattered : split_.axis))
        *mask = both(*mask, equals(ref(split_.part), integer(0)));
    }
  }

  Span where_;
  Parallel whole_;
  const Split& split_;
  Facts& facts_;
  std::unordered_map<Axis, Range> ranges_;
  Expr span_, parts_, own_stop_;
  std::vector<int> depths_;  // of the body's statements
  int deepest_ = 0;
  std::unordered_map<Symbol, Tensor> scratch_;
  Symbols merged_;  // results that a launch of their own has merged
  Block host_;
};

}  // namespace

std::unordered_map<Axis, Range> host_ranges(const Parallel& parallel, const Facts& facts) {
  std::unordered_map<Axis, Range> ranges;
  const auto add = [&](const Range& range) {
    if (range.axis && facts.knows(range.lo) && facts.knows(range.hi)) ranges[range.axis] = range;
  };
  for (const Parallel::Level& level : parallel.levels) add(level.range);
  for (const Stmt& stmt : parallel.body) {
    if (const auto* whole = stmt.as<WholeAxis>()) add({nullptr, whole->axis, whole->lo, whole->hi});
  }
  return ranges;
}

const char* obstacle_to_splitting(const Parallel& parallel, const Axis& axis, bool in_cluster, const Facts& facts) {
  const std::unordered_map<Axis, Range> ranges = host_ranges(parallel, facts);
  if (!ranges.contains(axis)) return "is declared in a loop or a branch, or has bounds that only the device knows";
  for (const Parallel::Level& level : parallel.levels) {
    if (!facts.knows(level.range.lo) || !facts.knows(level.range.hi))
      return "is in a block whose ranges only the device knows";
  }
  const Effects effects(parallel.body);
  const char* obstacle = nullptr;
  Tensors stored;
  size_t reductions = 0;
  each_stmt(parallel.body, [&](const Stmt& stmt) {
    const auto* store = stmt.as<Store>();
    const auto* atomic = stmt.as<Atomic>();
    const auto* let = stmt.as<Let>();
    reductions += reduces(stmt, axis) ? 1 : 0;
    if (reduces(stmt, axis) && (let != nullptr ? let->value->op != Op::dot : in_cluster && is_scan(stmt))) {
      obstacle = "is sorted, reindexed or scanned";
    }
    // Parts run in no order, and each computes all that does not have the axis.
    const bool is_ordered =
        (store != nullptr && (!stored.insert(store->tensor).second || effects.loaded.contains(store->tensor))) ||
        (atomic != nullptr && (!stored.insert(atomic->tensor).second || effects.read.contains(atomic->old)));
    const bool reads_atomics =
        let != nullptr && let->value->op == Op::load && effects.stored.contains(let->value->tensor());
    const bool repeats = (stmt.as<For>() || stmt.as<While>()) && !Writes(stmt).stored.empty();
    if (is_ordered || reads_atomics || repeats || stmt.as<Print>())
      obstacle = "is in a block that prints, or whose accesses have an order";
  });
  if (std::cmp_not_equal(reductions, std::count_if(parallel.body.begin(), parallel.body.end(),
                                                   [&](const Stmt& s) { return reduces(s, axis); }))) {
    return "is reduced inside a loop or a branch";
  }
  return obstacle != nullptr || in_cluster ? obstacle : obstacle_to_scratch(parallel, axis, ranges);
}

bool may_scatter(const Parallel& parallel, const Axis& split, const Facts& facts) {
  if (obstacle_to_scratch(parallel, split, host_ranges(parallel, facts)) != nullptr) return false;
  Axes tiled;
  for (const Parallel::Level& level : parallel.levels) {
    if (level.range.axis) tiled.push_back(level.range.axis);
  }
  const std::vector<int> depths = depths_of(parallel.body, split);
  for (size_t i = 0; i < depths.size(); ++i) {
    const Stmt& stmt = parallel.body[i];
    // What follows the reductions is elementwise, and all that is written follows them. Any other dot would be done
    // after the trade, for which its producer would have to have ended; and no axis may be declared a second time.
    bool is_repeatable = true;
    each_stmt(stmt, [&](const Stmt& inner) {
      is_repeatable &= !(inner.as<Let>() && inner.as<Let>()->value->op == Op::dot) &&
                       !(inner.as<For>() && inner.as<For>()->range.axis) &&
                       (!inner.as<WholeAxis>() || stmt.as<WholeAxis>());
    });
    const bool suits = reduces(stmt, split) ? depths[i] == 1 && without(symbols_bound(stmt)[0]->axes, tiled).empty()
                       : depths[i] == 0     ? Writes(stmt).stored.empty() && !stmt.as<Temp>() && is_repeatable
                                            : !stmt.as<WholeAxis>() && blocks_of(stmt).empty() &&
                                                  combined_axes(stmt).empty() && !contains(domain_of(stmt), split);
    if (!suits) return false;
  }
  return std::count(depths.begin(), depths.end(), 1) != 0;
}

Block split_axis(const Stmt& parallel, const Split& split, Facts& facts, int& last_number) {
  return Splitter(parallel, split, facts).split(last_number);
}

}  // namespace tilec
