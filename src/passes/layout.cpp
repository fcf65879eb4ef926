// Decides which thread works on which element, and moves values between layouts where two of them meet.
//
// Statements and values that meet with the same axes form a class, which has one layout. Products and scans anchor
// theirs. A class with fewer axes than one that it meets takes that one's projection, and any other is laid out for
// coalesced access.
#include "layout/layout.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "analysis/access.h"
#include "passes/moves.h"
#include "passes/passes.h"
#include "target/matrix.h"

namespace tilec {
namespace {

class Solver {
 public:
  Solver(Launch& launch, const Target& target, Bounds& bounds)
      : target_(target), lanes_(target.lanes), warps_(launch.warps), bounds_(bounds) {
    collect(launch.body);
    anchor();
    std::vector<size_t> order(classes_.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return classes_[a].axes.size() > classes_[b].axes.size(); });
    for (const auto& [stmt, node] : items_) class_of(node).members.push_back(stmt);
    for (const auto& [smaller, larger] : projections_) class_of(smaller).larger.push_back(root(larger));
    for (const size_t node : order) {
      if (root(node) == node && !classes_[node].layout) derive(classes_[node]);
    }
    for (const auto& [stmt, node] : items_) stmt->layout = layout_for(*stmt, class_of(node));
  }

 private:
  struct Class {
    size_t parent;
    Axes axes;
    std::shared_ptr<const Layout> layout;
    bool is_anchored = false;
    std::vector<const Stmt*> members;
    std::vector<size_t> larger;
  };

  size_t add_node(const Axes& axes) {
    classes_.push_back({classes_.size(), axes});
    return classes_.size() - 1;
  }

  size_t node_of(const Symbol& symbol) {
    const auto found = nodes_.find(symbol);
    return found != nodes_.end() ? found->second : nodes_[symbol] = add_node(symbol->axes);
  }

  size_t root(size_t node) {
    while (classes_[node].parent != node) node = classes_[node].parent = classes_[classes_[node].parent].parent;
    return node;
  }

  Class& class_of(size_t node) { return classes_[root(node)]; }

  void collect(Block& block) {
    for (Stmt& stmt : block) {
      for (Block* inner : blocks_of(stmt)) collect(*inner);
      if (const auto* loop = stmt.as<Loop>(); loop != nullptr && !loop->deals_runs)
        each_stmt(loop->body, [&](const Stmt& inner) { repeated_.insert(&inner); });
      if (!blocks_of(stmt).empty() || stmt.as<Temp>() || stmt.as<Sync>() || stmt.as<Break>()) continue;
      const Axes domain = stmt.as<Array>() ? stmt.as<Array>()->symbol->axes : domain_of(stmt);
      if (domain.empty() && !stmt.as<Store>() && !stmt.as<Atomic>() && !stmt.as<Print>()) continue;
      const size_t node = add_node(domain);
      items_.emplace_back(&stmt, node);
      const auto meet = [&](const Symbol& symbol) {
        if (symbol->axes.empty()) return;
        const size_t other = root(node_of(symbol));
        if (symbol->axes == domain) {
          classes_[std::max(other, root(node))].parent = std::min(other, root(node));
        } else if (!stmt.as<Product>()) {
          projections_.emplace_back(other, node);
        }
      };
      each_symbol_read(stmt, meet);
      for (const Symbol& symbol : stmt.as<Assign>() ? std::vector{stmt.as<Assign>()->symbol} : symbols_bound(stmt))
        meet(symbol);
    }
  }

  void settle(Class& target, const Layout& layout) {
    if (!target.layout) target.layout = std::make_shared<Layout>(layout), target.is_anchored = true;
  }

  Layout scan_layout(const Stmt& stmt) const {
    const Axis& axis = stmt.as<Fold>()->axes[0];
    // Lanes that lay more than a vector apart would each store a part of a sector.
    const int vector = kVectorBytes / std::max(bytes_of(stmt.as<Fold>()->results[0]->type), 4);
    return stretched(axis, without(domain_of(stmt), {axis}), vector, lanes_, warps_);
  }

