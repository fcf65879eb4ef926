// Moves TMA loads and cp.async copies to producer warps, which run ahead of the consumers through rings of buffers.
//
//     for k { buffer = a[..] via tma; product(buffer); }
//  -> producer: for k { reserve; buffer[slot] = a[..] via tma; publish; }
//     consumer: for k { acquire; product(buffer[slot]); release; }
//
// The producer is the slice of the program that the loads need. Each role counts its own way round a ring, so rings run
// on across loops and runs.
#include <algorithm>
#include <map>

#include "layout/banks.h"
#include "layout/layout.h"
#include "passes/passes.h"
#include "passes/producer.h"
#include "passes/stage.h"
#include "passes/tidy.h"

namespace tilec {

namespace {

class RingBuilder {
 public:
  Block declarations;
  bool takes_checks = false;

  /// Takes the copies by cp.async that producers can make, and lays them out for one group of four warps.
  void take_copies(Block& block, const ProducerView& view) {
    for (Stmt& stmt : block) {
      for (Block* inner : view.follows(stmt) ? blocks_of(stmt) : std::vector<Block*>()) take_copies(*inner, view);
      if (!is_async_copy(stmt) || !view.follows(stmt)) continue;
      taken_.insert(stmt.as<Store>()->tensor);
      Layout layout = *stmt.layout;
      for (; layout.warps.size() > 2; layout.warps.pop_back()) {
        const auto odd =
            std::find_if(layout.registers.begin(), layout.registers.end(), [](const Digit& d) { return d.size != 2; });
        if (layout.warps.back().axis) layout.registers.insert(odd, layout.warps.back());
      }
      stmt.layout = std::make_shared<Layout>(layout);
    }
  }

  bool is_load(const Stmt& stmt) const {
    return is_tma_load(stmt) || (is_async_copy(stmt) && taken_.contains(stmt.as<Store>()->tensor));
  }

  bool is_producers(const Stmt& stmt) const {
    return is_load(stmt) || (takes_checks && stmt.as<Check>()) || is_sync(stmt, Sync::Kind::reserve) ||
           is_sync(stmt, Sync::Kind::publish);
  }

  void build(Block& block, int depth) {
    for (Stmt& stmt : block) {
      const auto* loop = stmt.as<Loop>();
      for (Block* inner : blocks_of(stmt)) build(*inner, loop != nullptr ? std::max(loop->stages, 1) : depth);
    }
    if (std::none_of(block.begin(), block.end(), [&](const Stmt& stmt) { return is_load(stmt); })) return;

    std::vector<Block> before(block.size());
    std::vector<Block> after(block.size());
    Tensors replaced;
    const auto groups = group_by_use(block);
    const bool is_alone =
        depth > 1 && groups.size() == 1 && std::ranges::all_of(block, [](const Stmt& stmt) {
          return stmt.as<Product>() || stmt.as<Temp>() || is_tma_load(stmt) || (stmt.as<Let>() && !stmt.layout);
        });
    for (const auto& [phases, group] : groups) {
      const Span where = block[group.copies.back()].where;
      const Ring ring = ring_for(block, group.copies, depth, is_alone);
      const auto sync = [&](Sync::Kind kind) { return Stmt(Sync{kind, 0, {ring.slot}}, where); };
      Block& fill = after[group.copies.back()];
      fill.push_back(sync(Sync::Kind::reserve));
      auto slots = ring.tensors.begin();
      for (const size_t copy : group.copies) {
        const Tensor plain = block[copy].as<Store>()->tensor;
        for (Stmt& stmt : block) use_slot(stmt, plain, *slots, cast(Scalar::index, ref(ring.slot)));
        replaced.insert(plain);
        taken_.insert(*slots++);
        fill.push_back(block[copy]);
      }
      fill.push_back(sync(Sync::Kind::publish));
      before[group.first_use].push_back(sync(Sync::Kind::acquire));
      after[group.last_use].push_back(sync(Sync::Kind::release));
    }
    Block out;
    for (size_t i = 0; i < block.size(); ++i) {
      append(out, std::move(before[i]));
      const auto* temp = block[i].as<Temp>();
      if (!is_load(block[i]) && (temp == nullptr || !replaced.contains(temp->tensor)))
        out.push_back(std::move(block[i]));
      append(out, std::move(after[i]));
    }
    block = std::move(out);
  }

