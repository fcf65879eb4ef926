// Puts a barrier between any two accesses to the same memory of which one writes, loop back edges included, and a proxy
// fence before each barrier that hands ordinary stores to an asynchronous reader.
#include <algorithm>
#include <set>

#include "layout/banks.h"
#include "passes/moves.h"
#include "passes/passes.h"

namespace tilec {
namespace {

/// The stored tensors, but for global ones that nothing loads and each of whose elements only one thread can reach:
/// their stores are laid out and masked alike, and differ only in the indices that have no axis.
Tensors contested_tensors(const Block& body) {
  Effects repeated;
  each_stmt(body, [&](const Stmt& stmt) {
    if (stmt.as<While>() || (stmt.as<Loop>() && !stmt.as<Loop>()->deals_runs)) repeated.add(stmt);
  });
  const auto is_alike = [&](const Expr& a, const Expr& b) {
    if (a->axes.empty()) return b->axes.empty();
    return same(a, b) && is_stable(a) && !repeated.changes(a) &&
           Linear(a).without(axis_index(a->axes[0])).expr()->axes.empty();
  };
  const Tensors stored = Writes(body).stored;
  Tensors contested;
  std::unordered_map<Tensor, const Stmt*> first_stores;
  each_stmt(body, [&](const Stmt& stmt) {
    const auto* store = stmt.as<Store>();
    for (const Access& access : accesses_of(stmt)) {
      if (!stored.contains(access.tensor)) continue;
      const bool is_plain = access.writes && store != nullptr && store->via == Via::direct && !access.is_on_chip();
      const Stmt* first = is_plain ? first_stores.try_emplace(access.tensor, &stmt).first->second : nullptr;
      if (!is_plain || *first->layout != *stmt.layout || axes_of(store->indices) != domain_of(stmt) ||
          !same(store->mask, first->as<Store>()->mask) ||
          !std::ranges::equal(store->indices, first->as<Store>()->indices, is_alike))
        contested.insert(access.tensor);
    }
  });
  return contested;
}

/// An output may be an input. If several warps load an element, each to reduce it for a part of the stores, one of them
/// could overwrite it before another has loaded it. Gives each such input and output, and leaves them in `contested`.
std::set<std::pair<Tensor, Tensor>> possible_aliases(const Block& body, Tensors& contested) {
  std::vector<const Stmt*> loads;
  std::set<std::pair<Tensor, Tensor>> pairs;
  bool has_reduced = false;
  each_stmt(body, [&](const Stmt& stmt) {
    const auto* let = stmt.as<Let>();
    if (let != nullptr && let->value->op == Op::load && let->value->tensor()->role == Role::input && stmt.layout &&
        std::ranges::any_of(stmt.layout->warps, [](const Digit& digit) { return !digit.axis; }))
      loads.push_back(&stmt);
    has_reduced |= stmt.as<Fold>() && !loads.empty();
    const auto* store = stmt.as<Store>();
    if (store == nullptr || !has_reduced || store->tensor->role == Role::on_chip ||
        store->tensor->role == Role::scratch)
      return;
    for (const Stmt* load : loads) {
      const Tensor& input = load->as<Let>()->value->tensor();
      if (input->shape.size() != store->tensor->shape.size() || bits_of(input->type) != bits_of(store->tensor->type) ||
          domain_of(*load).empty() || domain_of(*load) != domain_of(stmt) || *load->layout == *stmt.layout)
        continue;
      pairs.insert({input, store->tensor});
      contested.insert({input, store->tensor});
    }
  });
  return pairs;
}

class Synchronizer {
 public:
  explicit Synchronizer(const Block& body)
      : stored_(contested_tensors(body)), aliases_(possible_aliases(body, stored_)) {
    each_stmt(body, [&](const Stmt& stmt) {
      if (const auto* temp = stmt.as<Temp>())
        bytes_[temp->tensor] = {temp->offset, temp->offset + bytes_on_chip(*temp->tensor)};
      if (const auto* ring = stmt.as<Ring>()) asynchronous_.insert(ring->tensors.begin(), ring->tensors.end());
      if (!is_asynchronous_product(stmt)) return;
      for (const Access& access : accesses_of(stmt)) asynchronous_.insert(access.tensor);
    });
  }

