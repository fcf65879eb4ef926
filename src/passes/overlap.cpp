// An asynchronous product owns its operands and its sum until it is awaited. Products that follow each other are issued
// together, and the slots that they read are released after the one wait.
//
//     product; release; product; release; use     ->     product; product; await; release; release; use
//
// A loop's last products are then put off to the next trip, where they run under the work that does not depend on them.
// A flag says whether any are due, so the loop may have no trips, and may be cut into parts.
//
//     for n { s = product; await; w = f(s); acc = g(acc); acc += product(w); await; release; }
//  -> for n { s = product; if due { acc += product(held); await s; } else { await s; } w = f(s);
//             await acc; if due { release; } acc = g(acc); held = w; due = true; }
//     if due { acc += product(held); await; release; }
//
// Where the first products read the same ring, a trip ends with a release that is left pending, and so only moves on to
// the next slot. The next trip completes it with a release that also names the slot that was left.
#include <algorithm>

#include "layout/layout.h"
#include "passes/hazards.h"
#include "passes/moves.h"
#include "passes/passes.h"
#include "target/matrix.h"

namespace tilec {
namespace {

constexpr int kWorthHiding = 16;  // registers that a statement must work on

void place_waits(Block& block) {
  Block out;
  Block releases;
  Sync await{Sync::Kind::await_products};
  const auto flush = [&] {
    if (await.symbols.empty()) return;
    const Span where = out.back().where;
    out.emplace_back(std::exchange(await, {Sync::Kind::await_products}), where);
    append(out, std::exchange(releases, {}));
  };
  for (Stmt& stmt : block) {
    const auto* product = stmt.as<Product>();
    if (product != nullptr && product->instruction->is_asynchronous()) {
      // A second product on the same registers would have to fence them first.
      for (const Symbol& busy : std::vector(await.symbols)) {
        if (busy == product->sum || mentions(product->a, busy)) flush();
      }
      await.symbols.push_back(product->sum);
      if (product->a->op == Op::ref) await.symbols.push_back(product->a->symbol());
    } else if (is_sync(stmt, Sync::Kind::release) && !await.symbols.empty()) {
      releases.push_back(std::move(stmt));
      continue;
    } else if (product != nullptr || !joins_products(stmt)) {
      flush();
    }
    out.push_back(std::move(stmt));
  }
  flush();
  block = std::move(out);
}

/// Whether a value only rounds and masks others, and so costs no more than a copy.
bool is_conversion(const Expr& value) {
  return !any_node(value, [](const Expr& part) {
    return is_float(part->type) && !part->axes.empty() && part->op != Op::ref && part->op != Op::cast &&
           part->op != Op::select;
  });
}

class Deferrer {
 public:
  explicit Deferrer(const Stmt& stmt) : stmt_(stmt), rest_(stmt.as<Loop>()->body) {}

  /// Returns false, and adds nothing, if nothing would be gained.
  bool defer(Block& out) {
    if (!take_last_products()) return false;
    Block body;
    if (!issue(body) || !run_independent_work(body)) return false;
    // ptxas lifts a wait above the arithmetic of its basic block. A second look at a full slot ends the block.
    if (!releases_.empty()) add(Sync{Sync::Kind::acquire, 0, releases_[0].as<Sync>()->symbols}, body);
    add(await_, body);
    if (!releases_.empty()) add(If{ref(is_due_), releases_, {}}, body);
    append(body, std::move(rest_));
    append(body, std::move(moves_));
    add(Assign{is_due_, boolean(true)}, body);

    append(out, std::move(declarations_));
    add(Let{is_due_, boolean(false)}, out);
    out.emplace_back(stmt_).as<Loop>()->body = std::move(body);
    add(await_, products_);
    append(products_, std::move(releases_));
    add(If{ref(is_due_), std::move(products_), {}}, out);
    return true;
  }

 private:
  template <class Node>
  void add(Node node, Block& out) const {
    out.emplace_back(std::move(node), where_);
  }

