#include "front/stores.h"

#include "front/limits.h"

namespace tilec::front {
namespace {

/// Sets of the block's variables, a bit for each level.
struct Dependence {
  uint32_t varies = 0;  // may differ between the runs of these
  uint32_t mixes = 0;   // combines the elements of one run of these

  Dependence operator|(const Dependence& other) const { return {varies | other.varies, mixes | other.mixes}; }
  bool operator==(const Dependence&) const = default;
};
static_assert(kMaxRank <= 32);

constexpr Dependence kAnyRun{~0U, 0};

class StoreChecker {
 public:
  StoreChecker(const Parallel& parallel, const std::function<void(const Span&)>& step) : levels_(parallel.levels) {
    // A loop carries values backwards, so this goes on until nothing more is learnt.
    constexpr int kUsualRounds = 8;
    for (int round = 0; std::exchange(has_grown_, false); ++round) {
      if (round >= kUsualRounds) each_stmt(parallel.body, [&](const Stmt& stmt) { step(stmt.where); });
      errors.clear();
      for (size_t i = 0; i < levels_.size(); ++i) {
        visit(levels_[i].before, 0);
        bind(levels_[i].range, 1U << i);
      }
      visit(parallel.body, 0);
    }
  }

  std::vector<Error> errors;

 private:
  void add(const void* name, Dependence more) {
    Dependence& known = known_[name];
    has_grown_ |= known != (known | more);
    known = known | more;
  }

  Dependence along(const Axes& axes) const {
    Dependence dependence;
    for (size_t i = 0; i < levels_.size(); ++i) {
      if (levels_[i].range.tile == 0 && contains(axes, levels_[i].range.axis)) dependence.mixes |= 1U << i;
    }
    return dependence;
  }

  Dependence of(const std::vector<Expr>& exprs) {
    Dependence all;
    for (const Expr& expr : exprs) {
      all = all | of(expr->args);
      if (expr->op == Op::ref) all = all | known_[expr->symbol().get()];
      if (expr->op == Op::axis_index || expr->op == Op::argsort) all = all | known_[expr->axis().get()];
      if (expr->op == Op::load) all = all | known_[expr->tensor().get()];
      if (expr->op == Op::dot) all = all | along(expr->contracted());
      if (expr->op == Op::argsort) all = all | along({expr->axis()});
    }
    return all;
  }

  uint32_t bind(const Range& range, uint32_t own) {
    const Dependence dependence{of({range.lo, range.hi}).varies | own, 0};
    if (!range.axis) add(range.index.get(), dependence);
    if (range.axis) {
      add(range.axis.get(), dependence);
      add(range.axis->start.get(), dependence);
      add(range.axis->stop.get(), dependence);
    }
    return dependence.varies;
  }

  /// `control` holds the variables that may decide whether the block runs. True if it may leave its loop.
  bool visit(const Block& block, uint32_t control) {
    bool may_break = false;
    for (const Stmt& stmt : block) {
      const Dependence read = of(exprs_of(stmt));
      if (const auto* let = stmt.as<Let>()) add(let->symbol.get(), read);
      if (const auto* assign = stmt.as<Assign>()) add(assign->symbol.get(), read | Dependence{control, 0});
      if (const auto* whole = stmt.as<WholeAxis>()) bind({nullptr, whole->axis, whole->lo, whole->hi}, 0);
      if (const auto* fold = stmt.as<Fold>()) {
        Dependence folded = read | along(fold->axes) | of(fold->combiner.results);
        for (const Let& let : fold->combiner.lets) folded = folded | of({let.value});
        for (const Axis& axis : fold->axes) folded = folded | known_[axis.get()];
        for (const Symbol& result : fold->results) add(result.get(), folded);
      }
      if (const auto* atomic = stmt.as<Atomic>()) {
        add(atomic->old.get(), kAnyRun);
      }
      if (const auto* temp = stmt.as<Temp>()) add(temp->tensor.get(), kAnyRun);
      if (const auto* store = stmt.as<Store>()) check(*store, control, stmt.where);
      if (const auto* loop = stmt.as<For>()) visit(loop->body, control | bind(loop->range, 0));
      if (const auto* loop = stmt.as<While>()) visit(loop->body, kAnyRun.varies);
      if (const auto* branch = stmt.as<If>()) {
        may_break |= visit(branch->then, kAnyRun.varies);
        may_break |= visit(branch->otherwise, kAnyRun.varies);
      }
      may_break |= stmt.as<Break>() != nullptr;
      if (may_break) control = kAnyRun.varies;
    }
    return may_break;
  }

  void check(const Store& store, uint32_t control, const Span& where) {
    const Dependence value = of({store.value});
    if (store.tensor->role == Role::on_chip) return add(store.tensor.get(), value);
    const uint32_t varies = is_true(store.mask) ? control | of(store.indices).varies : kAnyRun.varies;
    for (size_t i = 0; i < levels_.size() && errors.size() < kMaxErrors; ++i) {
      const std::string& name = levels_[i].range.name();
      if ((value.mixes >> i & 1) != 0) {
        errors.push_back(
            Error(where, "this stores a result over one run of '{}', whose length the schedule picks", name)
                .note(levels_[i].range.axis->where, "'{}' is cut into runs here", name)
                .help("make it whole with 'axis {} in ...;', give tiles() a size, or combine the runs with an atomic",
                      name));
        return;
      }
      if ((varies >> i & 1) == 0) {
        errors.push_back(Error(where, "every run of '{}' stores to the same elements of '{}'", name, store.tensor->name)
                             .help("index by '{}', store under an 'if' that picks one run, or use an atomic", name));
        return;
      }
    }
  }

  const std::vector<Parallel::Level>& levels_;
  std::unordered_map<const void*, Dependence> known_;  // of symbols, axes and on-chip tensors
  bool has_grown_ = true;
};

}  // namespace

std::vector<Error> find_bad_stores(const Parallel& parallel, const std::function<void(const Span&)>& step) {
  return StoreChecker(parallel, step).errors;
}

}  // namespace tilec::front