  void anchor() {
    // An operand in registers needs whole rows in each warp.
    for (const auto& [stmt, node] : items_) has_products_ |= stmt->as<Product>() != nullptr;
    for (const auto& [stmt, node] : items_) rows_first_ |= stmt->as<Product>() && stmt->as<Product>()->a->op == Op::ref;
    for (const auto& [stmt, node] : items_) {
      if (const auto* product = stmt->as<Product>()) settle(class_of(node), sum_layout(*product, warps_, rows_first_));
    }
    for (const auto& [stmt, node] : items_) {
      if (const auto* product = stmt->as<Product>(); product != nullptr && product->a->op == Op::ref) {
        settle(class_of(node_of(product->a->symbol())),
               operand_layout(*product, Side::row, sum_layout(*product, warps_, rows_first_)));
      }
      if (const auto* fold = stmt->as<Fold>(); fold != nullptr && fold->is_scan())
        settle(class_of(node), scan_layout(*stmt));
    }
  }

  void derive(Class& target) {
    const Class* best = nullptr;
    for (const size_t node : target.larger) {
      const Class& candidate = classes_[node];
      if (best == nullptr || (candidate.is_anchored && !best->is_anchored)) best = &candidate;
    }
    target.is_anchored = best != nullptr && best->is_anchored;
    const std::optional<Layout> layout = best != nullptr ? project(*best->layout, target.axes) : for_arithmetic(target);
    target.layout = std::make_shared<Layout>(layout ? *layout : for_accesses(target.members, target.axes));
  }

  /// For a tile that is reduced, and that a loop works on without moving it to or from memory.
  std::optional<Layout> for_arithmetic(const Class& target) const {
    Axes reduced;
    bool is_repeated = false;
    for (const Stmt* stmt : target.members) {
      if (const auto* fold = stmt->as<Fold>()) reduced = unite(reduced, fold->axes);
      if (!repeated_.contains(stmt)) continue;
      if (!accesses_of(*stmt).empty()) return std::nullopt;
      is_repeated = true;
    }
    if (!is_repeated || reduced.empty() || has_products_) return std::nullopt;
    return reduced_in_registers(reduced, without(target.axes, reduced), lanes_, warps_);
  }

  /// Products leave no registers for shifting.
  int best_width(const Access& access, const Axis& axis) {
    const int bytes = bytes_of(access.tensor->type);
    if (has_products_ || bytes > kWidestShiftedBytes) return widest_vector(access, axis, 16, bounds_).width;
    return fastest_vector(access, axis, 16, std::min(lanes_, (axis->size & -axis->size) * bytes / 16), bounds_).width;
  }

