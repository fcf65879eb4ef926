// Computes indices in 32 bits wherever their ranges prove that enough, and passes in what a Launch needs from the host.
#include <algorithm>
#include <limits>

#include "passes/passes.h"
#include "passes/tidy.h"

namespace tilec {
namespace {

bool fits(const Interval& range) {
  return range.within(std::numeric_limits<int32_t>::min(), std::numeric_limits<int32_t>::max());
}

/// The negation of a comparison of integers, as a comparison.
Expr opposite_of(const Expr& test) {
  if (test->op < Op::eq || test->op > Op::le || is_float(test->args[0]->type)) return nullptr;
  if (test->op == Op::eq || test->op == Op::ne) return make(test->op == Op::eq ? Op::ne : Op::eq, test->args);
  return make(test->op == Op::lt ? Op::le : Op::lt, {test->args[1], test->args[0]});
}

class Narrower {
 public:
  Narrower(Launch& launch, Bounds& bounds) : launch_(launch), bounds_(bounds) {
    for (const Parameter& parameter : launch.parameters) symbols_[parameter.symbol] = parameter.symbol;
  }

  void run(const Target& target) {
    const Symbol block = symbols_[launch_.block] = make_symbol("block", Scalar::i32);
    narrow(launch_.body);
    const std::string index = target.chiplets > 1 ? text("block_index_by_chiplet<{}>", target.chiplets) : "block_index";
    launch_.body.emplace(launch_.body.begin(), Let{block, primitive(Scalar::i32, index)});
    std::stable_sort(launch_.parameters.begin(), launch_.parameters.end(), [](const Parameter& a, const Parameter& b) {
      const auto rank = [](const Parameter& p) {
        return p.kind == Parameter::Kind::scalar ? 1 : p.kind == Parameter::Kind::failure ? 2 : 0;
      };
      return rank(a) < rank(b);
    });
  }

 private:
  Symbol renamed(const Symbol& symbol, bool is_narrow) {
    const Scalar type = is_narrow && symbol->type == Scalar::index ? Scalar::i32 : symbol->type;
    return symbols_[symbol] = make_symbol(symbol->name, type, {}, symbol->is_mutable, symbol->is_named);
  }

  Expr reference(const Expr& expr) {
    if (const auto found = symbols_.find(expr->symbol()); found != symbols_.end()) return ref(found->second);
    const Symbol symbol = renamed(expr->symbol(), fits(bounds_.interval(expr)));
    launch_.parameters.push_back({Parameter::Kind::scalar, symbol, cast(symbol->type, expr)});
    return ref(symbol);
  }

  Expr position_in(const Expr& expr) {
    const Expr position = narrowed(expr->args[0]);
    const Tensor& tensor = expr->tensor();
    if (!tensor) return expr->op == Op::element ? element(expr->symbol(), position) : address(expr->symbol(), position);
    if (tensors_.insert(tensor).second)
      launch_.parameters.push_back({.kind = Parameter::Kind::pointer, .tensor = tensor});
    return address(tensor, position);
  }

  /// Whether the machine's own operator gives what the language says.
  bool is_plain(const Expr& expr, bool is_narrow) {
    if (expr->precise) return true;
    if (expr->op == Op::add || expr->op == Op::sub || expr->op == Op::mul || expr->op == Op::neg) return is_narrow;
    if (expr->op != Op::div && expr->op != Op::mod && expr->op != Op::cdiv && expr->op != Op::shr) return false;
    const Interval a = bounds_.interval(expr->args[0]);
    const Interval b = bounds_.interval(expr->args[1]);
    // A rounded-up quotient first adds the divisor.
    const int64_t room = is_narrow ? std::numeric_limits<int32_t>::max() : std::numeric_limits<int64_t>::max();
    if (a.lo < 0 || (expr->op == Op::cdiv && a.hi > room - std::max<int64_t>(b.hi, 0))) return false;
    return expr->op == Op::shr ? b.within(0, 31) : b.lo > 0;
  }

  /// The low bits of a sum or a product need only the low bits of its operands.
  Expr truncated(Scalar type, const Expr& value) {
    const bool distributes = value->op == Op::add || value->op == Op::sub || value->op == Op::mul;
    if (type != Scalar::u32 || value->type != Scalar::index || !distributes || fits(bounds_.interval(value)))
      return cast(type, narrowed(value));
    return make(value->op, {truncated(type, value->args[0]), truncated(type, value->args[1])});
  }

