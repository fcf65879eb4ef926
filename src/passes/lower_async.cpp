// Barriers, rings, roles and TMA.
#include <algorithm>

#include "layout/banks.h"
#include "passes/lowering.h"
#include "passes/producer.h"

namespace tilec {
namespace {

constexpr int kBarrierBytes = 8;

Expr small(int64_t value) { return integer(value, Scalar::i32); }
Expr elected() { return primitive(Scalar::boolean, "elect_one"); }

// A ring's barriers lie as all of its "full" ones, then all of its "empty" ones.
Expr full_barrier(const Expr& barriers, const Expr& slot) { return barriers + cast(Scalar::u32, slot) * kBarrierBytes; }
Expr empty_barrier(const Expr& barriers, const Expr& slot, int depth) {
  return full_barrier(barriers, slot) + int64_t{depth} * kBarrierBytes;
}

}  // namespace

void Lowering::synchronize(const Sync& sync, Block& out) {
  using Kind = Sync::Kind;
  switch (sync.kind) {
    case Kind::barrier:
      // One that orders tensors which the blocks of a cluster share is for all of them.
      if (!sync.tensors.empty()) return call("sync_cluster", {}, out);
      if (target_.vendor == Vendor::amd && !sync.orders_global) return call("sync_shared", {}, out);
      return call(has_roles_ ? text("sync_threads<{}>", launch_.warps * target_.lanes) : "sync_block", {}, out);
    case Kind::proxy_fence: return call("fence_async_proxy", {}, out);
    case Kind::commit_copies: return call("copy_async_commit", {}, out);
    case Kind::await_copies: return call(text("copy_async_wait<{}>", sync.pending), {}, out);
    case Kind::await_products:
      call(text("wgmma_wait<{}>", sync.pending), {}, out);
      for (const Symbol& symbol : sync.symbols) {
        if (sums_.contains(symbol)) pin(symbol, out);
      }
      return;
    default: break;
  }
  const RingState& state =
      *std::find_if(rings_.begin(), rings_.end(), [&](const RingState& s) { return s.ring.slot == sync.symbols[0]; });
  const Ring& ring = state.ring;
  const Expr slot = ref(ring.slot);
  const Expr full = full_barrier(state.barriers, slot);
  const Expr empty = empty_barrier(state.barriers, ref(sync.symbols.back()), ring.depth);
  const Expr flipped = make(Op::bit_xor, {ref(state.parity), integer(1, Scalar::u32)});
  if (sync.kind == Kind::acquire) {
    call("mbar_wait", {full, ref(state.parity)}, out);
    const auto crosses_proxies = [&](const Tensor& t) {
      return copied_by_producers_.contains(t) && read_by_products_.contains(t);
    };
    if (std::any_of(ring.tensors.begin(), ring.tensors.end(), crosses_proxies)) call("fence_async_proxy", {}, out);
    return;
  }
  if (sync.kind == Kind::reserve) {
    Expr bytes = integer(0);
    for (const Tensor& tensor : ring.tensors) {
      if (copied_by_producers_.contains(tensor)) continue;
      const int64_t whole = bytes_on_chip(*tensor) / ring.depth;
      const auto clipped = box_heights_.find(tensor);
      bytes = bytes + (clipped == box_heights_.end() ? integer(whole) : clipped->second * (whole / box_rows(*tensor)));
    }
    // A thread that does not arrive could fall a whole round behind, and so does not wait.
    const bool all_wait = is_filled_by_threads(ring) || producer_stays_whole();
    if (all_wait) call("mbar_wait", {empty, flipped}, out);
    return as_one_producer(out, [&](Block& then) {
      if (!all_wait) call("mbar_wait", {empty, flipped}, then);
      call("mbar_arrive_expect", {full, cast(Scalar::u32, bytes)}, then);
    });
  }
  if (sync.kind == Kind::publish && is_filled_by_threads(ring)) call("copy_async_arrive", {full}, out);
  if (sync.kind == Kind::release && sync.pending == 0) {
    // One lane speaks for the warp, whose ordinary reads must be over before TMA writes again.
    const auto is_read = [&](const Tensor& t) { return read_by_threads_.contains(t); };
    if (std::ranges::any_of(ring.tensors,
                            [&](const Tensor& t) { return is_read(t) && !copied_by_producers_.contains(t); }))
      call("fence_async_proxy", {}, out);
    if (std::ranges::any_of(ring.tensors, is_read)) call("sync_warp", {}, out);
    if (partners_ == 1) {
      when(equals(lane_, integer(0)), out, [&](Block& then) { call("mbar_arrive", {empty}, then); });
    } else {
      when(less(lane_, integer(partners_)), out,
           [&](Block& then) { call("mbar_arrive_remote", {empty, cast(Scalar::i32, lane_)}, then); });
    }
    if (sync.symbols.size() > 1) return;
  }
  if (ring.depth > 1) emit(Assign{ring.slot, make(Op::add, {slot, small(1)}, true)}, out);
  when(ring.depth > 1 ? equals(slot, small(ring.depth)) : boolean(true), out, [&](Block& then) {
    if (ring.depth > 1) emit(Assign{ring.slot, small(0)}, then);
    emit(Assign{state.parity, flipped}, then);
  });
}

void Lowering::declare_ring(const Ring& ring) {
  const std::string name = ring.slot->name.substr(0, ring.slot->name.rfind('_'));
  rings_.push_back({ring, let(name + "_barriers", shared_ + ring.offset, preamble_),
                    make_symbol(name + "_parity", Scalar::u32, {}, true)});
}

bool Lowering::is_filled_by_threads(const Ring& ring) const {
  return std::any_of(ring.tensors.begin(), ring.tensors.end(),
                     [&](const Tensor& t) { return copied_by_producers_.contains(t); });
}

/// Lanes that wait to report a failure would make ptxas take a lone producer thread off the uniform registers. They go
/// along with it instead, and meet at each election.
bool Lowering::producer_stays_whole() const { return failed_ && copied_by_producers_.empty() && !is_warming_; }

/// Other producers that make no copies themselves are one thread already.
void Lowering::as_one_producer(Block& out, const std::function<void(Block&)>& body) {
  if (producer_stays_whole()) return when(elected(), out, body);
  when(copied_by_producers_.empty() ? boolean(true) : both(equals(warp_number_, small(launch_.warps)), elected()), out,
       body);
}

/// Of the boxes that fill a slot of a ring.
int Lowering::box_rows(const TensorInfo& tile) const {
  return tile.shape.size() == 2 ? 1 : std::min<int>(*integer_value(tile.shape[1]), kLongestBox) / partners_;
}

/// TMA takes longer to fill a row with zeros than to bring one, so a box is no taller than its tensor if it need not
/// be.
void Lowering::clip_boxes(const Block& producer) {
  Tensors whole;
  each_stmt(producer, [&](const Stmt& stmt) {
    if (!is_tma_load(stmt)) return;
    const Store& store = *stmt.as<Store>();
    const Box box = *box_of(Access::of(store.value), bounds_);
    const auto rows = std::find_if(box.along.begin() + 1, box.along.end(), [](const Axis& axis) { return axis; });
    // Stale bytes are values of any type but bool.
    if (rows == box.along.end() || !(*rows)->ignores_overhang || store.tensor->type == Scalar::boolean)
      return void(whole.insert(store.tensor));
    const Expr extent = stored_shape(*store.value->tensor())[box.dimensions[rows - box.along.begin()]];
    const Expr height = minimum(extent, integer(box_rows(*store.tensor)));
    if (!same(box_heights_.try_emplace(store.tensor, height).first->second, height)) whole.insert(store.tensor);
  });
  for (const Tensor& tensor : whole) box_heights_.erase(tensor);
}

void Lowering::split_roles(const Roles& roles, Block& out) {
  each_stmt(roles.producer, [&](const Stmt& stmt) {
    if (is_async_copy(stmt)) copied_by_producers_.insert(stmt.as<Store>()->tensor);
  });
  clip_boxes(roles.producer);
  const int copiers = copying_warps(launch_) * target_.lanes;
  for (const RingState& state : rings_) {
    emit(Let{state.ring.slot, small(0)}, out);
    emit(Let{state.parity, zero(Scalar::u32)}, out);
  }
  when(equals(primitive(Scalar::i32, "thread_index"), small(0)), out, [&](Block& then) {
    for (const RingState& state : rings_) {
      repeat("slot", 0, state.ring.depth, 1, then, [&](const Expr& slot, Block& body) {
        const int arrivals = 1 + (is_filled_by_threads(state.ring) ? copiers : 0);
        call("mbar_init", {full_barrier(state.barriers, slot), integer(arrivals, Scalar::u32)}, body);
        call("mbar_init",
             {empty_barrier(state.barriers, slot, state.ring.depth),
              integer(int64_t{launch_.warps} * partners_, Scalar::u32)},
             body);
      });
    }
    call("mbar_init_fence", {}, then);
  });
  call(launch_.cluster > 1 ? "meet_cluster" : "sync_block", {}, out);
  warm_cache(roles.producer, out);
  follow_earlier_launch(out);

  Stmt split(If{at_most(small(launch_.warps), warp_number_), {}, {}});
  If& branch = *split.as<If>();
  if (launch_.warps > 4) {
    call(text("lower_registers<{}>", producer_registers(launch_, target_)), {}, branch.then);
    call(text("raise_registers<{}>", register_budget(launch_, target_)), {}, branch.otherwise);
  }
  Block producer;
  is_producing_ = true;
  lower(roles.producer, producer);
  is_producing_ = false;
  where_ = {};
  if (partners_ > 1) await_last_releases(producer);
  if (copiers == 0) {
    const Expr takes_part = producer_stays_whole() ? boolean(true) : elected();
    emit(If{both(equals(warp_number_, small(launch_.warps)), takes_part), std::move(producer), {}}, branch.then);
  } else {
    synchronize({Sync::Kind::commit_copies}, producer);
    synchronize({Sync::Kind::await_copies}, producer);
    const int copying_threads = launch_.warps * target_.lanes + copiers;
    when(
        copying_threads == launch_.threads ? boolean(true) : less(warp_number_, small(copying_threads / target_.lanes)),
        branch.then, [&](Block& then) { append(then, std::move(producer)); });
  }
  lower(roles.consumer, branch.otherwise);
  finish_thread(branch.otherwise);
  out.push_back(std::move(split));
}

/// A block must not end while its partner's arrivals are on their way to it. A barrier of the cluster would wait for
/// them only by waiting for all of the block's stores too.
void Lowering::await_last_releases(Block& out) {
  for (const RingState& state : rings_) {
    repeat("slot", 0, state.ring.depth, 1, out, [&](const Expr& slot, Block& body) {
      const Expr is_of_last_round = cast(Scalar::u32, at_most(ref(state.ring.slot), cast(Scalar::i32, slot)));
      call("mbar_wait",
           {empty_barrier(state.barriers, slot, state.ring.depth),
            make(Op::bit_xor, {ref(state.parity), is_of_last_round})},
           body);
    });
  }
}

/// While the launch before is still ending, the producer's first tiles can be brought as far as the cache, which sees
/// whatever that launch has yet to write.
void Lowering::warm_cache(Block first, Block& out) {
  constexpr int kWarmedBytes = 64 << 10;  // more would hold up the loads themselves
  if (!launch_.starts_early) return;
  int trip_bytes = 0;
  for (const RingState& state : rings_) {
    for (const Tensor& tensor : state.ring.tensors) trip_bytes += bytes_on_chip(*tensor) / state.ring.depth;
  }
  const auto is_copy = [](const Stmt& stmt) { return is_tma_load(stmt) || is_async_copy(stmt); };
  bool reads_memory = false;
  each_block(first, [&](Block& block) {
    std::erase_if(block, [](const Stmt& stmt) { return stmt.as<Sync>() || stmt.as<Check>(); });
    for (Stmt& stmt : block) {
      for (const Expr& expr : is_copy(stmt) ? stmt.as<Store>()->value->args : exprs_of(std::as_const(stmt)))
        reads_memory |= any_node(expr, [](const Expr& part) { return part->op == Op::load; });
      auto* loop = stmt.as<Loop>();
      if (loop == nullptr) continue;
      const int trips = !loop->deals_runs && std::ranges::any_of(loop->body, is_copy)
                            ? (kWarmedBytes + trip_bytes / 2) / trip_bytes
                            : 1;
      loop->body.emplace_back(
          If{at_most(loop->from + loop->step * (trips - 1), ref(loop->index)), {Stmt(Break{})}, {}});
    }
  });
  if (reads_memory || trip_bytes > kWarmedBytes) return;
  // Copies by threads are laid out for the producer's own warps.
  const int end = launch_.warps + copying_warps(launch_);
  If warm{end == launch_.warps ? both(equals(warp_number_, small(0)), elected())
                               : both(at_most(small(launch_.warps), warp_number_), less(warp_number_, small(end))),
          {},
          {}};
  is_warming_ = is_producing_ = true;
  lower(first, warm.then);
  is_warming_ = is_producing_ = false;
  where_ = {};
  emit(std::move(warm), out);
}

void Lowering::follow_earlier_launch(Block& out) {
  if (launch_.starts_early) call("follow_earlier_launch", {}, out);
}

void Lowering::finish_thread(Block& out) {
  where_ = {};
  if (has_tma_stores_) call("tma_store_wait<0>", {}, out);
}

Expr Lowering::tensor_map(const Access& access, const Box& box, const Expr& rows, const Storage& storage) {
  const Tensor& tensor = access.tensor;
  const int bytes = bytes_of(tensor->type);
  TensorMap map{tensor, {}, {}, {}, storage.mask == 0 ? 0 : storage.panel_bytes};
  for (size_t i = 0; i < box.dimensions.size(); ++i) {
    map.extents.push_back(stored_shape(*tensor)[box.dimensions[i]]);
    if (i > 0) map.strides.push_back(ref(tensor->strides[box.dimensions[i]]) * bytes);
    map.box.push_back(i == 0 ? integer(storage.panel_bytes / bytes) : box.along[i] ? rows : integer(1));
  }
  for (const Parameter& parameter : launch_.parameters) {
    if (parameter.map.tensor == tensor && std::ranges::equal(parameter.map.box, map.box, same))
      return ref(parameter.symbol);
  }
  launch_.parameters.push_back(
      {.kind = Parameter::Kind::map, .symbol = make_symbol(tensor->name + "_map", Scalar::u64), .map = map});
  return ref(launch_.parameters.back().symbol);
}

/// A corner too far out for 32 bits is just as far outside the tensor once it is clamped.
std::vector<Expr> Lowering::tma_corner(const Box& box, Block& out) {
  std::vector<Expr> corner;
  for (const Expr& start : box.corner) {
    const bool is_near = bounds_.interval(start).within(-kFar - Facts::kSmall, kFar + Facts::kSmall);
    corner.push_back(is_near ? start : let("corner", maximum(minimum(start, integer(kFar)), integer(-kFar)), out));
  }
  return corner;
}

/// In a cluster, the mask says whether the partner wants the same box.
void Lowering::tma_load(const Store& store, Block& out) {
  const Access source = Access::of(store.value);
  const Box box = *box_of(source, bounds_);
  const Placed& placed = placed_.at(store.tensor);
  const bool is_vector = store.indices.size() == 2;
  const int height = is_vector ? 1 : plain_axis(store.indices[1])->size;
  const int rows = box_rows(*store.tensor);
  const auto clipped = box_heights_.find(store.tensor);
  const Expr map =
      tensor_map(source, box, clipped == box_heights_.end() ? integer(rows) : clipped->second, placed.storage);
  const RingState& state = *std::find_if(rings_.begin(), rings_.end(),
                                         [&](const RingState& s) { return mentions(store.indices[0], s.ring.slot); });
  const std::vector<Expr> corner = tma_corner(box, out);
  const Expr policy = corner.size() > 1 ? eviction_policy(*source.tensor) : nullptr;
  // Beside an operand that streams from memory, the others are mostly in the cache already.
  if (is_warming_ && !policy && !schedule_.evictions.empty()) return call("prefetch_map", {map}, out);
  repeat(
      "column", 0, box.along[0]->size, placed.storage.panel_bytes / bytes_of(store.tensor->type), out,
      [&](const Expr& column, Block& body) {
        repeat("row", 0, height, rows, body, [&](const Expr& row, Block& inner) {
          const Expr offset = plain_offset(
              *store.tensor, placed.storage,
              is_vector ? std::vector{store.indices[0], column} : std::vector{store.indices[0], row, column});
          std::vector<Expr> args{placed.base + cast(Scalar::u32, offset), map,
                                 full_barrier(state.barriers, ref(state.ring.slot))};
          for (size_t i = 0; i < corner.size(); ++i) {
            args.push_back(cast(Scalar::i32, i == 0 ? corner[i] + column : box.along[i] ? corner[i] + row : corner[i]));
          }
          if (is_warming_) {
            args.erase(args.begin() + 2), args.erase(args.begin());
            return call(text("tma_prefetch_{}d", corner.size()), args, inner);
          }
          if (policy) args.push_back(policy);
          const std::string load = policy ? "hinted_tma_load" : "tma_load";
          if (partners_ == 1) return call(text("{}_{}d", load, corner.size()), args, inner);
          If is_shared{store.mask, {}, {}};
          when(equals(row / rows % 2, ref(launch_.block) % 2), is_shared.then,
               [&](Block& then) { call(text("{}_for_pair_{}d", load, corner.size()), args, then); });
          call(text("{}_{}d", load, corner.size()), args, is_shared.otherwise);
          emit(std::move(is_shared), inner);
        });
      });
}

/// Each warp writes a piece into one of its own boxes while TMA reads the other. The mask picks whole pieces.
void Lowering::tma_store(const Store& store, const Layout& layout, Block& out) {
  const Access destination{store.tensor, store.indices, store.mask, true};
  const Box box = *box_of(destination, bounds_);
  const Piece piece = *plan_piece(box, store.tensor->type, layout);
  const Placed& placed = placed_.at(store.staging);
  const int64_t boxes = *integer_value(store.staging->shape[1]);
  const Expr map = tensor_map(destination, box, integer(piece.rows), placed.storage);
  const std::vector<Expr> corner = tma_corner(box, out);
  const auto send = [&](const Expr& number, Block& body) {
    const Expr first = number * piece.registers;
    const Expr which = boxes == 1 ? integer(0) : number % boxes;
    call(text("tma_store_wait<{}>", boxes - 1), {}, body);
    call("sync_warp", {}, body);
    const Access staged{store.staging,
                        {warp_, which, axis_index(piece.outer) % piece.rows, axis_index(piece.inner) % piece.columns},
                        boolean(true),
                        true};
    store_registers(staged, store.value, piece.walk, first, piece.registers, body);
    call("fence_async_proxy", {}, body);
    call("sync_warp", {}, body);
    const Expr offset = plain_offset(*store.staging, placed.storage, {warp_, which, integer(0), integer(0)});
    std::vector<Expr> args{map, placed.base + cast(Scalar::u32, offset)};
    for (size_t i = 0; i < corner.size(); ++i) {
      const Axis& axis = box.along[i];
      const Expr own =
          axis ? coordinate(layout.warps, warp_, axis) + coordinate(piece.walk.registers, first, axis) : integer(0);
      args.push_back(cast(Scalar::i32, corner[i] + own));
    }
    when(elected(), body, [&](Block& then) { call(text("tma_store_{}d", corner.size()), args, then); });
    call("tma_store_commit", {}, body);
  };
  repeat("piece", 0, count_of(layout.registers) / piece.registers, 1, out, [&](const Expr& number, Block& body) {
    const Expr is_picked = rewrite(store.mask, [&](const Expr& part) {
      return part->op == Op::axis_index ? coordinate(piece.walk.registers, number * piece.registers, part->axis())
                                        : nullptr;
    });
    when(is_picked, body, [&](Block& then) { send(number, then); });
  });
}

}  // namespace tilec