  /// Returns whether they can be issued in the next trip.
  bool take_last_products() {
    const auto last = std::find_if(rest_.rbegin(), rest_.rend(), awaits_products);
    if (last == rest_.rend()) return false;
    const auto await = last.base() - 1;
    const auto first = std::find_if_not(last + 1, rest_.rend(), joins_products).base();
    const auto end =
        std::find_if_not(await + 1, rest_.end(), [](const Stmt& s) { return is_sync(s, Sync::Kind::release); });
    where_ = await->where;
    releases_.assign(await + 1, end);
    // The producer must be able to fill one slot while another is held.
    if (!releases_.empty() && stmt_.as<Loop>()->stages < 2) return false;
    const Block run(first, await);
    Block after(end, rest_.end());
    const Effects trip(stmt_);
    const std::unordered_map<Symbol, int> uses = count_uses(rest_);
    rest_.erase(first, rest_.end());
    for (const Stmt& stmt : run) {
      (is_asynchronous_product(stmt) ? products_ : rest_).push_back(stmt);
    }
    for (Stmt& stmt : products_) {
      Product& product = *stmt.as<Product>();
      await_.symbols.push_back(product.sum);
      if (product.a->op != Op::ref) continue;
      const Symbol operand = product.a->symbol();
      if (trip.bound.contains(operand)) product.a = ref(hold(operand, uses.at(operand), trip, stmt));
      await_.symbols.push_back(product.a->symbol());
    }
    const Tensors lagging = lag_shared_rings();
    if (!lagging.empty() && stmt_.as<Loop>()->stages < 3) return false;
    for (const Stmt& stmt : products_) due_.include(stmt);
    for (const Stmt& stmt : releases_) due_.include(stmt);
    for (const Tensor& tensor : lagging) due_.loaded.erase(tensor);  // nothing else touches that slot
    const bool is_local = intersects(due_.read, trip.bound) || std::any_of(rest_.begin(), rest_.end(), [&](auto& s) {
                            return s.template as<Temp>() && due_.loaded.contains(s.template as<Temp>()->tensor);
                          });
    if (is_local || due_.shares_data_with(Hazards(after))) return false;
    append(rest_, std::move(after));
    return true;
  }

  /// Gives the products a slot of their own in each ring that earlier ones read too. Returns the tensors read there.
  Tensors lag_shared_rings() {
    Tensors lagging;
    for (Stmt& release : releases_) {
      const Symbol slot = release.as<Sync>()->symbols[0];
      const auto reads_ring = [&](const Stmt& stmt) { return stmt.as<Product>() && Effects(stmt).read.contains(slot); };
      if (std::none_of(rest_.begin(), rest_.end(), reads_ring)) continue;
      const Symbol last = make_symbol(slot->name + "_due", slot->type, {}, true);
      add(Let{last, zero(slot->type)}, declarations_);
      add(Assign{last, ref(slot)}, moves_);
      add(Sync{Sync::Kind::release, 1, {slot}}, moves_);
      release.as<Sync>()->symbols.push_back(last);
      for (Stmt& product : products_) {
        for (Expr* operand : exprs_of(product)) {
          if (mentions(*operand, slot)) lagging.insert((*operand)->tensor());
          *operand = substitute(*operand, {{slot, ref(last)}});
        }
      }
    }
    return lagging;
  }

  /// A variable that takes an operand over to the next trip.
  Symbol hold(const Symbol& operand, int uses, const Effects& trip, const Stmt& product) {
    Symbol& held = held_[operand];
    if (held) return held;
    held = make_symbol(operand->name + "_held", operand->type, operand->axes, true);
    Stmt fill(Assign{held, ref(operand)}, where_);
    fill.layout = std::make_shared<Layout>(operand_layout(*product.as<Product>(), Side::row, *product.layout));
    declarations_.emplace_back(Array{held, 0}, where_).layout = fill.layout;
    const auto source = std::find_if(rest_.begin(), rest_.end(), [&](const Stmt& stmt) {
      return stmt.as<Let>() && stmt.as<Let>()->symbol == operand;
    });
    if (source != rest_.end() && uses == 1 && !trip.assigned.contains(operand)) {
      // Only the rounding need wait until the registers are free.
      const bool is_chained = std::any_of(rest_.begin(), source, awaits_products);
      Block wide;
      const Expr rounding = rewrite(source->as<Let>()->value, [&](const Expr& part) -> Expr {
        const bool rounds = part->op == Op::cast && part->type == operand->type && part->axes == operand->axes;
        if (!rounds || is_conversion(part) || !is_chained) return nullptr;
        const Expr value = let_of(operand->name, part->args[0], source->where, wide);
        wide.back().layout = source->layout;
        return cast(part->type, value);
      });
      if (is_conversion(rounding)) {
        source->node = Assign{held, rounding};
        rest_.insert(source, wide.begin(), wide.end());
        return held;
      }
    }
    rest_.push_back(std::move(fill));
    return held;
  }

