// Estimates the registers that a thread has live, and shares a core's registers out between the roles. The scheduler
// reads the estimate off the Launch.
#include <algorithm>

#include "passes/moves.h"
#include "passes/passes.h"
#include "passes/producer.h"
#include "target/matrix.h"

namespace tilec {
namespace {

constexpr int kFewestFragmentWords = 8;

class Counter {
 public:
  /// If it is frugal, addresses are worked out again in each trip, and fragments loaded as they are needed.
  Counter(const Block& body, bool is_frugal, const Target& target, Bounds& bounds)
      : target_(target),
        bounds_(bounds),
        is_frugal_(is_frugal),
        awaits_products_(any_stmt(body, is_asynchronous_product)) {}

  /// The most that are live in a block, of which so many are live round it.
  int count(const Block& block, int live) const {
    const std::unordered_map<const void*, size_t> last_use = last_uses(block);
    std::vector<int> words_freed(block.size());
    int registers = 0;
    for (size_t i = 0; i < block.size(); ++i) {
      const Stmt& stmt = block[i];
      const int dying = words_freed[i];
      for (const Symbol& symbol : stmt.layout ? symbols_bound(stmt) : std::vector<Symbol>()) {
        const Layout layout = stmt.as<Fold>() ? result_layout(*stmt.as<Fold>(), *stmt.layout) : *stmt.layout;
        const Expr value = stmt.as<Let>() ? stmt.as<Let>()->value : nullptr;
        const int words = value && value->op == Op::load ? loaded_words(value, layout) : words_of(layout, symbol->type);
        if (awaits_products_ && words <= 2) continue;  // such products leave the spare ones to what each row has
        live += words;
        words_freed[last_use.at(symbol.get())] += words;
      }
      // An elementwise result takes the place of the operands that end with it.
      registers = std::max({registers, is_interleaved(stmt) ? 0 : live - dying + working_words(stmt),
                            stmt.layout ? count_of(stmt.layout->registers) / 4 : 0});
      for (const Block* inner : blocks_of(stmt))
        registers = std::max(registers, count(*inner, live + address_words(stmt)));
      live -= words_freed[i];
    }
    return registers;
  }

 private:
  /// Elementwise work between asynchronous products is done a few elements at a time, so what it only passes along is
  /// never whole.
  bool is_interleaved(const Stmt& stmt) const {
    return awaits_products_ && (stmt.as<Let>() || stmt.as<Assign>()) &&
           std::ranges::all_of(accesses_of(stmt), &Access::is_on_chip);
  }

  static int words_of(const Layout& layout, Scalar type) {
    return (count_of(layout.registers) * std::max(bytes_of(type), 2) + 3) / 4;
  }

  int moves_of(const Access& access, const Layout& layout) const {
    const Layout own = project(layout, unite(axes_of(access.indices), access.mask->axes));
    const Move move = plan_move(access, own, target_, bounds_);
    return count_of(own.registers) / (move.vector.width * move.sharing);
  }

  /// Each load fills registers of its own, however narrow it is, and the narrowest elements need room to be unpacked.
  int loaded_words(const Expr& load, const Layout& layout) const {
    const Move move = plan_move(Access::of(load), layout, target_, bounds_);
    const int bits = move.sharing > 1 ? 0 : bits_of(load->type) * (move.vector.is_shifted ? 2 : 1);
    return std::max(count_of(layout.registers) * (bits < 16 ? 2 * bits : bits) / 32,
                    moves_of(Access::of(load), layout));
  }

  /// The vendors' compilers keep part of each global address from trip to trip of a loop of products, and a gathered
  /// address needs its index, its bounds and the whole pointer at once.
  int address_words(const Stmt& stmt) const {
    constexpr int kGatheredWords = 4;
    const auto* loop = stmt.as<Loop>();
    if (loop == nullptr || loop->stages == 0 || is_frugal_) return 0;
    int words = 0;
    each_stmt(loop->body, [&](const Stmt& inner) {
      if (!inner.layout || inner.as<Check>() || (inner.as<Store>() && inner.as<Store>()->via == Via::tma)) return;
      for (const Expr& expr : exprs_of(inner)) {
        if (expr->op != Op::load || expr->tensor()->role == Role::on_chip) continue;
        const bool is_gathered = any_node(expr, [&](const Expr& part) { return part != expr && part->op == Op::load; });
        words += moves_of(Access::of(expr), *inner.layout) * (is_gathered ? kGatheredWords : 1);
      }
    });
    return words;
  }

