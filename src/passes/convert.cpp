// Makes every statement find its operands in its own threads. A value that lies otherwise goes through shared memory,
// and so do the parts of a reduction or a scan that several warps have.
//
//     let top = max[n](x);  ->  let part[warp] = max[n](x);  moved[warp] = part;  let top = max[warp](moved[warp]);
#include <algorithm>

#include "analysis/effects.h"
#include "passes/combiner.h"
#include "passes/moves.h"
#include "passes/stage.h"
#include "target/matrix.h"

namespace tilec {
namespace {

class Converter {
 public:
  explicit Converter(const Block& body) : uses_(count_uses(body)) {}

  void convert(Block& block) {
    Block out;
    scopes_.push_back({&out, {}});
    for (Stmt& stmt : block) {
      for (Block* inner : blocks_of(stmt)) convert(*inner);
      where_ = stmt.where;
      if (!stmt.layout) {
        out.push_back(std::move(stmt));
      } else if (stmt.as<Product>()) {
        add_product(std::move(stmt), out);
      } else {
        add(std::move(stmt), out);
      }
    }
    scopes_.pop_back();
    block = std::move(out);
  }

 private:
  template <class Node>
  void emit(Node node, const Layout& layout, Block& out) {
    Stmt& stmt = out.emplace_back(std::move(node), where_);
    stmt.layout = std::make_shared<Layout>(layout);
    note(stmt);
  }

  void note(const Stmt& stmt) {
    const auto* fold = stmt.as<Fold>();
    for (const Symbol& symbol : symbols_bound(stmt)) depths_[symbol] = scopes_.size() - 1;
    for (const Symbol& symbol : symbols_bound(stmt))
      layouts_[symbol] = fold != nullptr ? result_layout(*fold, *stmt.layout) : *stmt.layout;
  }

  Buffer publish(const Symbol& symbol, const Axis& innermost, Block& out) {
    Buffer buffer(symbol->name + "_moved", symbol->type, with_innermost(symbol->axes, innermost), where_, out);
    emit(buffer.store(ref(symbol)), layouts_.at(symbol), out);
    return buffer;
  }

  Expr through_shared(const Symbol& symbol, Block& out) {
    const Buffer buffer = publish(symbol, leading_axis(layouts_.at(symbol)), out);
    return load(buffer.tensor, buffer.indices());
  }

  /// A new symbol with the value, in exactly this layout.
  Symbol moved(const Symbol& symbol, const Layout& layout, Block& out, bool is_mutable = false) {
    const Symbol copy = make_symbol(symbol->name, symbol->type, symbol->axes, is_mutable);
    emit(Let{copy, same_threads(layouts_.at(symbol), layout) ? ref(symbol) : through_shared(symbol, out)}, layout, out);
    return copy;
  }

  Symbol brought(const Symbol& symbol, const Layout& layout, Block& out) {
    if (same_threads(layouts_.at(symbol), layout)) return symbol;
    if (symbol->is_mutable) return moved(symbol, layout, out);
    // Once, and outside the loops that it is the same for.
    Scope& scope = scopes_[depths_.at(symbol)];
    for (const auto& [original, copy] : scope.converted) {
      if (original == symbol && same_threads(layouts_.at(copy), layout)) return copy;
    }
    return scope.converted.emplace_back(symbol, moved(symbol, layout, *scope.out)).second;
  }

  void add_product(Stmt stmt, Block& out) {
    Product product = *stmt.as<Product>();
    const Layout& layout = *stmt.layout;
    const Symbol sum = product.sum;
    if (product.a->op == Op::ref) {
      const Layout wanted = operand_layout(product, Side::row, layout);
      if (layouts_.at(product.a->symbol()) != wanted) product.a = ref(moved(product.a->symbol(), wanted, out));
    }
    if (layouts_.at(sum) != layout) product.sum = moved(sum, layout, out, true);
    emit(product, layout, out);
    if (product.sum != sum) emit(Assign{sum, ref(moved(product.sum, layouts_.at(sum), out))}, layouts_.at(sum), out);
  }

  void add(Stmt stmt, Block& out) {
    const Layout layout = *stmt.layout;
    Substitution operands;
    each_symbol_read(stmt, [&](const Symbol& symbol) {
      if (symbol->axes.empty() || operands.contains(symbol)) return;
      const Symbol near = brought(symbol, project(layout, symbol->axes), out);
      if (near != symbol) operands[symbol] = ref(near);
    });
    edit_exprs(stmt, [&](const Expr& expr) { return substitute(expr, operands); });

    if (auto* atomic = stmt.as<Atomic>(); atomic != nullptr && uses_.contains(atomic->old) && is_replicated(layout)) {
      // Only one of the threads that share an element performs it.
      const Symbol old = std::exchange(atomic->old, make_symbol("old", atomic->old->type, atomic->old->axes));
      emit(*atomic, layout, out);
      return emit(Let{old, through_shared(atomic->old, out)}, layout, out);
    }
    if (const auto* fold = stmt.as<Fold>()) {
      std::vector<Digit> across = layout.warps;
      std::erase_if(across, [&](const Digit& digit) { return !contains(fold->axes, digit.axis); });
      if (!across.empty())
        return fold->is_scan() ? scan_across_warps(*fold, layout, across, out)
                               : reduce_across_warps(*fold, layout, across, out);
    }
    note(stmt);
    out.push_back(std::move(stmt));
  }