 private:
  struct Group {
    std::vector<size_t> copies;
    size_t first_use = SIZE_MAX, last_use = 0;
  };

  /// Loops that only multiply, and each need one ring of the same shapes, take turns with it.
  Ring ring_for(const Block& block, const std::vector<size_t>& copies, int depth, bool is_alone) {
    Ring ring{
        make_symbol(block[copies[0]].as<Store>()->value->tensor()->name + "_slot", Scalar::i32, {}, true), depth, {}};
    for (const size_t copy : copies) ring.tensors.push_back(with_slots(block[copy].as<Store>()->tensor, depth));
    const auto is_alike = [](const Tensor& a, const Tensor& b) {
      return a->type == b->type && std::ranges::equal(a->shape, b->shape, same);
    };
    for (const Ring& earlier : lone_rings_) {
      if (is_alone && std::ranges::equal(earlier.tensors, ring.tensors, is_alike)) return earlier;
    }
    if (is_alone) lone_rings_.push_back(ring);
    const Span& where = block[copies.back()].where;
    for (const Tensor& tensor : ring.tensors) declarations.emplace_back(Temp{tensor}, where);
    declarations.emplace_back(ring, where);
    return ring;
  }

  bool holds_loads(const Stmt& control) const {
    return std::ranges::any_of(blocks_of(control), [&](const Block* inner) {
      return any_stmt(*inner, [&](const Stmt& stmt) { return is_load(stmt); });
    });
  }

  /// Buffers share a ring if they are needed, and done with, within the same unbroken run of products. A vector is too
  /// small to have a ring of its own, if another can be held until it has been read; a few numbers join the next.
  std::map<std::pair<int, int>, Group> group_by_use(const Block& block) const {
    std::vector<int> phases;
    std::vector<Effects> effects;
    int phase = 0;
    for (const Stmt& stmt : block) {
      const bool continues = stmt.as<Product>() || stmt.as<Temp>() || stmt.as<Array>() || is_load(stmt);
      phases.push_back(continues ? phase : phase + 1);
      phase += continues ? 0 : 2;
      effects.emplace_back(stmt);
    }
    std::vector<size_t> copies;
    for (size_t copy = 0; copy < block.size(); ++copy) {
      if (is_load(block[copy])) copies.push_back(copy);
    }
    const auto is_few = [&](size_t copy) {
      return is_async_copy(block[copy]) && bytes_on_chip(*block[copy].as<Store>()->tensor) <= kFewBytes;
    };
    const auto is_matrix = [&](size_t copy) {
      return block[copy].as<Store>()->value->axes.size() > 1 && !is_few(copy);
    };
    std::stable_partition(copies.begin(), copies.end(), is_matrix);
    std::map<std::pair<int, int>, Group> groups;
    for (const size_t copy : copies) {
      const Tensor& buffer = block[copy].as<Store>()->tensor;
      std::vector<size_t> uses;
      for (size_t i = copy + 1; i < block.size(); ++i) {
        if (effects[i].loaded.contains(buffer) || effects[i].stored.contains(buffer)) uses.push_back(i);
      }
      // Registers that are loaded for the very next statement need not all be live at once.
      if (const size_t next = uses.back() + 1; !is_few(copy) && next < block.size() && block[next].as<Let>() &&
                                               intersects(effects[next - 1].bound, effects[next].read)) {
        uses.push_back(next);
      }
      const auto host = std::find_if(groups.begin(), groups.end(), [&](const auto& entry) {
        // A slot is filled at its last copy, which must not wait behind loads that follow the slot's first use.
        const size_t fill = std::max(copy, entry.second.copies.back());
        for (size_t i = std::min(entry.second.first_use, uses.front()); i < fill; ++i) {
          if (holds_loads(block[i])) return false;
        }
        if (is_few(copy)) return !is_matrix(copy) && uses.back() <= entry.second.last_use;
        const auto after = [&](size_t i) {
          return block.begin() + static_cast<ptrdiff_t>(std::min(i, uses.back())) + 1;
        };
        return !is_matrix(copy) && entry.second.first_use <= uses.at(0) &&
               std::none_of(after(entry.second.last_use), after(uses.back()), is_a<Product>);
      });
      Group& group = host != groups.end() ? host->second : groups[{phases[uses.at(0)], phases[uses.back()]}];
      group.copies.insert(std::upper_bound(group.copies.begin(), group.copies.end(), copy), copy);
      group.first_use = std::min(group.first_use, uses.front());
      group.last_use = std::max(group.last_use, uses.back());
    }
    return groups;
  }