  /// The fragments that a product loads for one step, and for the next meanwhile.
  int working_words(const Stmt& stmt) const {
    const auto* product = stmt.as<Product>();
    if (product == nullptr || product->instruction->is_asynchronous() || is_frugal_) return 0;
    const auto step_words = [&](Side side, const Expr& operand) {
      const int registers = by_depth_steps(operand_layout(*product, side, *stmt.layout), *product).second;
      // On sm_100, ptxas widens fp8 fragments to f16.
      const bool is_widened = target_.generation == 100 && product->instruction->truncates_sums;
      return operand->op == Op::ref ? 0 : registers * (is_widened ? 2 : bytes_of(operand->type)) / 4;
    };
    return 3 * (step_words(Side::row, product->a) + step_words(Side::column, product->b)) / 2;
  }

  const Target& target_;
  Bounds& bounds_;
  bool is_frugal_, awaits_products_;
};

/// Or bundles rows.
bool shifts_loads(const Launch& launch, const Target& target, Bounds& bounds) {
  return !any_stmt(launch.body, is_a<Product>) && any_stmt(launch.body, [&](const Stmt& stmt) {
    return stmt.layout && std::ranges::any_of(accesses_of(stmt), [&](const Access& access) {
             return access.tensor->contents == Contents::short_rows ||
                    (!access.writes && plan_move(access, *stmt.layout, target, bounds).vector.is_shifted);
           });
  });
}

int consumer_registers(const Launch& launch, const Target& target, int per_producer) {
  const int computing = launch.warps * target.lanes;
  const int at_entry = target.registers_per_core / launch.threads / 8 * 8;
  const int producers = launch.threads - computing;
  const int share =
      producers > target.lanes ? (at_entry * launch.threads - producers * per_producer) / computing / 8 * 8 : at_entry;
  return std::min(share, target.registers_per_thread);
}

/// Left to itself, ptxas often takes a little over half of a thread's registers for what needs well under half.
int least_blocks(const Launch& launch, const Target& target) {
  constexpr int kHalf = 128;
  const int needed = launch.registers + kSpareRegisters;
  const bool fits = target.vendor == Vendor::nvidia && needed > kHalf / 2 && needed <= kHalf;
  return fits && !any_stmt(launch.body, is_a<Product>) ? std::max(target.registers_per_core / kHalf / launch.threads, 1)
                                                       : 1;
}

}  // namespace

void count_registers(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) {
    launch.registers = Counter(launch.body, false, context.target, bounds).count(launch.body, 0);
    // Registers change hands only between whole groups of four warps, and only many consumers need more.
    const bool has_roles = roles_of(launch) != nullptr;
    const int producers = !has_roles ? 0 : launch.warps > 4 ? 4 : std::max(copying_warps(launch), 1);
    launch.threads = (launch.warps + producers) * context.target.lanes;
    // Told that one block is enough, the vendor's compiler spends on shifts the registers that more blocks would need.
    launch.blocks_per_core = shifts_loads(launch, context.target, bounds) ? 0 : least_blocks(launch, context.target);
    // With all of its registers taken, a loop of `mma.sync` is lowered to need fewer.
    const int most = register_budget(launch, context.target) - kSpareRegisters;
    if (launch.registers <= most || !context.target.async_copies || has_roles || !has_synchronous_product(launch.body))
      return;
    const int frugal = Counter(launch.body, true, context.target, bounds).count(launch.body, 0);
    launch.registers = std::min(launch.registers, std::max(frugal + kFewestFragmentWords, most));
  });
}

int producer_registers(const Launch& launch, const Target& target) {
  if (copying_warps(launch) != 0)
    return launch.registers + 2 * kSpareRegisters <= consumer_registers(launch, target, 56) ? 56 : 40;
  // The estimate is less sure where products are put off; but loaded ranges are too much for the fewest.
  bool holds_operands = false;
  bool loads_ranges = false;
  if (const Roles* roles = roles_of(launch)) {
    each_stmt(roles->consumer, [&](const Stmt& stmt) {
      holds_operands |=
          stmt.as<Product>() && stmt.as<Product>()->a->op == Op::ref && stmt.as<Product>()->a->symbol()->is_mutable;
    });
    each_stmt(roles->producer, [&](const Stmt& stmt) { loads_ranges |= stmt.as<Let>() && !accesses_of(stmt).empty(); });
  }
  const int spare = holds_operands && !loads_ranges ? 5 * kSpareRegisters / 2 : kSpareRegisters;
  return launch.registers + spare <= consumer_registers(launch, target, 40) ? 40 : 24;
}

int register_budget(const Launch& launch, const Target& target) {
  return consumer_registers(launch, target, producer_registers(launch, target));
}

}  // namespace tilec
