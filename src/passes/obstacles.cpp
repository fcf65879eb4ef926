// Looping over an axis computes each of its values again wherever it is needed. This finds where that would be wrong.
#include <algorithm>

#include "analysis/access.h"
#include "analysis/effects.h"
#include "passes/sweep.h"

namespace tilec {
namespace {

constexpr int64_t kShortScan = 256;

class Finder {
 public:
  explicit Finder(const Block& body) : uses_(count_uses(body)), stored_(Writes(body).stored) { walk(body); }

  std::unordered_map<Axis, Obstacle> obstacles;

 private:
  /// A load from a tensor that the block also stores to.
  struct Snapshot {
    Access access;
    Axes axes;             // the whole axes that lead from it to the value
    size_t stores_before;  // of `stores_`
    size_t loop_depth;
  };

  void block_axes(const Axes& axes, const char* reason, const Span& where) {
    for (const Axis& axis : among(axes, whole_)) obstacles.emplace(axis, Obstacle{reason, where});
  }

  /// A run of a sweep may overwrite just the elements that it has loaded itself.
  static bool overwrites_only_itself(const Stmt& stmt, const Snapshot& snapshot) {
    const auto* store = stmt.as<Store>();
    const std::vector<Expr>& indices = snapshot.access.indices;
    if (store == nullptr ||
        !std::equal(indices.begin(), indices.end(), store->indices.begin(), store->indices.end(), same))
      return false;
    return std::all_of(indices.begin(), indices.end(), is_stable) &&
           std::all_of(snapshot.axes.begin(), snapshot.axes.end(), [&](const Axis& axis) {
             return std::any_of(indices.begin(), indices.end(), [&](const Expr& index) {
               return Linear(index).without(axis_index(axis)).expr()->axes.empty() && !index->axes.empty();
             });
           });
  }

  bool is_spoilt(const Snapshot& snapshot, const Stmt& reader) const {
    const Tensor& tensor = snapshot.access.tensor;
    if (std::find(stores_.begin() + static_cast<std::ptrdiff_t>(snapshot.stores_before), stores_.end(), tensor) !=
        stores_.end())
      return true;
    if (loops_.size() > snapshot.loop_depth && loops_[snapshot.loop_depth].contains(tensor)) return true;
    return Writes(reader).stored.contains(tensor) && !overwrites_only_itself(reader, snapshot);
  }

  void follow_loads(const Stmt& stmt) {
    std::vector<Snapshot> read;
    Symbols seen;
    each_symbol_read(stmt, [&](const Symbol& symbol) {
      const auto found = snapshots_.find(symbol);
      if (found == snapshots_.end() || !seen.insert(symbol).second) return;
      for (const Snapshot& snapshot : found->second) {
        const auto is_same = [&](const Snapshot& other) {
          return other.access.mask == snapshot.access.mask && other.access.indices == snapshot.access.indices &&
                 other.stores_before == snapshot.stores_before && other.access.tensor == snapshot.access.tensor &&
                 other.axes == snapshot.axes;
        };
        if (std::none_of(read.begin(), read.end(), is_same)) read.push_back(snapshot);
      }
    });
    for (Snapshot& snapshot : read) {
      snapshot.axes = unite(snapshot.axes, among(domain_of(stmt), whole_));
      if (is_spoilt(snapshot, stmt))
        block_axes(snapshot.axes, "has values that are loaded before a store and used after it", stmt.where);
    }
    for (const Access& access : accesses_of(stmt)) {
      if (access.writes) stores_.push_back(access.tensor);
      if (!access.writes && stored_.contains(access.tensor)) {
        read.push_back({access, among(domain_of(stmt), whole_), stores_.size(), loops_.size()});
      }
    }
    for (const Symbol& symbol : symbols_bound(stmt)) {
      if (!read.empty() && !among(symbol->axes, whole_).empty()) snapshots_[symbol] = read;
    }
  }

  void walk(const Block& block) {
    for (const Stmt& stmt : block) {
      if (const auto* whole = stmt.as<WholeAxis>()) {
        whole_.insert(whole->axis);
        const std::optional<int64_t> length = integer_value(Linear(whole->hi - whole->lo).expr());
        if (length && *length <= kShortScan) short_.insert(whole->axis);
      }
      if (const auto* let = stmt.as<Let>()) {
        if (let->symbol->is_mutable)
          block_axes(let->symbol->axes, "is carried round a loop or out of a branch", stmt.where);
        if (let->value->op == Op::reindex) block_axes({let->value->axis()}, "is read at other indices", stmt.where);
        if (let->value->op == Op::argsort) block_axes({let->value->axis()}, "is sorted", stmt.where);
      }
      if (const auto* atomic = stmt.as<Atomic>(); atomic != nullptr && uses_.contains(atomic->old)) {
        block_axes(atomic->old->axes, "has the results of an atomic", stmt.where);
      }
      if (const auto* fold = stmt.as<Fold>(); fold != nullptr && fold->is_scan() && whole_.contains(fold->axes[0])) {
        // A scan that is held carries nothing from run to run.
        const Axes others = among(without(domain_of(stmt), fold->axes), whole_);
        if (!others.empty() && short_.contains(fold->axes[0])) {
          block_axes(fold->axes, "is scanned beside another whole axis", stmt.where);
        } else {
          block_axes(others, "is carried along a scan", stmt.where);
        }
      }
      const bool is_loop = stmt.as<For>() || stmt.as<While>();
      if (is_loop) loops_.push_back(Writes(stmt).stored);
      if (blocks_of(stmt).empty()) follow_loads(stmt);
      for (const Block* inner : blocks_of(stmt)) walk(*inner);
      if (is_loop) loops_.pop_back();
    }
  }

  std::unordered_map<Symbol, int> uses_;
  Tensors stored_;
  AxisSet whole_, short_;
  std::vector<Tensor> stores_;  // so far, in order
  std::vector<Tensors> loops_;  // what each enclosing loop stores to
  std::unordered_map<Symbol, std::vector<Snapshot>> snapshots_;
};

}  // namespace

std::unordered_map<Axis, Obstacle> obstacles_to_looping(const Parallel& parallel) {
  return Finder(parallel.body).obstacles;
}

}  // namespace tilec
