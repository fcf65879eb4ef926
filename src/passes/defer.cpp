// A block that takes run after run holds each one's result in registers, and sends it to memory a piece at a time under
// the next run's products. Once the last piece has left, one more trip works out where the next result will go. Where
// the arithmetic that makes the result is costly and the registers allow, its operands are held, and it is put off too.
//
//     for work { for k { product; await; }  c[m0 + m, n] = value via tma; }
//  -> for work { for k { product; chore number `turn`, if any is left; await; }
//                all chores left;  held = value;  turn = 0; }
//     all pieces left;
#include <algorithm>

#include "passes/moves.h"
#include "passes/passes.h"
#include "passes/tidy.h"

namespace tilec {
namespace {

constexpr int kMostHeldOperands = 80;           // in registers
constexpr int64_t kBeyond = Facts::kSmall + 1;  // any tensor that TMA serves

/// A loop whose threads only wait for the matrix units.
bool only_multiplies(const Stmt& stmt) {
  const auto* loop = stmt.as<Loop>();
  return loop != nullptr && std::count_if(loop->body.begin(), loop->body.end(), awaits_products) == 1 &&
         std::none_of(loop->body.begin(), loop->body.end(),
                      [](const Stmt& inner) { return inner.layout && !inner.as<Product>(); });
}

/// A TMA store, alone or with a direct one for the tiles that it cannot serve.
Stmt* tma_store_in(Stmt& stmt) {
  if (stmt.as<Store>()) return stmt.as<Store>()->staging ? &stmt : nullptr;
  auto* branch = stmt.as<If>();
  if (branch == nullptr || branch->then.size() != 1 || branch->otherwise.size() != 1) return nullptr;
  const auto* whole = branch->then[0].as<Store>();
  const auto* ragged = branch->otherwise[0].as<Store>();
  const bool is_pair = whole != nullptr && whole->staging && ragged != nullptr && whole->tensor == ragged->tensor;
  return is_pair ? branch->then.data() : nullptr;
}

/// The statements, after their own copies of the earlier scalar arithmetic that they read.
Block with_arithmetic(Block statements, const Block& earlier) {
  Effects needs(statements);
  for (auto stmt = earlier.rbegin(); stmt != earlier.rend(); ++stmt) {
    const auto* let = stmt->as<Let>();
    if (let == nullptr || let->symbol->is_mutable || !needs.read.contains(let->symbol) || !is_stable(let->value))
      continue;
    needs.add(*stmt);
    statements.insert(statements.begin(), *stmt);
  }
  return cloned(std::move(statements), {});
}

/// The tiles that a stored value is worked out from, if that is worth putting off. Otherwise the value itself.
std::vector<Expr> values_to_hold(const Stmt& stmt, const Facts& facts) {
  const Expr& value = stmt.as<Store>()->value;
  std::vector<Expr> operands;
  bool needs_more = false;
  each_node(value, [&](const Expr& part) {
    if (part->op == Op::ref && part->axes == domain_of(stmt) && bytes_of(part->type) <= 4) {
      if (std::ranges::none_of(operands, [&](const Expr& known) { return same(known, part); }))
        operands.push_back(part);
    } else {
      needs_more |= part->op == Op::axis_index || part->op > Op::native || (part->op == Op::ref && !facts.knows(part));
    }
  });
  const bool is_costly = any_node(value, [](const Expr& part) { return part->op >= Op::exp && !part->axes.empty(); });
  const bool fits = std::ssize(operands) * count_of(stmt.layout->registers) <= kMostHeldOperands;
  return is_costly && fits && !needs_more ? operands : std::vector{value};
}

class StoreDeferrer {
 public:
  explicit StoreDeferrer(Bounds& bounds) : bounds_(bounds) {}

  Block before, after;  // all of the runs

  void visit(Block& block, bool repeats) {
    for (Stmt& stmt : block) {
      const bool deals = stmt.as<Loop>() && stmt.as<Loop>()->deals_runs;
      if (!deals && !stmt.as<If>()) continue;
      for (Block* inner : blocks_of(stmt)) visit(*inner, repeats || deals);
    }
    const auto loop = std::find_if(block.begin(), block.end(), only_multiplies);
    const auto store = std::find_if(loop, block.end(), tma_store_in);
    if (repeats && store != block.end()) defer(block, loop, store);
  }

 private:
  template <class Node>
  Stmt like(const Stmt& model, Node node) const {
    Stmt stmt = model;
    stmt.node = std::move(node);
    return stmt;
  }