  Tensors taken_;
  std::vector<Ring> lone_rings_;
};

/// Whether the producer can make every check. The consumers then start a run without working out all of its indices.
bool follows_checks(const Block& block, const ProducerView& view, bool is_followed = true) {
  return std::ranges::all_of(block, [&](const Stmt& stmt) {
    if (stmt.as<Check>()) return is_followed && domain_of(stmt).empty() && view.follows(stmt);
    return std::ranges::all_of(blocks_of(stmt), [&](const Block* inner) {
      return follows_checks(*inner, view, is_followed && view.follows(stmt));
    });
  });
}

Block slice_for_producer(const Block& block, const RingBuilder& rings, Symbols& wanted) {
  Block slice;
  for (auto stmt = block.rbegin(); stmt != block.rend(); ++stmt) {
    const auto* let = stmt->as<Let>();
    const auto* assign = stmt->as<Assign>();
    bool keeps = rings.is_producers(*stmt) || (let != nullptr && wanted.contains(let->symbol)) ||
                 (assign != nullptr && wanted.contains(assign->symbol));
    Stmt copy = *stmt;
    for (Block* inner : blocks_of(copy)) {
      *inner = slice_for_producer(*inner, rings, wanted);
      keeps |= !inner->empty();
    }
    if (!keeps) continue;
    if (auto* loop = copy.as<Loop>()) loop->stages = 0;  // the rings see to that
    each_symbol_read(copy, [&](const Symbol& symbol) { wanted.insert(symbol); });
    slice.push_back(std::move(copy));
  }
  std::reverse(slice.begin(), slice.end());
  return slice;
}

}  // namespace

void specialize_warps(Kernel& kernel, const Context& context) {
  each_launch(kernel, [&](Launch& launch) {
    RingBuilder rings;
    if (context.target.tma && context.schedule.at(launch.number).specialize)
      rings.take_copies(launch.body, ProducerView(launch.body));
    rings.build(launch.body, 1);
    if (rings.declarations.empty()) return;
    // A While may end only by a failure, which its own threads must then see.
    rings.takes_checks = !any_stmt(launch.body, is_a<While>) && follows_checks(launch.body, ProducerView(launch.body));
    Roles roles;
    Symbols wanted;
    for (size_t before = SIZE_MAX; before != wanted.size();) {
      before = wanted.size();
      roles.producer = slice_for_producer(launch.body, rings, wanted);
    }
    each_block(launch.body,
               [&](Block& block) { std::erase_if(block, [&](const Stmt& stmt) { return rings.is_producers(stmt); }); });
    remove_dead(launch.body);
    roles.consumer = std::move(launch.body);
    launch.body = std::move(rings.declarations);
    launch.body.emplace_back(std::move(roles));
  });
}

}  // namespace tilec
