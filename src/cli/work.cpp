#include "cli/work.h"

#include <algorithm>
#include <unordered_set>

namespace tilec::cli {
namespace {

/// Follows a kernel's scalar control flow. A loop whose variable steers nothing is one step that counts many times.
class Counter {
 public:
  Counter(const Kernel& kernel, Values values, const jit::HostArguments& arguments)
      : values_(std::move(values)), arguments_(arguments) {
    std::vector<const Let*> lets;
    const auto note = [&](const Stmt& stmt) {
      if (const auto* let = stmt.as<Let>()) lets.push_back(let);
      const bool steers = stmt.as<For>() != nullptr || stmt.as<Parallel>() != nullptr ||
                          stmt.as<WholeAxis>() != nullptr || stmt.as<If>() != nullptr;
      for (const Expr& expr : steers ? exprs_of(stmt) : std::vector<Expr>{}) mark(expr);
    };
    each_stmt(kernel.signature, note);
    each_stmt(kernel.body, note);
    for (auto let = lets.rbegin(); let != lets.rend(); ++let) {
      if (steering_.contains((*let)->symbol)) mark((*let)->value);
    }
  }

  void count(const Block& block, double times) {
    for (const Stmt& stmt : block) {
      if (const auto* let = stmt.as<Let>()) {
        bind(*let, times);
      } else if (const auto* whole = stmt.as<WholeAxis>()) {
        const auto [lo, hi] = bounds(whole->lo, whole->hi);
        values_[whole->axis->start].i = lo;
        values_[whole->axis->stop].i = hi;
      } else if (const auto* loop = stmt.as<For>()) {
        repeat(loop->range, times, [&](double inner) { count(loop->body, inner); });
      } else if (const auto* parallel = stmt.as<Parallel>()) {
        count(*parallel, 0, times);
      } else if (const auto* branch = stmt.as<If>()) {
        count(value_of(branch->condition).value_or(Number{.i = 1}).i != 0 ? branch->then : branch->otherwise, times);
      } else if (const auto* repeated = stmt.as<While>()) {
        count(repeated->body, times);
      }
    }
  }

  std::map<Scalar, double> operations;

 private:
  void mark(const Expr& expr) {
    each_node(expr, [&](const Expr& node) {
      if (node->op == Op::ref) steering_.insert(node->symbol());
    });
  }

  std::optional<Number> loaded(const Expr& load) const {
    const TensorInfo& tensor = *load->tensor();
    if (tensor.role != Role::input || !tensor.encoding.empty() || bits_of(tensor.type) < 8) return std::nullopt;
    const auto& data = std::get<jit::HostTensor>(arguments_.at(tensor.name));
    jit::Extents index;
    for (const Expr& coordinate : load->indices()) {
      const std::optional<Number> value = value_of(coordinate);
      if (!value || value->i < 0 || value->i >= data.view().extents[index.size()]) return value_of(load->fill());
      index.push_back(value->i);
    }
    return data.get(data.position_of(index));
  }

  std::optional<Number> value_of(const Expr& expr) const {
    if (!expr->axes.empty()) return std::nullopt;
    if (expr->op == Op::load) return loaded(expr);
    const bool unknown = any_node(expr, [&](const Expr& node) {
      return node->op == Op::ref ? !values_.contains(node->symbol()) : node->op >= Op::native;
    });
    return unknown ? std::nullopt : std::optional(evaluate(expr, values_));
  }

  std::pair<int64_t, int64_t> bounds(const Expr& lo, const Expr& hi) const {
    const std::optional<Number> first = value_of(lo);
    const std::optional<Number> last = value_of(hi);
    return first && last ? std::pair{first->i, std::max(first->i, last->i)} : std::pair<int64_t, int64_t>{};
  }

  void bind(const Let& let, double times) {
    if (let.value->op == Op::dot) {
      for (const Axis& axis : axes_of(let.value->args)) {
        times *= static_cast<double>(values_.at(axis->stop).i - values_.at(axis->start).i);
      }
      operations[let.value->args.front()->type] += 2 * times;
    } else if (!let.symbol->is_mutable && steering_.contains(let.symbol)) {
      if (const std::optional<Number> value = value_of(let.value)) values_[let.symbol] = *value;
    }
  }

  void repeat(const Range& range, double times, const std::function<void(double)>& body) {
    constexpr int64_t usual_tile = 64;
    const auto [lo, hi] = bounds(range.lo, range.hi);
    const Symbol& start = range.axis ? range.axis->start : range.index;
    const bool steers = steering_.contains(start) || (range.axis && steering_.contains(range.axis->stop));
    const int64_t run = !range.axis ? 1 : range.tile > 0 ? range.tile : usual_tile;
    for (int64_t at = lo, step = steers ? run : hi - lo; at < hi; at += step) {
      values_[start].i = at;
      if (range.axis) values_[range.axis->stop].i = std::min(at + step, hi);
      body(range.axis ? times : times * static_cast<double>(step));
    }
  }

  void count(const Parallel& parallel, size_t level, double times) {
    if (level == parallel.levels.size()) return count(parallel.body, times);
    count(parallel.levels[level].before, times);
    repeat(parallel.levels[level].range, times, [&](double inner) { count(parallel, level + 1, inner); });
  }

  Values values_;
  const jit::HostArguments& arguments_;
  std::unordered_set<Symbol> steering_;  // what a bound or a branch depends on
};

}  // namespace

Work work_of(const Kernel& checked, const Values& values, const jit::HostArguments& arguments) {
  Counter counter(checked, values, arguments);
  counter.count(checked.signature, 1);
  counter.count(checked.body, 1);
  Work work{counter.operations};
  for (const Argument& argument : checked.arguments) {
    if (!argument.tensor) continue;
    double bytes = bytes_of(argument.tensor->type) * (argument.tensor->role == Role::inout ? 2 : 1);
    for (const Symbol& extent : argument.tensor->extents) bytes *= static_cast<double>(values.at(extent).i);
    work.bytes += bytes;
  }
  return work;
}

}  // namespace tilec::cli