  /// Makes the store's corner a set of variables. Returns what sets them.
  Block hold_corner(Store& store, const Box& box, const Span& where) {
    Block locate;
    for (size_t i = 0; i < box.corner.size(); ++i) {
      if (integer_value(box.corner[i])) continue;
      // Counting in vectors shows the alignment, and the mask shows the range.
      const int unit = i == 0 ? kVectorBytes / bytes_of(store.tensor->type) : 1;
      const Symbol start = make_symbol(store.tensor->name + "_start", Scalar::i32, {}, true);
      before.emplace_back(Let{start, zero(Scalar::i32)}, where);
      const Expr near = maximum(minimum(box.corner[i], integer(kBeyond)), integer(0));
      locate.emplace_back(Assign{start, cast(Scalar::i32, bounds_.simplified(near / unit))}, where);
      const Expr bounded = make(Op::bit_and, {ref(start), integer(2 * kBeyond / unit - 1, Scalar::i32)});
      store.indices[box.dimensions[i]] =
          cast(Scalar::index, bounded) * unit + (box.along[i] ? axis_index(box.along[i]) : integer(0));
    }
    return locate;
  }

  void defer(Block& block, Block::iterator loop, Block::iterator place) {
    const Stmt model = *tma_store_in(*place);
    const Span& where = model.where;
    Store store = *model.as<Store>();
    const Box box = *box_of({store.tensor, store.indices, store.mask, true}, bounds_);
    const Effects later(Block(loop, place));
    if (std::any_of(box.corner.begin(), box.corner.end(), [&](const Expr& start) { return later.changes(start); }))
      return;
    const Piece piece = *plan_piece(box, store.tensor->type, *model.layout);
    Expr number = integer(0);  // of the piece that an element is in
    int pieces = 1;
    int registers = 1;
    for (const Digit& digit : piece.walk.registers) {
      registers *= digit.size;
      if (registers <= piece.registers) continue;
      number = number + axis_index(digit.axis) / digit.stride % digit.size * pieces;
      pieces *= digit.size;
    }
    const Symbol turn = make_symbol("turn", Scalar::i32, {}, true);
    const Expr to_locate = integer(pieces, Scalar::i32);
    before.emplace_back(Let{turn, to_locate}, where);
    Block hold;
    for (const Expr& value : values_to_hold(model, bounds_.facts())) {
      const Symbol held = make_symbol(store.tensor->name + "_held", value->type, domain_of(model), true);
      before.push_back(like(model, Array{held, 0}));
      hold.push_back(like(model, Assign{held, value}));
      store.value = rewrite(store.value, [&](const Expr& part) { return same(part, value) ? ref(held) : nullptr; });
    }
    const Block locate = hold_corner(store, box, where);
    const auto send = [&](Op test) {
      store.mask = make(test, {ref(turn), cast(Scalar::i32, number)});
      return like(model, store);
    };

    Block out(block.begin(), loop);
    const Stmt chore(If{less(ref(turn), to_locate), {send(Op::eq)}, with_arithmetic(locate, out)}, where);
    const Block last_chores{send(Op::le),
                            Stmt(If{at_most(ref(turn), to_locate), with_arithmetic(locate, out), {}}, where)};
    Block& trip = out.emplace_back(*loop).as<Loop>()->body;
    trip.emplace(std::find_if(trip.begin(), trip.end(), awaits_products),
                 If{at_most(ref(turn), to_locate), {chore, Stmt(Assign{turn, ref(turn) + 1}, where)}, {}}, where);
    append(out, last_chores);
    out.insert(out.end(), loop + 1, place);
    append(out, std::move(hold));
    out.emplace_back(Assign{turn, zero(Scalar::i32)}, where);
    if (auto* branch = place->as<If>()) {
      branch->otherwise[0].as<Store>()->value = store.value;
      branch->otherwise.emplace_back(Assign{turn, to_locate}, where);
      out.emplace_back(If{negation(branch->condition), branch->otherwise, {}}, where);
    }
    out.insert(out.end(), place + 1, block.end());
    after.push_back(send(Op::le));
    block = std::move(out);
  }

  Bounds& bounds_;
};

}  // namespace

void defer_stores(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) {
    auto* roles = roles_of(launch);
    if (roles == nullptr || !context.schedule.at(launch.number).overlaps) return;
    StoreDeferrer deferrer(bounds);
    Block& body = roles->consumer;
    deferrer.visit(body, false);
    body.insert(body.begin(), deferrer.before.begin(), deferrer.before.end());
    append(body, std::move(deferrer.after));
    remove_dead(body);
  });
}

}  // namespace tilec