  struct Touch {
    Tensor tensor;
    bool writes;

    bool operator==(const Touch&) const = default;
  };
  /// What has happened since the last barrier.
  using Pending = std::vector<Touch>;

  void synchronize(Block& block, Pending& pending) {
    Block out;
    for (Stmt& stmt : block) {
      const auto* sync = stmt.as<Sync>();
      if (auto* roles = stmt.as<Roles>()) {
        synchronize(roles->consumer, pending);
      } else if (auto* branch = stmt.as<If>()) {
        Pending other = pending;
        synchronize(branch->then, pending);
        synchronize(branch->otherwise, other);
        merge(pending, other);
      } else if (stmt.as<Loop>() || stmt.as<While>()) {
        repeat(stmt, pending, out);
      } else if (stmt.as<Break>()) {
        merge(at_breaks_, pending);
      } else if (sync != nullptr && sync->kind == Sync::Kind::barrier) {
        barrier(pending, stmt.where, out);
        out.back().as<Sync>()->tensors = sync->tensors;
        if (!sync->tensors.empty()) pending.clear();
        continue;
      } else if (sync != nullptr) {
        for (const Tensor& tensor : sync->tensors) merge(pending, {{tensor, true}});
      } else {
        const Pending touches = touches_of(stmt);
        separate(touches, pending, stmt.where, out);
        // An asynchronous copy takes effect where it is awaited.
        if (!stmt.as<Store>() || stmt.as<Store>()->via != Via::async) merge(pending, touches);
      }
      out.push_back(std::move(stmt));
    }
    block = std::move(out);
  }

  /// No block may end while another can still write to it, even what nothing goes on to read.
  void finish(Block& body, Pending& pending) const {
    Pending reads;
    for (const Touch& touch : pending) reads.push_back({touch.tensor, false});
    if (!conflict(reads, pending, true)) return;
    auto* roles = body.back().as<Roles>();
    separate(reads, pending, Span(body.back().where), roles != nullptr ? roles->consumer : body);
  }

 private:
  Pending touches_of(const Stmt& stmt) const {
    Pending touches;
    if (stmt.as<Store>() && stmt.as<Store>()->via == Via::tma) return touches;
    for (const Access& access : accesses_of(stmt)) {
      if (access.is_on_chip() || stored_.contains(access.tensor)) touches.push_back({access.tensor, access.writes});
    }
    return touches;
  }

  bool overlap(const Tensor& a, const Tensor& b) const {
    if (a->role != Role::on_chip || b->role != Role::on_chip)
      return a == b || aliases_.contains({a, b}) || aliases_.contains({b, a});
    return bytes_.at(a).first < bytes_.at(b).second && bytes_.at(b).first < bytes_.at(a).second;
  }

  bool conflict(const Pending& touches, const Pending& pending, bool only_across_blocks = false) const {
    for (const Touch& now : touches) {
      if (only_across_blocks && now.tensor->copies == 1) continue;
      for (const Touch& earlier : pending) {
        if ((now.writes || earlier.writes) && overlap(now.tensor, earlier.tensor)) return true;
      }
    }
    return false;
  }

  /// Returns whether anything was new.
  static bool merge(Pending& into, const Pending& more) {
    const size_t before = into.size();
    for (const Touch& touch : more) {
      if (std::find(into.begin(), into.end(), touch) == into.end()) into.push_back(touch);
    }
    return into.size() != before;
  }

  void barrier(Pending& pending, const Span& where, Block& out) const {
    const bool is_fenced = !out.empty() && is_sync(out.back(), Sync::Kind::proxy_fence);
    const auto crosses_proxies = [&](const Touch& touch) {
      return touch.writes && asynchronous_.contains(touch.tensor);
    };
    if (!is_fenced && std::any_of(pending.begin(), pending.end(), crosses_proxies))
      out.emplace_back(Sync{Sync::Kind::proxy_fence}, where);
    const auto is_global = [](const Touch& touch) { return touch.tensor->role != Role::on_chip; };
    out.emplace_back(Sync{.kind = Sync::Kind::barrier, .orders_global = std::ranges::any_of(pending, is_global)},
                     where);
    std::erase_if(pending, [](const Touch& touch) { return touch.tensor->copies == 1; });
  }

