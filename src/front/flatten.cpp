#include "front/flatten.h"

#include <algorithm>

#include "front/limits.h"

namespace tilec::front {
namespace {

struct Flattener {
  const std::string& what;
  bool keeps_lets;
  const std::function<void(const Span&)>& step;
  Flattened result = {};
  Substitution declared_under = {};  // the path at each variable's Let

  Expr value_of(const Expr& expr) const { return substitute(expr, result.values); }

  [[noreturn]] void refuse(const Stmt& stmt, const char* deed) const {
    throw Error(stmt.where, "{} cannot {}", what, deed).help("it can only compute with numbers that it is given");
  }

  void set(const Symbol& symbol, Expr value, const Span& where) {
    if (keeps_lets && !value->args.empty()) {
      const Symbol fresh = make_symbol(symbol->name, value->type, value->axes, false, symbol->is_named);
      result.block.emplace_back(Let{fresh, value}, where);
      value = ref(fresh);
    }
    if (value->size > kMaxShapeSize) throw Error(where, "{} takes more than {} operations", what, kMaxShapeSize);
    result.values[symbol] = std::move(value);
  }

  /// Runs the statements where `path` holds. `loop_path` is where the innermost loop runs. True after a Break.
  bool run(const Block& block, const Expr& path, const Expr& loop_path) {
    return std::any_of(block.begin(), block.end(), [&](const Stmt& stmt) { return run(stmt, path, loop_path); });
  }

  bool run(const Stmt& stmt, const Expr& path, const Expr& loop_path) {
    step(stmt.where);
    if (const auto* let = stmt.as<Let>()) {
      if (let->value->op == Op::load) refuse(stmt, "load from a tensor");
      if (let->value->op > Op::load) refuse(stmt, "work along an axis");
      if (let->symbol->is_mutable) declared_under[let->symbol] = path;
      set(let->symbol, value_of(let->value), stmt.where);
    } else if (const auto* assign = stmt.as<Assign>()) {
      if (!result.values.contains(assign->symbol)) refuse(stmt, "assign a variable from outside it");
      const Expr value = value_of(assign->value);
      const bool is_certain = declared_under[assign->symbol] == path;
      set(assign->symbol, is_certain ? value : select(path, value, result.values[assign->symbol]), stmt.where);
    } else if (const auto* check = stmt.as<Check>()) {
      const Expr holds = either(negation(path), value_of(check->condition));
      if (is_false(holds)) throw Error(stmt.where, "{}", check->message);
      if (!is_true(holds)) result.block.emplace_back(Check{holds, check->axes, check->message}, stmt.where);
    } else if (const auto* branch = stmt.as<If>()) {
      const Expr holds = value_of(branch->condition);
      if (holds->op == Op::constant) return run(is_true(holds) ? branch->then : branch->otherwise, path, loop_path);
      run(branch->then, both(path, holds), loop_path);
      run(branch->otherwise, both(path, negation(holds)), loop_path);
    } else if (stmt.as<Break>() != nullptr) {
      if (path != loop_path) refuse(stmt, "hold a loop whose length is not constant");
      return true;
    } else if (const auto* repeat = stmt.as<While>()) {
      while (!run(repeat->body, path, path)) step(stmt.where);
    } else if (const auto* loop = stmt.as<For>()) {
      unroll(stmt, *loop, path);
    } else {
      const bool has_axes = stmt.as<Fold>() != nullptr || stmt.as<WholeAxis>() != nullptr;
      refuse(stmt, has_axes ? "work along an axis" : stmt.as<Print>() != nullptr ? "print" : "write to a tensor");
    }
    return false;
  }

  void unroll(const Stmt& stmt, const For& loop, const Expr& path) {
    if (loop.range.axis) refuse(stmt, "work along an axis");
    const std::optional<int64_t> lo = integer_value(value_of(loop.range.lo));
    const std::optional<int64_t> hi = integer_value(value_of(loop.range.hi));
    if (!lo || !hi) refuse(stmt, "hold a loop whose length is not constant");
    for (int64_t i = *lo; i < *hi; ++i) {
      step(stmt.where);
      result.values[loop.range.index] = integer(loop.range.reverse ? *hi - 1 - (i - *lo) : i);
      if (run(loop.body, path, path)) return;
    }
  }
};

}  // namespace

Flattened flatten(const Block& block, const std::string& what, bool keeps_lets,
                  const std::function<void(const Span&)>& step) {
  Flattener flattener{what, keeps_lets, step};
  flattener.run(block, boolean(true), nullptr);
  return std::move(flattener.result);
}

}  // namespace tilec::front
