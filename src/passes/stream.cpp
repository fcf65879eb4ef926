// Lets copies run while the threads compute. A loop's asynchronous copies are issued some trips early, into a ring:
//
//     for k { tile = a[k] via async; use(tile); }
//  -> fill the first trips' slots;
//     for k { await the oldest; tile[next slot] = a[k + ahead] via async; use(tile[slot]); }
//
// What the threads load themselves is fetched a trip early, into registers that the trip before is done with:
//
//     for k { let x = a[k]; tile = x; product; }  ->  var x = a[first];  for k { tile = x; x = a[next]; product; }
#include <algorithm>

#include "passes/moves.h"
#include "passes/passes.h"
#include "passes/producer.h"
#include "passes/stage.h"
#include "passes/tidy.h"

namespace tilec {
namespace {

/// The copies and values of a loop's body that can be worked out for a later trip.
Block early_work(const Loop& loop, const Tensors& stored) {
  Effects varying(loop.body);
  varying.add_stores_among(stored);
  Block work;
  for (const Stmt& inner : loop.body) {
    const auto* let = inner.as<Let>();
    const bool is_plain_value = let != nullptr && !let->symbol->is_mutable && !varying.assigned.contains(let->symbol);
    if ((!is_plain_value && !is_async_copy(inner)) ||
        varying.changes(is_plain_value ? let->value : inner.as<Store>()->value))
      continue;
    if (is_plain_value) varying.bound.erase(let->symbol);
    work.push_back(inner);
  }
  return work;
}

/// Whether one comparison of indices is as strict as another, for every element.
bool implies(const Expr& one, const Expr& other) {
  const std::optional<Linear> tight = slack_of(one);
  const std::optional<Linear> loose = slack_of(other);
  const std::optional<Linear> gap = tight && loose ? least_over_axes(loose->plus(*tight, -1)) : std::nullopt;
  return gap && gap->terms.empty() && gap->constant >= 0;
}

/// A copy of some work for the trip that the values name, which loads nothing if there is no such trip.
Block for_trip(Block work, const Loop& loop, const Substitution& values) {
  const Expr exists = less(values.at(loop.index), loop.to);
  const auto guard = [&](const Expr& part) -> Expr {
    const auto guards = [&](const Expr& condition) { return implies(condition, exists); };
    if (part->op != Op::load || std::ranges::any_of(conjuncts(part->mask()), guards)) return nullptr;
    return load(part->tensor(), part->indices(), both(part->mask(), exists), part->fill());
  };
  work = cloned(std::move(work), values);
  for (Stmt& stmt : work) edit_exprs(stmt, [&](const Expr& expr) { return rewrite(expr, guard); });
  return work;
}

/// Takes the early copies out of the loop, and fills the ring in `out`. Returns what each trip must start with.
Block stream_loop(Stmt& stmt, Block work, Block& out, Block& after) {
  Loop& loop = *stmt.as<Loop>();
  const Span& where = stmt.where;
  const int ahead = loop.stages - 1;
  const Symbol slot = make_symbol("slot", Scalar::index);
  const Symbol filled = make_symbol("slot", Scalar::index);
  Sync await{Sync::Kind::await_copies, ahead - 1};
  for (Stmt& copy : work) {
    if (!is_async_copy(copy)) continue;
    const Tensor plain = copy.as<Store>()->tensor;
    await.tensors.push_back(with_slots(plain, loop.stages));
    out.emplace_back(Temp{await.tensors.back()}, copy.where);
    use_slot(copy, plain, await.tensors.back(), ref(filled));
    std::erase_if(loop.body, [&](const Stmt& inner) {
      return inner.as<Temp>() ? inner.as<Temp>()->tensor == plain
                              : is_async_copy(inner) && inner.as<Store>()->tensor == plain;
    });
    use_slot(stmt, plain, await.tensors.back(), ref(slot));
  }
  // Every trip commits a group, empty or not, so that the groups can be counted.
  // With no branch round them, copies can go in between a product's instructions. The last then fill slots with zeros.
  const bool has_branch = loop.stages < 3 || std::ranges::count_if(loop.body, is_a<Product>) != 1 ||
                          std::ranges::any_of(loop.body, is_asynchronous_product);
  if (!has_branch) after.emplace_back(Sync{Sync::Kind::await_copies, 0, {}, await.tensors}, where);
  const auto issue = [&](const Expr& index, const Expr& into, Block& to) {
    const Substitution values{{loop.index, index}, {filled, into}};
    append(to, has_branch ? Block{Stmt(If{less(index, loop.to), cloned(work, values), {}}, where)}
                          : for_trip(work, loop, values));
    to.emplace_back(Sync{Sync::Kind::commit_copies}, where);
  };
  Loop prologue{make_symbol("stage", Scalar::index), integer(0), integer(ahead), integer(1), {}, 1};
  issue(loop.from + ref(prologue.index) * loop.step, ref(prologue.index), prologue.body);
  out.emplace_back(std::move(prologue), where);

  Block body;
  body.emplace_back(Let{slot, maximum(ref(loop.index) - loop.from, integer(0)) / loop.step % loop.stages}, where);
  body.emplace_back(await, where);
  body.emplace_back(Sync{Sync::Kind::barrier}, where);
  issue(ref(loop.index) + loop.step * ahead, (ref(slot) + ahead) % loop.stages, body);
  return body;
}

/// Sets `variable` to what the last of some values is in the trip at `index`.
Block fetch_for_trip(Block work, const Symbol& variable, const Loop& loop, const Expr& index) {
  Stmt& last = work.back();
  if (last.layout) {
    last.node = Assign{variable, Expr(last.as<Let>()->value)};
  } else {
    work.emplace_back(Assign{variable, ref(last.as<Let>()->symbol)}, Span(last.where));
  }
  return for_trip(std::move(work), loop, {{loop.index, index}});
}

void prefetch_loads(Loop& loop, const Tensors& stored, Block& out) {
  Block work = early_work(loop, stored);
  std::erase_if(work, is_async_copy);
  for (size_t i = 0; i < work.size(); ++i) {
    const Let& let = *work[i].as<Let>();
    // Indices stay plain values, which a producer can work out too.
    const bool is_data = is_float(let.value->type) || bits_of(let.value->type) <= 8;
    if (let.value->op != Op::load || let.value->tensor()->role == Role::on_chip || !is_data) continue;
    const auto reads_it = [&](const Stmt& inner) { return Effects(inner).read.contains(let.symbol); };
    const auto last_reader = std::find_if(loop.body.rbegin(), loop.body.rend(), reads_it);
    bool feeds_copy = false;
    each_stmt(loop.body, [&](const Stmt& inner) {
      feeds_copy |= inner.as<Store>() && inner.as<Store>()->via != Via::direct && reads_it(inner);
    });
    if (last_reader == loop.body.rend() || feeds_copy) continue;

    const Symbol variable = make_symbol(let.symbol->name, let.symbol->type, let.symbol->axes, true, true);
    const Block needed(work.begin(), work.begin() + static_cast<std::ptrdiff_t>(i) + 1);
    Block first = fetch_for_trip(needed, variable, loop, loop.from);
    first.back().node = Let{variable, Expr(first.back().as<Assign>()->value)};
    append(out, std::move(first));
    const Block next = fetch_for_trip(needed, variable, loop, ref(loop.index) + loop.step);
    // What is made from the value goes on chip first, since waiting for an old load may mean waiting for all.
    const auto product = std::find_if(last_reader.base(), loop.body.end(), is_a<Product>);
    const bool is_staged =
        product != loop.body.end() && std::any_of(last_reader.base(), product, [](const Stmt& s) {
          return s.as<Store>() && s.as<Store>()->via == Via::direct && s.as<Store>()->tensor->role == Role::on_chip;
        });
    loop.body.insert(is_staged ? product : last_reader.base(), next.begin(), next.end());
    for (Stmt& inner : loop.body)
      edit_exprs(inner, [&](const Expr& expr) { return substitute(expr, {{let.symbol, ref(variable)}}); });
  }
}

/// Awaits the copies that no ring has taken, just after the last of each run of them.
void await_in_place(Block& block) {
  Block out;
  std::vector<Tensor> in_flight;
  for (Stmt& stmt : block) {
    if (!in_flight.empty() && !is_async_copy(stmt) && !stmt.as<Temp>()) {
      out.emplace_back(Sync{Sync::Kind::commit_copies}, stmt.where);
      out.emplace_back(Sync{Sync::Kind::await_copies, 0, {}, std::exchange(in_flight, {})}, stmt.where);
    }
    if (is_async_copy(stmt)) in_flight.push_back(stmt.as<Store>()->tensor);
    out.push_back(std::move(stmt));
  }
  block = std::move(out);
}

void stream_loads(Block& block, const Tensors& stored) {
  Block out;
  for (Stmt& stmt : block) {
    const auto* loop = stmt.as<Loop>();
    const bool streams = loop != nullptr && loop->stages > 1 && !Writes(loop->body).breaks &&
                         std::any_of(loop->body.begin(), loop->body.end(), is_async_copy);
    Block work = streams ? early_work(*loop, stored) : Block();
    remove_dead(work);
    Block after;
    const Block opening = work.empty() ? Block() : stream_loop(stmt, std::move(work), out, after);
    if (loop != nullptr && loop->stages > 1) prefetch_loads(*stmt.as<Loop>(), stored, out);
    for (Block* inner : blocks_of(stmt)) {
      stream_loads(*inner, stored);
      inner->insert(inner->begin(), opening.begin(), opening.end());
    }
    out.push_back(std::move(stmt));
    append(out, std::move(after));
  }
  await_in_place(out);
  block = std::move(out);
}

}  // namespace

void stream_copies(Kernel& kernel, const Context&) {
  each_launch(kernel, [](Launch& launch) {
    stream_loads(computing_part(launch), Writes(launch.body).stored);
    remove_dead(computing_part(launch));
  });
}

}  // namespace tilec