  void separate(const Pending& touches, Pending& pending, const Span& where, Block& out) const {
    if (conflict(touches, pending, true)) {
      barrier(pending, where, out);
      for (const Touch& touch : std::exchange(pending, {})) out.back().as<Sync>()->tensors.push_back(touch.tensor);
    } else if (conflict(touches, pending)) {
      barrier(pending, where, out);
    }
  }

  /// The tensors that a loop touches only with one store, whose trips never meet.
  Tensors written_apart(const Stmt& stmt) const {
    const auto* loop = stmt.as<Loop>();
    if (loop == nullptr || loop->deals_runs) return {};
    std::vector<Access> accesses;
    each_stmt(loop->body, [&](const Stmt& inner) {
      for (const Access& access : accesses_of(inner)) accesses.push_back(access);
    });
    Tensors apart;
    for (const Access& access : accesses) {
      const auto meets = [&](const Access& other) { return overlap(access.tensor, other.tensor); };
      if (access.writes && std::count_if(accesses.begin(), accesses.end(), meets) == 1 &&
          differs_each_trip(access, *loop))
        apart.insert(access.tensor);
    }
    return apart;
  }

  void repeat(Stmt& stmt, Pending& pending, Block& out) {
    Block& body = *blocks_of(stmt)[0];
    // One barrier before a loop that only reads saves one in every trip.
    Pending inside;
    each_stmt(body, [&](const Stmt& inner) { merge(inside, touches_of(inner)); });
    const bool only_once = !conflict(inside, inside) || std::all_of(body.begin(), body.end(), [](const Stmt& s) {
      return s.as<If>() || s.as<Sync>();
    });
    const Tensors apart = written_apart(stmt);
    if (only_once || !apart.empty()) separate(inside, pending, stmt.where, out);

    Pending after;
    Pending outer_breaks = std::exchange(at_breaks_, {});
    for (bool grew = true; grew;) {
      Pending at_end = pending;
      synchronize(body, at_end);
      // Runs may not read each other's stores.
      if (stmt.as<Loop>() && stmt.as<Loop>()->deals_runs)
        std::erase_if(at_end, [](const Touch& t) { return t.tensor->role != Role::on_chip; });
      merge(after, at_end);
      std::erase_if(at_end, [&](const Touch& touch) { return touch.writes && apart.contains(touch.tensor); });
      grew = merge(pending, at_end);
    }
    merge(pending, after);
    merge(pending, std::exchange(at_breaks_, std::move(outer_breaks)));
  }

  Tensors stored_;
  std::set<std::pair<Tensor, Tensor>> aliases_;
  Tensors asynchronous_;  // that TMA or an asynchronous product touches
  std::unordered_map<Tensor, std::pair<int, int>> bytes_;
  Pending at_breaks_;
};

}  // namespace

void synchronize_threads(Kernel& kernel, const Context&) {
  each_launch(kernel, [](Launch& launch) {
    // No block may write to another before that one has started.
    Sync start{Sync::Kind::barrier};
    for (const Stmt& stmt : launch.body) {
      if (stmt.as<Temp>() && stmt.as<Temp>()->tensor->copies > 1) start.tensors.push_back(stmt.as<Temp>()->tensor);
    }
    // It is best waited for while copies are in flight.
    auto place = std::find_if(launch.body.begin(), launch.body.end(), [&](const Stmt& stmt) {
      return stmt.as<Sync>() || intersects(Writes(stmt).stored, Tensors(start.tensors.begin(), start.tensors.end()));
    });
    const bool copies = place != launch.body.end() && is_sync(*place, Sync::Kind::commit_copies);
    if (!start.tensors.empty()) launch.body.emplace(copies ? place + 1 : launch.body.begin(), start);
    Synchronizer::Pending pending;
    Synchronizer synchronizer(launch.body);
    synchronizer.synchronize(launch.body, pending);
    synchronizer.finish(launch.body, pending);
  });
}

}  // namespace tilec
