// Splits a loop into an interior, where its masks are known and fold away, and the edges that keep them.
//
//     for n0 in 0..L { s = n0 + n <= m0 + m ? s : -inf; }
//  -> for n0 in 0..limit { }  for n0 in limit..L { s = n0 + n <= m0 + m ? s : -inf; }
#include <algorithm>

#include "passes/moves.h"
#include "passes/passes.h"
#include "passes/tidy.h"

namespace tilec {
namespace {

bool has_products(const Loop& loop) {
  return std::ranges::any_of(loop.body,
                             [](const Stmt& inner) { return inner.as<Product>() || awaits_products(inner); });
}

/// One of the author's innermost loops, or a sweep.
bool is_innermost(const Loop& loop) {
  return loop.stages != 0 &&
         std::all_of(loop.body.begin(), loop.body.end(), [](const Stmt& inner) { return blocks_of(inner).empty(); });
}

class Peeler {
 public:
  Peeler(const Stmt& stmt, Bounds& bounds) : stmt_(stmt), loop_(*stmt.as<Loop>()), body_(loop_.body), bounds_(bounds) {
    each_stmt(loop_.body, [&](const Stmt& inner) {
      if (const auto* branch = inner.as<If>()) {
        // Copies for later trips are masked at no cost, and would only double the code.
        const bool copies = !branch->then.empty() && branch->then.back().as<Store>() &&
                            branch->then.back().as<Store>()->via == Via::async;
        if (!copies) expect(branch->condition, branch->condition->op != Op::bit_not);
      }
      for (const Access& access : has_products(loop_) ? std::vector<Access>() : accesses_of(inner))
        expect(access.mask, true);
      if (!inner.as<Let>() && !inner.as<Assign>() && !inner.as<Fold>()) return;
      for (const Expr& expr : exprs_of(inner)) {
        each_node(expr, [&](const Expr& part) {
          // The side that is a constant is the exception.
          if (part->op == Op::select && !part->args[0]->axes.empty())
            expect(part->args[0], part->args[1]->op != Op::constant);
        });
      }
    });
  }

  void peel(Block& out) {
    if (known_.empty()) return out.push_back(stmt_);
    // The first trip that does not start before a bound.
    const auto trip_from = [&](const char* name, const Expr& from, const Expr& bound) {
      const Symbol symbol = make_symbol(loop_.index->name + name, Scalar::index);
      const Expr length = maximum(minimum(bound, loop_.to) - from, integer(0));
      out.emplace_back(Let{symbol, bounds_.simplified(from + cdiv(length, loop_.step) * loop_.step)}, stmt_.where);
      bounds_.learn(out.back());
      return ref(symbol);
    };
    Expr start = loop_.from;
    if (first_) {
      start = trip_from("_interior", start, first_);
      add_part(loop_.from, start, always_, out);
    }
    const Expr stop = beyond_ ? trip_from("_edge", start, beyond_) : loop_.to;
    add_part(start, stop, known_, out);
    if (beyond_) add_part(stop, loop_.to, always_, out);
  }

 private:
  /// Notes the trips in which a condition surely has the value that it mostly has.
  void expect(const Expr& condition, bool value) {
    if (condition->op == Op::bit_not) return expect(condition->args[0], !value);
    if (condition->op == Op::bit_and || condition->op == Op::bit_or) {
      for (const Expr& part : condition->args) expect(part, value);
      return;
    }
    const std::optional<Linear> slack = slack_of(value ? condition : negation(condition));
    const std::optional<Linear> least = slack && !bounds_.may_wrap(condition) ? least_over_axes(*slack) : std::nullopt;
    if (!least) return;
    const int64_t slope = least->factor_of(ref(loop_.index));
    const Expr rest = least->without(ref(loop_.index)).expr();
    if (slope == 0 || mentions(rest, loop_.index) || !is_stable(rest) || body_.changes(rest)) return;
    if (!known_.emplace(condition, boolean(value)).second) return;
    const std::optional<int64_t> step = integer_value(loop_.step);
    if (has_products(loop_) && step && slope == -1 && bounds_.proves(at_most(loop_.to - loop_.step, rest)) &&
        bounds_.multiple_of(Linear(loop_.to - loop_.from), *step, Assume::sizes)) {
      always_.emplace(condition, boolean(value));  // it could fail only in a short last trip, and there is none
      return;
    }
    if (slope < 0) {
      const Expr bound = rest / -slope + 1;
      beyond_ = beyond_ ? minimum(beyond_, bound) : bound;
    } else {
      const Expr bound = cdiv(integer(0) - rest, integer(slope));
      first_ = first_ ? maximum(first_, bound) : bound;
    }
  }

  void add_part(const Expr& from, const Expr& to, const ExprMap<Expr>& known, Block& out) {
    Block part{stmt_};
    Loop& loop = *part[0].as<Loop>();
    loop.from = from;
    loop.to = bounds_.interval(to).hi <= bounds_.interval(loop_.to + loop_.step).hi ? to : minimum(to, loop_.to);
    if (!known.empty()) {
      // With no masks and no stores between them, two trips' loads are in flight together.
      const bool stores = std::any_of(body_.stored.begin(), body_.stored.end(),
                                      [](const Tensor& t) { return t->role != Role::on_chip; });
      if (loop.unroll == 0 && !has_products(loop) && !stores) loop.unroll = body_.stored.empty() ? 2 : 4;
      edit_exprs(part[0], [&](const Expr& expr) {
        const Expr folded = rewrite(expr, [&](const Expr& e) {
          const auto found = e->type == Scalar::boolean ? known.find(e) : known.end();
          return found == known.end() ? nullptr : found->second;
        });
        return folded == expr || folded->op == Op::load ? folded : bounds_.simplified(folded);
      });
      each_block(loop.body, [](Block& block) {
        std::erase_if(block, [](const Stmt& s) {
          return s.as<If>() && is_false(s.as<If>()->condition) && s.as<If>()->otherwise.empty();
        });
      });
    }
    append(out, cloned(std::move(part), {}));
  }

  const Stmt& stmt_;
  const Loop& loop_;
  Effects body_;
  Bounds& bounds_;
  ExprMap<Expr> known_, always_;  // in the interior, and in every trip
  Expr first_, beyond_;           // the interior's trips start at or after the one, and before the other
};

}  // namespace

void peel_loops(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  const auto peel_block = [&](Block& block) {
    Block out;
    for (Stmt& stmt : block) {
      const auto* loop = stmt.as<Loop>();
      if (loop != nullptr && !loop->deals_runs && !Writes(loop->body).breaks &&
          (has_products(*loop) || is_innermost(*loop))) {
        Peeler(stmt, bounds).peel(out);
      } else {
        out.push_back(std::move(stmt));
      }
    }
    block = std::move(out);
  };
  each_launch(kernel, [&](Launch& launch) { each_block(launch.body, peel_block); });
}

}  // namespace tilec