  /// Behind the trip's first products if those are independent, since the trip's work waits for them.
  /// Without those, ptxas 13.0 reuses the registers of an operand that is still being read, so that case is refused.
  bool issue(Block& body) {
    const auto await = std::find_if(rest_.begin(), rest_.end(), awaits_products);
    if (await == rest_.end() || due_.shares_data_with(Hazards(Block(rest_.begin(), await)))) {
      add(If{ref(is_due_), products_, {}}, body);
      return std::ranges::none_of(products_, [](const Stmt& stmt) { return stmt.as<Product>()->a->op == Op::ref; });
    }
    body.assign(rest_.begin(), await);
    // Each side has its own wait: ptxas may take one after the branch to leave the first products in flight.
    If branch{ref(is_due_), products_, {*await}};
    branch.then.emplace_back(*await).as<Sync>()->pending = static_cast<int>(products_.size());
    add(std::move(branch), body);
    rest_.erase(rest_.begin(), await + 1);
    return true;
  }

  /// Moves all that may go before the wait, as far as the next product. Returns whether it is worth hiding.
  bool run_independent_work(Block& body) {
    Block late;
    Hazards waiting;
    bool is_worth_it = false;
    for (Stmt& stmt : rest_) {
      const Hazards hazards(stmt);
      if (hazards.multiplies || waiting.multiplies || hazards.shares_data_with(due_) || !hazards.may_pass(waiting)) {
        waiting.include(stmt);
        late.push_back(std::move(stmt));
        continue;
      }
      is_worth_it |= stmt.layout && !stmt.as<Array>() && count_of(stmt.layout->registers) >= kWorthHiding;
      body.push_back(std::move(stmt));
    }
    rest_ = std::move(late);
    return is_worth_it;
  }

  const Stmt& stmt_;
  Block rest_;  // of the trip, still to be placed
  Block products_, releases_, declarations_;
  Block moves_;  // on to the next slot, of rings that lag
  Sync await_{Sync::Kind::await_products};
  Hazards due_;  // of the products and the releases
  Span where_;
  Symbol is_due_ = make_symbol("is_due", Scalar::boolean, {}, true);
  std::unordered_map<Symbol, Symbol> held_;
};

void defer_products(Block& block) {
  Block out;
  for (Stmt& stmt : block) {
    const auto* loop = stmt.as<Loop>();
    if (loop == nullptr || Writes(loop->body).breaks || !Deferrer(stmt).defer(out)) out.push_back(std::move(stmt));
  }
  block = std::move(out);
}

/// A sum of zeros that a loop's product is the first to touch is never cleared: the first trip overwrites it.
void start_sums_in_loops(Block& block, Facts& facts) {
  std::unordered_map<Symbol, Stmt*> untouched;
  for (Stmt& stmt : block) {
    auto* loop = stmt.as<Loop>();
    for (Stmt& part : loop != nullptr && !Writes(loop->body).breaks ? std::span(loop->body) : std::span(&stmt, 1)) {
      if (untouched.empty()) break;
      auto* product = &part == &stmt ? nullptr : part.as<Product>();
      if (product != nullptr && untouched.contains(product->sum) && product->instruction->is_asynchronous() &&
          !mentions(product->a, product->sum) && facts.holds(less(loop->from, loop->to))) {
        product->accumulate = both(product->accumulate, less(loop->from, ref(loop->index)));
        untouched.at(product->sum)->node = Array{product->sum, 0};
      }
      const Effects effects(part);
      for (const Symbols* touched : {&effects.read, &effects.assigned}) {
        for (const Symbol& symbol : *touched) untouched.erase(symbol);
      }
    }
    const auto* let = stmt.as<Let>();
    if (let != nullptr && stmt.layout && same(let->value, zero(let->value->type))) untouched[let->symbol] = &stmt;
  }
}

}  // namespace

void overlap_products(Kernel& kernel, const Context& context) {
  each_launch(kernel, [&](Launch& launch) {
    each_block(launch.body, place_waits);
    if (context.schedule.at(launch.number).overlaps) each_block(launch.body, defer_products);
    each_block(launch.body, [&](Block& block) { start_sums_in_loops(block, context.facts); });
  });
}

}  // namespace tilec