  /// Follows the contiguous axis of most accesses to global memory, or else of the first to shared memory.
  Layout for_accesses(const std::vector<const Stmt*>& members, const Axes& axes, Axis across = nullptr) {
    std::vector<Access> accesses;
    bool is_async = false;
    for (const Stmt* stmt : members) {
      for (const Access& access : accesses_of(*stmt)) {
        if (axes_of(access.indices).size() == axes.size() && contiguous_axis(access, bounds_.facts()))
          accesses.push_back(access);
      }
      is_async |= stmt->as<Store>() && stmt->as<Store>()->via == Via::async;
    }
    // Every access that runs another way is transposed, which is best done to a load: it is narrow, and made once.
    std::map<Axis, int> votes;
    for (const Access& access : accesses) {
      if (!access.is_on_chip()) votes[contiguous_axis(access, bounds_.facts())] += access.writes ? 3 : 2;
    }
    std::ranges::stable_sort(accesses, std::greater(), [&](const Access& access) {
      return access.is_on_chip() ? 0 : votes[contiguous_axis(access, bounds_.facts())];
    });
    std::vector<Digit> digits = all_digits({axes.rbegin(), axes.rend()});
    int vector = 1;
    if (!accesses.empty() && axes.size() == 2 && accesses[0].tensor->contents == Contents::short_rows)
      return row_by_row(accesses[0], axes);
    if (!accesses.empty()) {
      digits = memory_order(accesses[0], digits, bounds_.facts());
      int narrowest = 16;
      const Digit first = contiguous_digit(accesses[0], bounds_.facts());
      for (const Access& access : accesses) {
        if (access.is_on_chip() != accesses[0].is_on_chip() || contiguous_digit(access, bounds_.facts()) != first)
          continue;
        const int width = best_width(access, first.axis);
        vector = std::max(vector, width);
        // Lanes that lie a vector apart would waste most of each narrower access.
        if (width * bits_of(access.tensor->type) < 64 && first.axis->size > 16) narrowest = std::min(narrowest, width);
      }
      // An atomic moves one element, and only those of neighbouring lanes share a sector.
      const bool has_atomics = std::ranges::any_of(members, [&](const Stmt* stmt) {
        return stmt->as<Atomic>() && contiguous_axis(accesses_of(*stmt).back(), bounds_.facts()) == first.axis;
      });
      vector = has_atomics ? 1 : std::min(vector, narrowest);
      for (const Access& access : accesses) {
        const Axis own = contiguous_axis(access, bounds_.facts());
        if (!across && !access.is_on_chip() && own != first.axis) across = own;
      }
      // In a transpose, lanes stop at one line and then step across, as the banks need them to.
      const auto line = std::min<std::ptrdiff_t>(
          std::countr_zero<unsigned>(kLineBytes / bytes_of(accesses[0].tensor->type)), std::ssize(digits));
      // Shifted stores want few ends, and so get whole warps; the banks are served if each thread takes a square.
      const bool takes_square = across && accesses[0].writes && first.axis->size >= vector * lanes_ &&
                                vector > widest_vector(accesses[0], first.axis, 16, bounds_).width;
      std::stable_partition(digits.begin() + line, digits.end(), [&](const Digit& digit) {
        return takes_square ? digit.axis != across : digit.axis == across && digit.stride < 4;
      });
      if (takes_square) std::reverse(std::ranges::find(digits, across, &Digit::axis), digits.end());
    }
    int64_t elements = 1;
    for (const Axis& axis : axes) elements *= axis->size;
    while (!is_async && vector > 1 && (elements & -elements) < int64_t{vector} * lanes_ * warps_) vector /= 2;
    // Warps take what is not reduced, where they can, so that they need not meet.
    Axes reduced;
    for (const Stmt* stmt : members) {
      if (const auto* fold = stmt->as<Fold>()) reduced = unite(reduced, fold->axes);
    }
    const auto odd =
        std::stable_partition(digits.begin(), digits.end(), [](const Digit& digit) { return digit.size == 2; });
    const auto in_warp =
        std::min<std::ptrdiff_t>(std::countr_zero(static_cast<unsigned>(vector * lanes_)), odd - digits.begin());
    std::stable_partition(digits.begin() + in_warp, odd,
                          [&](const Digit& digit) { return !contains(reduced, digit.axis); });
    if (!across && !is_async && !accesses.empty() && !digits.empty()) turn_in_registers(accesses, vector, digits);
    return coalesced(digits, vector, lanes_, warps_);
  }

  /// Where a load is stored on chip along another axis, a thread takes neighbours along that one too, so that its
  /// stores are wide. After one line, the lanes take the rest of a 16-byte piece.
  void turn_in_registers(const std::vector<Access>& accesses, int vector, std::vector<Digit>& digits) {
    const Access& store = accesses.back();
    const Axis axis = contiguous_axis(store, bounds_.facts());
    if (accesses[0].is_on_chip() || !store.is_on_chip() || !store.writes || axis == digits[0].axis) return;
    int spare = count_of(digits) / (vector * lanes_ * warps_);
    auto next_lane = digits.begin() + std::min<std::ptrdiff_t>(
                                          std::countr_zero<unsigned>(kLineBytes / bytes_of(accesses[0].tensor->type)),
                                          std::countr_zero<unsigned>(digits[0].axis->size));
    for (int stride = 1; stride * bytes_of(store.tensor->type) < 16; stride *= 2) {
      const auto digit = std::find(next_lane, digits.end(), Digit{axis, stride});
      if (digit == digits.end()) break;
      if (spare % 2 == 0 && spare > 0) {
        std::rotate(digit, digit + 1, digits.end());
        spare /= 2;
      } else {
        std::rotate(next_lane++, digit, digit + 1);
      }
    }
  }