  /// A divisor that the host knows, and sends the reciprocal of, takes three instructions instead of twenty.
  Expr by_reciprocal(const Expr& division, const Expr& dividend, const Expr& divisor) {
    Expr& reciprocal = reciprocals_[division->args[1]];
    if (!reciprocal) {
      const std::string name = divisor->op == Op::ref ? divisor->symbol()->name + "_reciprocal" : "reciprocal";
      reciprocal = ref(make_symbol(name, Scalar::index));
      const Expr value = cdiv(integer(int64_t{1} << 62), maximum(division->args[1], integer(1)));
      launch_.parameters.push_back({Parameter::Kind::scalar, reciprocal->symbol(), value});
    }
    return division->op == Op::div ? primitive(Scalar::i32, "quotient", {dividend, reciprocal})
                                   : primitive(Scalar::i32, "modulo", {dividend, divisor, reciprocal});
  }

  /// An index comes back as an i32 if it fits.
  Expr narrowed(const Expr& expr) {
    if (expr->op == Op::ref) return reference(expr);
    if (expr->op == Op::cast && bits_of(expr->type) == 32 && is_integer(expr->type))
      return truncated(expr->type, expr->args[0]);
    if (expr->op == Op::bit_not && expr->type == Scalar::boolean) {
      if (const Expr opposite = opposite_of(expr->args[0])) return narrowed(opposite);
    }
    if (expr->op == Op::element || expr->op == Op::address) return position_in(expr);
    const bool gives_index = expr->type == Scalar::index;
    const bool result_fits = gives_index && fits(bounds_.interval(expr));
    if (expr->op == Op::constant) return result_fits ? cast(Scalar::i32, expr) : expr;
    std::vector<Expr> args;
    args.reserve(expr->args.size());
    bool has_index = false;
    bool is_narrow = expr->op >= Op::select && expr->op <= Op::le && (!gives_index || result_fits);
    for (const Expr& arg : expr->args) {
      args.push_back(narrowed(arg));
      has_index |= arg->type == Scalar::index;
      is_narrow &= args.back()->type != Scalar::index;
    }
    if (expr->op == Op::cast) return cast(result_fits ? Scalar::i32 : expr->type, args[0]);
    for (size_t i = 0; i < args.size() && !is_narrow; ++i) args[i] = cast(expr->args[i]->type, args[i]);
    const bool is_operator = has_index && expr->op >= Op::select && expr->op <= Op::le;
    if (gives_index && is_narrow && (expr->op == Op::div || expr->op == Op::mod) && args[1]->op != Op::constant &&
        bounds_.facts().knows(expr->args[1]) && is_plain(expr, true)) {
      return by_reciprocal(expr, args[0], args[1]);
    }
    Expr result =
        is_operator ? make(expr->op, std::move(args), is_plain(expr, is_narrow)) : with_args(expr, std::move(args));
    return result_fits ? cast(Scalar::i32, result) : result;
  }

  void narrow(Block& block) {
    for (Stmt& stmt : block) {
      const std::vector<Expr*> exprs = exprs_of(stmt);
      for (Expr* expr : exprs) *expr = bounds_.simplified(*expr);
      bounds_.learn(stmt);
      auto* loop = stmt.as<Loop>();
      const bool loop_fits = loop != nullptr && fits(bounds_.interval(loop->from)) &&
                             fits(bounds_.interval(loop->to)) && fits(bounds_.interval(loop->step)) &&
                             fits(bounds_.interval(loop->to + loop->step));
      for (Expr* expr : exprs) *expr = narrowed(*expr);
      if (auto* let = stmt.as<Let>()) {
        let->symbol = renamed(let->symbol, !let->symbol->is_mutable && let->value->type == Scalar::i32);
        let->value = cast(let->symbol->type, let->value);
      } else if (auto* assign = stmt.as<Assign>()) {
        if (!assign->position) assign->symbol = symbols_.at(assign->symbol);
        assign->value = cast(assign->symbol->type, assign->value);
      } else if (loop != nullptr) {
        loop->index = renamed(loop->index, loop_fits);
        for (Expr* expr : exprs) *expr = cast(loop->index->type, *expr);
      }
      for (Block* inner : blocks_of(stmt)) narrow(*inner);
    }
  }

  Launch& launch_;
  Bounds& bounds_;
  std::unordered_map<Symbol, Symbol> symbols_;
  ExprMap<Expr> reciprocals_;
  Tensors tensors_;
};

}  // namespace

void narrow_indices(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) {
    Narrower(launch, bounds).run(context.target);
    remove_dead(launch.body);
  });
}

}  // namespace tilec