  void reduce_across_warps(Fold fold, const Layout& layout, const std::vector<Digit>& across, Block& out) {
    const Axis warp = make_axis("warp", where_, count_of(across));
    Fold within = fold;
    for (Symbol& part : within.results) part = make_symbol("warp_" + part->name, part->type, unite(part->axes, {warp}));
    emit(within, layout, out);
    Layout gathered = project(layout, fold.results[0]->axes);
    std::vector<Digit> digits = digits_of(warp, 1, warp->size);
    // Of many parts, each lane takes a few.
    for (Digit& lane : gathered.lanes) {
      if (lane.axis || warp->size <= 8 || digits.size() <= 2) continue;
      lane = digits.back();
      digits.pop_back();
    }
    gathered.registers.insert(gathered.registers.begin(), digits.begin(), digits.end());
    const Axis innermost = leading_axis(project(layout, fold.results[0]->axes));
    std::vector<Buffer> buffers;
    for (const Symbol& part : within.results) buffers.push_back(publish(part, innermost ? innermost : warp, out));
    for (size_t i = 0; i < buffers.size(); ++i) {
      const Symbol parts = make_symbol(within.results[i]->name, within.results[i]->type, within.results[i]->axes);
      emit(Let{parts, load(buffers[i].tensor, buffers[i].indices())}, gathered, out);
      fold.values[i] = ref(parts);
    }
    fold.axes = {warp};
    emit(std::move(fold), gathered, out);
  }

  /// Each warp scans its own stretch, and then joins on the totals of the warps before it, nearest first.
  void scan_across_warps(Fold fold, const Layout& layout, const std::vector<Digit>& across, Block& out) {
    const std::vector<Symbol> results = fold.results;
    const Expr position = axis_index(fold.axes[0]);
    const int stretch = across[0].stride;
    const Axis warp = make_axis("warp", where_, count_of(across));
    const Axes others = without(results[0]->axes, fold.axes);
    for (Symbol& result : fold.results) result = make_symbol(result->name, result->type, result->axes);
    emit(fold, layout, out);
    std::vector<Buffer> totals;
    std::vector<Symbol> running;
    for (const Symbol& own : fold.results) {
      const Buffer& buffer = totals.emplace_back("totals", own->type, unite(others, {warp}), where_, out);
      const Expr is_last = equals(position % stretch, integer(stretch - 1));
      emit(Store{buffer.tensor, buffer.indices({{warp, position / stretch}}), ref(own), is_last}, layout, out);
      running.push_back(make_symbol(own->name, own->type, own->axes, true));
      emit(Let{running.back(), ref(own)}, layout, out);
    }
    Loop loop{make_symbol("back", Scalar::index), integer(0), integer(warp->size - 1), integer(1), {}, 1};
    const Expr earlier = integer(warp->size - 2) - ref(loop.index);
    std::vector<Expr> left;
    left.reserve(totals.size());
    for (const Buffer& buffer : totals)
      left.push_back(let_of("total", load(buffer.tensor, buffer.indices({{warp, earlier}})), where_, loop.body));
    const std::vector<Expr> joined = combine(fold.combiner, left, refs(running), where_, loop.body);
    for (size_t i = 0; i < running.size(); ++i) {
      loop.body.emplace_back(Assign{running[i], select(less(earlier, position / stretch), joined[i], ref(running[i]))},
                             where_);
    }
    for (Stmt& stmt : loop.body) {
      if (!domain_of(stmt).empty()) stmt.layout = std::make_shared<Layout>(project(layout, domain_of(stmt)));
    }
    out.emplace_back(std::move(loop), where_);
    for (size_t i = 0; i < results.size(); ++i) emit(Let{results[i], ref(running[i])}, layout, out);
  }

  std::unordered_map<Symbol, int> uses_;
  std::unordered_map<Symbol, Layout> layouts_;
  struct Scope {
    Block* out;
    std::vector<std::pair<Symbol, Symbol>> converted;  // of the values that it defines
  };
  std::vector<Scope> scopes_;
  std::unordered_map<Symbol, size_t> depths_;
  Span where_;
};

}  // namespace

void convert_between_layouts(Block& body) { Converter(body).convert(body); }

}  // namespace tilec
