// Turns tiles into each thread's arrays, and statements into short unrolled loops over them.
//
//     let y[m, n] = x * top;      ->      array y[64];  for r in 0..64 { y[r] = x[r] * top[r / 2 % 2]; }
#include <algorithm>

#include "passes/lowering.h"
#include "passes/tidy.h"
#include "target/matrix.h"

namespace tilec {

namespace {

bool is_costly(const Expr& expr) {
  if (expr->op == Op::cast) return is_float(expr->type) && widened(expr->type) != expr->type;
  return is_float(expr->type) && (expr->op == Op::div || (expr->op >= Op::exp && expr->op <= Op::pow));
}

/// One that needs no other tile.
bool is_plain_load(const Stmt& stmt) {
  const auto* let = stmt.as<Let>();
  return let != nullptr && let->value->op == Op::load &&
         !any_node(let->value, [](const Expr& part) { return part->op == Op::ref && !part->axes.empty(); });
}

/// The mask shows the number's range.
Expr low_bits(const Expr& number, int count) {
  return cast(Scalar::index, make(Op::bit_and, {number, integer(count - 1, Scalar::i32)}));
}

/// A scalar condition under which another holds for every element.
Expr surely(const Expr& condition, Bounds& bounds) {
  if (condition->op == Op::bit_or)
    return either(surely(condition->args[0], bounds), surely(condition->args[1], bounds));
  if (condition->op == Op::bit_and) return both(surely(condition->args[0], bounds), surely(condition->args[1], bounds));
  const Expr whole = throughout(condition, bounds);
  return whole ? whole : boolean(false);
}

}  // namespace

Lowering::Lowering(Launch& launch, const Context& context, Bounds& bounds)
    : launch_(launch),
      target_(context.target),
      schedule_(context.schedule.at(launch.number)),
      bounds_(bounds),
      read_(Effects(launch.body).read) {
  each_stmt(launch.body, [&](const Stmt& stmt) {
    deals_runs_ |= stmt.as<Loop>() && stmt.as<Loop>()->deals_runs;
    if (const auto* assign = stmt.as<Assign>()) changed_.insert(assign->symbol);
    const bool is_asynchronous = is_asynchronous_product(stmt);
    if (const auto* product = stmt.as<Product>()) {
      sums_.insert(product->sum);
      if (product->sum->is_mutable) changed_.insert(product->sum);
      if (is_asynchronous && product->a->op == Op::ref) operands_.insert(product->a->symbol());
    }
    has_tma_stores_ |= stmt.as<Store>() && stmt.as<Store>()->staging;
    if (stmt.as<Check>() && !failed_) failed_ = make_symbol("failed_check", Scalar::i32, {}, true);
    for (const Access& access : accesses_of(stmt)) {
      if (!access.writes) (is_asynchronous ? read_by_products_ : read_by_threads_).insert(access.tensor);
    }
  });
}

void Lowering::run() {
  launch_.starts_early = schedule_.starts_early;
  warp_number_ = primitive(Scalar::i32, "warp_index");
  if (has_roles_) warp_number_ = let("warp_number", warp_number_, preamble_);
  warp_ = let("warp", low_bits(warp_number_, launch_.warps), preamble_);
  lane_ = let("lane", low_bits(primitive(Scalar::i32, "thread_index"), target_.lanes), preamble_);
  shared_ = let("shared", primitive(Scalar::u32, "shared_base"), preamble_);
  if (failed_) {
    emit(Let{failed_, zero(Scalar::i32)}, preamble_);
    failure_record_ = make_symbol("failure_record", Scalar::u64);
    launch_.parameters.push_back({Parameter::Kind::failure, failure_record_});
  }
  Block body;
  if (!has_roles_) follow_earlier_launch(body);
  lower(launch_.body, body);
  if (!has_roles_) finish_thread(body);
  // A trap within a role would hold it to the registers that it started with.
  report_failure(body);
  launch_.body = std::move(preamble_);
  append(launch_.body, std::move(body));
  remove_dead(launch_.body);
}

void Lowering::call(std::string name, std::vector<Expr> args, Block& out) {
  emit(Call{primitive(Scalar::boolean, std::move(name), std::move(args))}, out);
}

Expr Lowering::let(const std::string& name, const Expr& value, Block& out) {
  const Symbol symbol = make_symbol(name, value->type);
  out.emplace_back(Let{symbol, value}, &out == &preamble_ ? Span() : where_);
  return ref(symbol);
}

Symbol Lowering::array(const std::string& name, Scalar type, int count, Block& out) {
  Symbol symbol = make_symbol(name, type, {}, true);
  emit(Array{symbol, count}, out);
  return symbol;
}

const Lowering::Tile& Lowering::declare(const Symbol& symbol, const Layout& layout, Block& out) {
  return tiles_[symbol] = {array(symbol->name, symbol->type, count_of(layout.registers), out), layout};
}

void Lowering::repeat(const char* name, int from, int to, int step, Block& out, const Body& body) {
  if (from >= to) return;
  if (from + step >= to) return body(integer(from), out);
  Loop loop{make_symbol(name, Scalar::index), integer(from), integer(to), integer(step), {}, -1};
  body(ref(loop.index), loop.body);
  emit(std::move(loop), out);
}

void Lowering::when(const Expr& condition, Block& out, const std::function<void(Block&)>& body) {
  if (is_true(condition)) return body(out);
  If branch{condition, {}, {}};
  body(branch.then);
  emit(std::move(branch), out);
}

Expr Lowering::thread_offset(const std::vector<Digit>& lanes, const std::vector<Digit>& warps, const Axis& axis) {
  Expr offset = coordinate(warps, warp_, axis) + coordinate(lanes, lane_, axis);
  if (offset->args.empty()) return offset;
  Expr& named = thread_offsets_[offset];
  if (!named) named = let("own_" + axis->name, offset, preamble_);
  return named;
}

Expr Lowering::is_owner(const Layout& layout) const {
  const auto is_first = [](const std::vector<Digit>& digits, const Expr& number) {
    int64_t replicated = 0;
    for (size_t bit = 0; bit < digits.size(); ++bit) replicated |= digits[bit].axis ? 0 : int64_t{1} << bit;
    const bool is_all = !digits.empty() && replicated + 1 == int64_t{1} << digits.size();
    return equals(is_all ? number : make(Op::bit_and, {number, integer(replicated)}), integer(0));
  };
  return both(is_first(layout.warps, warp_), is_first(layout.lanes, lane_));
}

/// Four neighbouring words come from one block, which a thread computes once if it names that block alike for each.
Expr Lowering::shared_random_block(const Expr& bits, const Walk& walk) {
  constexpr int kWords = 4;
  if (bits->args[1]->op != Op::cast || bits->args[1]->args[0]->type != Scalar::index) return nullptr;
  const Expr& position = bits->args[1]->args[0];
  const Layout& layout = walk.layout;
  for (const Axis& axis : position->axes) {
    const auto splits_blocks = [&](const Digit& digit) { return digit.axis == axis && digit.stride < kWords; };
    if (Linear(position).factor_of(axis_index(axis)) != 1 || std::ranges::any_of(layout.lanes, splits_blocks) ||
        std::ranges::any_of(layout.warps, splits_blocks))
      continue;
    const Linear rest = Linear(position).without(axis_index(axis));
    if (!bounds_.multiple_of(rest, kWords)) continue;
    const Expr own = coordinate(layout.registers, walk.number, axis);
    const Expr block = rest.expr() + thread_offset(layout.lanes, layout.warps, axis) + own / kWords * kWords;
    return primitive(Scalar::u32, "random_word", {bits->args[0], cast(Scalar::u64, block), cast(Scalar::u32, own)});
  }
  return nullptr;
}

Expr Lowering::element_of(const Expr& expr, Walk& walk, Block& out) {
  const Layout& layout = walk.layout;
  // A mask compares a constant of the register with a value of the thread, so that it costs no register of its own.
  const Expr masked = rewrite(expr, [&](const Expr& part) -> Expr {
    if (part->op == Op::random_bits) return shared_random_block(part, walk);
    const std::optional<Linear> slack = part->axes.empty() || part->op == Op::bit_not ? std::nullopt : slack_of(part);
    if (!slack || !least_over_axes(*slack) || bounds_.may_wrap(part)) return nullptr;
    const int64_t is_strict = part->op == Op::lt ? 1 : 0;
    Linear of_thread = slack->plus(Linear(is_strict));
    Linear of_register;
    for (const Axis& axis : part->axes) {
      const int64_t factor = slack->factor_of(axis_index(axis));
      of_thread =
          of_thread.without(axis_index(axis)).plus(Linear(thread_offset(layout.lanes, layout.warps, axis)), factor);
      of_register = of_register.plus(Linear(coordinate(layout.registers, walk.number, axis)), -factor);
    }
    if (of_register.terms.empty() && of_register.constant == 0) return nullptr;
    // Far from the tile, every register gets the same answer; so 32 bits are enough for each.
    const bool is_clamped = !bounds_.interval(slack->expr()).within(-kFar, kFar) &&
                            bounds_.interval(slack->plus(*least_over_axes(*slack), -1).expr()).hi < kFar / 2;
    if (!is_clamped) return make(part->op, {of_register.expr(), of_thread.expr()});
    const Expr room = maximum(minimum(of_thread.expr(), integer(kFar)), integer(-kFar));
    return make(part->op, {cast(Scalar::i32, of_register.expr()), cast(Scalar::i32, room)});
  });
  return rewrite(masked, [&](const Expr& part) -> Expr {
    if (part->op == Op::select) {
      // A side that is costly, but not computed beforehand, would become a branch for each element.
      std::vector<Expr> args = part->args;
      for (size_t side = 1; side < 3; ++side) {
        if (any_node(args[side], is_costly)) args[side] = let("side", args[side], out);
      }
      return args == part->args ? nullptr : with_args(part, args);
    }
    if (part->op == Op::axis_index) {
      return thread_offset(layout.lanes, layout.warps, part->axis()) +
             coordinate(layout.registers, walk.number, part->axis());
    }
    if (part->op == Op::ref && !part->axes.empty()) {
      const Tile& tile = tiles_.at(part->symbol());
      const Expr position = register_of(tile.layout, layout, walk.number);
      if (!tile.is_read_singly) return element(tile.array, position);
      return primitive(part->type, text("read<{}>", type_name(part->type)), {address(tile.array, position)});
    }
    if (part->op != Op::load) return nullptr;
    Expr& loaded = walk.loaded[part];
    if (!loaded) loaded = let(part->tensor()->name + "_at", read_global(part), out);
    return loaded;
  });
}

void Lowering::bind(const Let& let, const Stmt& stmt, Block& out) {
  if (!stmt.layout || let.symbol->axes.empty()) {
    const Layout none;
    Walk walk{none, integer(0)};
    return emit(Let{let.symbol, let.value->op == Op::load ? read_element(let.value, walk, out) : let.value}, out);
  }
  const Layout& layout = *stmt.layout;
  const bool is_copy = let.value->op == Op::ref && !let.value->axes.empty() && !let.symbol->is_mutable;
  if (is_copy && !changed_.contains(let.value->symbol()) && !sums_.contains(let.symbol) &&
      !changed_.contains(let.symbol) && tiles_.at(let.value->symbol()).layout == layout) {
    tiles_[let.symbol] = tiles_.at(let.value->symbol());
    return;
  }
  const Symbol to = declare(let.symbol, layout, out).array;
  if (let.value->op != Op::load) return fill(to, let.value, layout, integer(0), count_of(layout.registers), out);
  // LLVM would wait for narrow elements that are loaded a trip early, in order to pack them into words.
  tiles_.at(let.symbol).is_read_singly = target_.vendor == Vendor::amd && let.symbol->is_mutable &&
                                         (bits_of(to->type) == 8 || bits_of(to->type) == 16) &&
                                         plan_move(Access::of(let.value), layout, target_, bounds_).vector.width == 1;
  load_registers(to, let.value, layout, integer(0), count_of(layout.registers), out);
}

Expr Lowering::in_any_lane(const Expr& mask, const Layout& layout, Block& out) {
  const Symbol is_needed = make_symbol("is_needed", Scalar::boolean, {}, true);
  emit(Let{is_needed, boolean(false)}, out);
  repeat("r", 0, count_of(layout.registers), 1, out, [&](const Expr& r, Block& body) {
    Walk walk{layout, r};
    emit(Assign{is_needed, either(ref(is_needed), element_of(mask, walk, body))}, body);
  });
  return primitive(Scalar::boolean, "any_lane", {ref(is_needed)});
}

/// A failure is only noted here. Trapping in the midst of the work would cost registers.
void Lowering::check(const Check& check, const Layout& layout, Block& out) {
  launch_.sites.push_back({where_, check.message});
  const Expr site = integer(std::ssize(launch_.sites), Scalar::i32);
  // Most tiles can be passed as a whole. The rest need no registers, and so no unrolling.
  const bool reads_tiles =
      any_node(check.condition, [](const Expr& e) { return e->op == Op::ref && !e->axes.empty(); });
  const Expr passes =
      reads_tiles || count_of(layout.registers) == 1 ? boolean(false) : surely(check.condition, bounds_);
  when(negation(passes), out, [&](Block& doubtful) {
    repeat("r", 0, count_of(layout.registers), 1, doubtful, [&](const Expr& r, Block& body) {
      Walk walk{layout, r};
      const Expr fails =
          both(equals(ref(failed_), zero(Scalar::i32)), negation(element_of(check.condition, walk, body)));
      when(fails, body, [&](Block& then) { emit(Assign{failed_, site}, then); });
    });
    if (!is_false(passes)) doubtful.back().as<Loop>()->unroll = 1;
  });
}

void Lowering::report_failure(Block& out) {
  if (!failed_) return;
  when(make(Op::ne, {ref(failed_), zero(Scalar::i32)}), out,
       [&](Block& then) { call("fail", {ref(failure_record_), ref(failed_)}, then); });
}

void Lowering::print(const Print& print, const Layout& layout, Block& out) {
  constexpr size_t kMostPrinted = 32;  // by CUDA's printf
  if (target_.vendor == Vendor::nvidia && print.values.size() - 1 > kMostPrinted) {
    throw Error(where_, "'print' shows {} values and indices, and {} takes {}", print.values.size() - 1, target_.name,
                kMostPrinted)
        .help("print them in several calls");
  }
  repeat("r", 0, count_of(layout.registers), 1, out, [&](const Expr& r, Block& body) {
    Walk walk{layout, r};
    std::vector<Expr> values;
    values.reserve(print.values.size());
    for (const Expr& value : print.values) values.push_back(element_of(value, walk, body));
    when(both(is_owner(layout), values[0]), body, [&](Block& then) {
      emit(Call{primitive(Scalar::i32, "printf", {values.begin() + 1, values.end()}, print.label)}, then);
    });
  });
}

void Lowering::lower(const Block& block, Block& out) {
  for (const Stmt& stmt : block) {
    if (!is_plain_load(stmt)) append(out, std::exchange(shifts_, {}));
    lower(stmt, out);
  }
  append(out, std::exchange(shifts_, {}));
}

void Lowering::lower(const Stmt& stmt, Block& out) {
  where_ = stmt.where;
  const Layout none;
  const Layout& layout = stmt.layout ? *stmt.layout : none;
  const int registers = count_of(layout.registers);
  if (const auto* let = stmt.as<Let>()) return bind(*let, stmt, out);
  if (const auto* assign = stmt.as<Assign>(); assign != nullptr && stmt.layout) {
    const Tile& tile = tiles_.at(assign->symbol);
    if (assign->value->op == Op::load)
      return load_registers(tile.array, assign->value, tile.layout, integer(0), registers, out);
    const Scalar type = assign->symbol->type;
    const auto rounds = [&](const Expr& part) {
      return part->op == Op::cast && part->type == type && bits_of(part->args[0]->type) > bits_of(type);
    };
    if (!operands_.contains(assign->symbol) || any_node(assign->value, rounds))
      return fill(tile.array, assign->value, tile.layout, integer(0), registers, out);
    const Symbol next = array("next", type, registers, out);
    fill(next, assign->value, tile.layout, integer(0), registers, out);
    return call(text("copy_apart<{}>", registers * bytes_of(type) / 4),
                {address(tile.array, integer(0)), address(next, integer(0))}, out);
  }
  if (const auto* unset = stmt.as<Array>()) {
    const Symbol array = declare(unset->symbol, layout, out).array;
    if (!operands_.contains(unset->symbol) && !sums_.contains(unset->symbol)) return;
    return call(text("leave_unset<{}>", registers * bytes_of(array->type) / 4), {address(array, integer(0))}, out);
  }
  if (const auto* fold = stmt.as<Fold>())
    return fold->is_scan() ? scan(*fold, layout, out) : reduce(*fold, layout, out);
  if (const auto* product = stmt.as<Product>()) {
    return product->instruction->is_asynchronous() ? multiply_asynchronously(*product, layout, out)
                                                   : multiply(*product, layout, out);
  }
  if (const auto* store = stmt.as<Store>()) {
    if (store->staging) return tma_store(*store, layout, out);
    if (store->via == Via::tma) return as_one_producer(out, [&](Block& then) { tma_load(*store, then); });
    if (store->via == Via::async)
      return is_true(store->mask) ? copy_async(*store, layout, out) : fetch_vectors(*store, layout, out);
    return when(is_owner(layout), out, [&](Block& then) {
      store_registers({store->tensor, store->indices, store->mask, true}, store->value, layout, integer(0), registers,
                      then);
    });
  }
  if (const auto* update = stmt.as<Atomic>()) return atomic(*update, layout, out);
  if (const auto* test = stmt.as<Check>()) return check(*test, layout, out);
  if (const auto* lines = stmt.as<Print>()) return print(*lines, layout, out);
  if (const auto* sync = stmt.as<Sync>()) return synchronize(*sync, out);
  if (const auto* ring = stmt.as<Ring>()) return declare_ring(*ring);
  if (const auto* roles = stmt.as<Roles>()) return split_roles(*roles, out);
  if (const auto* temp = stmt.as<Temp>()) {
    placed_[temp->tensor] = {*temp->storage, let(temp->tensor->name, shared_ + temp->offset, preamble_)};
    return;
  }
  if (stmt.as<Loop>() || stmt.as<While>()) protect_operands(*blocks_of(stmt)[0], out);
  const Stmt* lagging = stmt.as<Loop>() ? hold_fragments(*stmt.as<Loop>(), out) : nullptr;
  Stmt lowered = stmt;
  if (auto* vote = lowered.as<If>(); vote != nullptr && stmt.layout) {
    vote->condition = in_any_lane(vote->condition, layout, out);
    lowered.layout = nullptr;
  }
  for (Block* inner : blocks_of(lowered)) {
    Block tiled = std::exchange(*inner, {});
    if (lagging != nullptr && stmt.as<Loop>()->stages > 2) postpone_copies(tiled);
    // A failed check may be all that would have ended the loop.
    if (stmt.as<While>()) report_failure(*inner);
    is_short_of_registers(stmt, tiled) ? lower_from_thread_index(tiled, *inner) : lower(tiled, *inner);
  }
  // Unrolling a loop of products only costs registers.
  if (auto* loop = lowered.as<Loop>(); loop != nullptr && loop->unroll == 0) loop->unroll = 1;
  out.push_back(std::move(lowered));
  if (lagging == nullptr) return;
  const Product& product = *lagging->as<Product>();
  multiply_step(product, *lagging->layout, held_fragments_.extract(product.sum).mapped(), nullptr, out);
}

/// ptxas keeps all that is the same in every trip, and then spills it to make room for the fragments of `mma.sync`.
bool Lowering::is_short_of_registers(const Stmt& stmt, const Block& body) const {
  const auto* loop = stmt.as<Loop>();
  return loop != nullptr && target_.vendor == Vendor::nvidia && has_synchronous_product(body) &&
         (loop->deals_runs || launch_.registers + kSpareRegisters >= register_budget(launch_, target_));
}

/// Works the thread's offsets out again in each trip.
void Lowering::lower_from_thread_index(const Block& body, Block& out) {
  auto outer = std::tuple(std::exchange(preamble_, {}), std::exchange(thread_offsets_, {}), lane_, warp_);
  const Expr thread = let("thread", primitive(Scalar::i32, "fresh_thread_index"), preamble_);
  warp_ = let("warp", low_bits(make(Op::shr, {thread, integer(5, Scalar::i32)}), launch_.warps), preamble_);
  lane_ = let("lane", low_bits(thread, target_.lanes), preamble_);
  Block lowered;
  lower(body, lowered);
  append(out, std::move(preamble_));
  append(out, std::move(lowered));
  std::tie(preamble_, thread_offsets_, lane_, warp_) = std::move(outer);
}

void lower_to_threads(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) { Lowering(launch, context, bounds).run(); });
}

}  // namespace tilec
