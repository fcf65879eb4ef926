#include "passes/combiner.h"

namespace tilec {

bool is_one_operation(const Combiner& combiner) {
  const std::vector<Expr>& args = combiner.results[0]->args;
  return combiner.lets.empty() && combiner.results.size() == 1 && args.size() == 2 &&
         same(args[0], ref(combiner.left[0])) && same(args[1], ref(combiner.right[0]));
}

std::vector<Expr> combine(const Combiner& combiner, const std::vector<Expr>& left, const std::vector<Expr>& right,
                          const Span& where, Block& out) {
  Substitution values;
  const auto bind = [&](const Symbol& symbol, const Expr& value) {
    const Symbol fresh = make_symbol(symbol->name, symbol->type, value->axes);
    out.emplace_back(Let{fresh, value}, where);
    return ref(fresh);
  };
  const bool is_simple = is_one_operation(combiner);
  for (size_t i = 0; i < left.size(); ++i) {
    values[combiner.left[i]] = is_simple ? left[i] : bind(combiner.left[i], left[i]);
    values[combiner.right[i]] = is_simple ? right[i] : bind(combiner.right[i], right[i]);
  }
  for (const Let& let : combiner.lets) values[let.symbol] = bind(let.symbol, substitute(let.value, values));
  std::vector<Expr> results;
  results.reserve(left.size());
  for (const Expr& result : combiner.results) results.push_back(substitute(result, values));
  return results;
}

}  // namespace tilec