  /// Gives a bundle's rows to as few lanes each as keep all threads at work.
  Layout row_by_row(const Access& access, const Axes& axes) {
    const Axis column = contiguous_axis(access, bounds_.facts());
    const Axis row = without(axes, {column})[0];
    const int even_rows = row->size & -row->size;  // only these can be shared out
    const int sharing = std::clamp(lanes_ * warps_ / even_rows, 1, column->size & -column->size);
    std::vector<Digit> digits = digits_of(column, 1, sharing);
    // Rows of an odd length that lie whole words apart start in different banks.
    const int apart =
        std::clamp(4 / bytes_of(access.tensor->type), 1, std::clamp(even_rows * sharing / lanes_, 1, even_rows));
    for (const auto& more :
         {digits_of(row, apart, row->size), digits_of(row, 1, apart), digits_of(column, sharing, column->size)})
      digits.insert(digits.end(), more.begin(), more.end());
    return coalesced(digits, 1, lanes_, warps_);
  }

  std::shared_ptr<const Layout> layout_for(const Stmt& stmt, const Class& own) {
    if (const auto* product = stmt.as<Product>())
      return std::make_shared<Layout>(sum_layout(*product, warps_, rows_first_));
    if (const auto* fold = stmt.as<Fold>(); fold != nullptr && fold->is_scan())
      return std::make_shared<Layout>(scan_layout(stmt));
    const auto* let = stmt.as<Let>();
    const auto* store = stmt.as<Store>();
    if (store != nullptr && store->via == Via::async) return std::make_shared<Layout>(for_accesses({&stmt}, own.axes));
    const bool is_load = let != nullptr && !let->symbol->is_mutable && let->value->op == Op::load;
    if (own.is_anchored || !own.larger.empty() || (!is_load && store == nullptr)) return own.layout;
    // An access that runs across its class's layout is a transpose, and gets a layout of its own.
    const Access access = is_load ? Access::of(let->value) : accesses_of(stmt).back();
    if (access.is_on_chip() || axes_of(access.indices) != own.axes || !contiguous_axis(access, bounds_.facts()))
      return own.layout;
    const Layout& layout = *own.layout;
    if (is_load && shared_run(access, layout, bounds_) > 1) return own.layout;
    const Digit next = contiguous_digit(access, bounds_.facts());
    const int sector = kSectorBytes / bytes_of(access.tensor->type);
    const Layout led = led_by(layout, next.axis, plan_move(access, layout, target_, bounds_).vector.width, next.stride);
    std::vector<Digit> together = layout.lanes;
    together.insert(together.end(), led.registers.begin(),
                    led.registers.begin() +
                        std::countr_zero(static_cast<unsigned>(run_along(led.registers, next.axis, next.stride))));
    int covered = 1;
    for (const Digit& digit : memory_order(access, all_digits(own.axes), bounds_.facts())) {
      if (digit.size == 2 && std::find(together.begin(), together.end(), digit) == together.end()) break;
      covered *= 2;
    }
    if (covered >= sector || covered >= count_of(all_digits(own.axes))) return own.layout;
    return std::make_shared<Layout>(for_accesses({&stmt}, own.axes, leading_axis(layout)));
  }

  const Target& target_;
  int lanes_, warps_;
  Bounds& bounds_;
  bool rows_first_ = false, has_products_ = false;
  std::unordered_set<const Stmt*> repeated_;  // that lie in a loop
  std::vector<Class> classes_;
  std::unordered_map<Symbol, size_t> nodes_;
  std::vector<std::pair<Stmt*, size_t>> items_;
  std::vector<std::pair<size_t, size_t>> projections_;  // of the second node, the first may be
};

}  // namespace

void solve_layouts(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) {
    const Solver solver(launch, context.target, bounds);
    convert_between_layouts(launch.body);
  });
}

}  // namespace tilec
