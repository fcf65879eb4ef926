// Derives each on-chip tensor's storage from the layouts that write and read it: the swizzle with the fewest bank
// conflicts, or the hardware's widest where TMA or an asynchronous product touches it.
#include "passes/swizzle.h"

#include <algorithm>
#include <bit>

#include "layout/banks.h"
#include "passes/passes.h"
#include "target/matrix.h"

namespace tilec {
namespace {

int bytes_in_row(const TensorInfo& tensor) {
  return bytes_of(tensor.type) * static_cast<int>(tensor.shape.empty() ? 1 : *integer_value(tensor.shape.back()));
}

/// The offset that each bit of the lane number adds, if the indices are plain.
std::optional<std::vector<int64_t>> lane_offsets(const SharedUse& use, const Storage& storage) {
  std::vector<int64_t> offsets;
  for (const Digit& digit : use.move.address_lanes) {
    std::vector<Expr> indices;
    for (const Expr& index : use.access.indices) {
      // Where a tile starts hardly changes which of its elements share a bank.
      const bool is_moved = index->axes.size() == 1 && Linear(index - axis_index(index->axes[0])).expr()->axes.empty();
      const Axis axis = is_moved ? index->axes[0] : digits_axis(index);
      if (!index->axes.empty() && !axis) return std::nullopt;
      const Expr step = integer(digit.axis && axis == digit.axis ? digit.stride : 0);
      indices.push_back(index->op == Op::div && axis ? step / index->args[1] : step);
    }
    offsets.push_back(*integer_value(plain_offset(*use.access.tensor, storage, indices)));
  }
  return offsets;
}

int conflicts_at(std::vector<int64_t> offsets, const SharedUse& use, const Storage& storage, const Target& target) {
  for (int64_t& offset : offsets) offset = swizzled(offset, storage);
  const int bytes = use.move.matrices != 0 ? 16 : use.move.vector.width * bytes_of(use.access.tensor->type);
  const bool is_wide_read = bytes == 16 && !use.access.writes;
  return conflict_degree(offsets, bytes, target.shared_banks, is_wide_read ? target.read_partner : 4);
}

Storage least_conflicted(const TensorInfo& tensor, const std::vector<SharedUse>& uses, const Target& target) {
  const size_t rank = tensor.shape.size();
  const int row_bytes = bytes_in_row(tensor);
  const int rows = rank < 2 ? 1 : static_cast<int>(*integer_value(tensor.shape[rank - 2]));
  const Storage plain{row_bytes};
  if (std::ranges::any_of(uses, [](const SharedUse& use) { return use.move.vector.is_shifted; })) return plain;
  const bool is_even =
      std::has_single_bit(static_cast<unsigned>(rows)) && std::has_single_bit(static_cast<unsigned>(row_bytes));
  if (!is_even && (rows % 8 != 0 || row_bytes % 16 != 0)) return plain;

  const int panel = rows % 8 != 0 ? row_bytes : std::min(row_bytes & -row_bytes, 128);
  Storage best{panel};
  std::vector<std::pair<const SharedUse*, std::vector<int64_t>>> plain_uses;
  for (const SharedUse& use : uses) {
    if (const auto offsets = lane_offsets(use, best)) plain_uses.emplace_back(&use, *offsets);
  }
  const auto excess = [&](const Storage& storage) {
    int total = 0;
    for (const auto& [use, offsets] : plain_uses) total += conflicts_at(offsets, *use, storage, target) - 1;
    return total;
  };
  // Threads and registers add their parts of an offset, which must never carry into the bits that the swizzle reads.
  const int carry_free_bytes = is_even ? rows * row_bytes : (rows & -rows) * panel;
  // Each round adds the term that helps most. Terms read whole lines' numbers, and move 16-byte pieces within a line.
  for (int least = excess(best), before = least + 1; least > 0 && least < before;) {
    before = least;
    const Storage start = best;
    for (const int mask : {0x10, 0x30, 0x70, 0x20, 0x60, 0x40}) {
      for (int shift = 7 - std::countr_zero<unsigned>(mask); mask << shift < carry_free_bytes && least > 0; ++shift) {
        Storage candidate = start.mask == 0 ? Storage{panel, mask, shift} : start;
        if (start.mask != 0) candidate.more.push_back({mask, shift});
        if (const int conflicts = excess(candidate); conflicts < least) best = candidate, least = conflicts;
      }
    }
  }
  return best;
}

Storage as_pinned(const TensorInfo& tensor, const Knob& knob, bool is_by_hardware) {
  const size_t rank = tensor.shape.size();
  const int row_bytes = bytes_in_row(tensor);
  const int widest =
      rank < 2 || *integer_value(tensor.shape[rank - 2]) % 8 != 0 ? 0 : widest_hardware_swizzle(row_bytes);
  if (knob.number > widest || (knob.number == 0 && is_by_hardware)) {
    throw Error(knob.where, "'{}.swizzle' cannot be {} for rows of {} bytes", knob.subject, knob.number, row_bytes)
        .help("it may be from {} to {}", is_by_hardware ? 32 : 0, widest);
  }
  return knob.number == 0 ? Storage{row_bytes} : hardware_swizzle(static_cast<int>(knob.number));
}

}  // namespace

const Knob* pinned_swizzle(const TensorInfo& tensor, const BlockSchedule& schedule) {
  for (const Knob& knob : schedule.swizzles) {
    if (tensor.name == knob.subject || tensor.name == knob.subject + "_tile" || tensor.name == knob.subject + "_moved")
      return &knob;
  }
  return nullptr;
}

SharedUses shared_uses(const Launch& launch, const Target& target, Bounds& bounds) {
  SharedUses uses;
  each_stmt(launch.body, [&](const Stmt& stmt) {
    const auto add = [&](const Access& access, const Layout& layout, int registers) {
      if (!access.is_on_chip()) return;
      uses.by_threads[access.tensor].push_back(
          {access, plan_move(access, layout, target, bounds, registers), stmt.where});
    };
    if (const auto* product = stmt.as<Product>()) {
      for (const auto& [side, operand] : {std::pair{Side::row, product->a}, {Side::column, product->b}}) {
        if (operand->op != Op::load) continue;
        if (product->instruction->is_asynchronous()) {
          uses.by_hardware.insert(operand->tensor());
        } else {
          const auto [layout, registers] = by_depth_steps(operand_layout(*product, side, *stmt.layout), *product);
          add(Access::of(operand), layout, registers);
        }
      }
    } else if (const auto* store = stmt.as<Store>(); store != nullptr && store->via == Via::tma) {
      const Tensor& buffer = store->staging ? store->staging : store->tensor;
      (buffer->shape.size() == 2 ? uses.vectors : uses.by_hardware).insert(buffer);
    } else if (stmt.layout) {
      for (const Access& access : accesses_of(stmt)) add(access, *stmt.layout, 0);
    }
  });
  return uses;
}

std::optional<int> conflicts_of(const SharedUse& use, const Storage& storage, const Target& target) {
  const std::optional<std::vector<int64_t>> offsets = lane_offsets(use, storage);
  return offsets ? std::optional(conflicts_at(*offsets, use, storage, target)) : std::nullopt;
}

void swizzle_shared(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) {
    SharedUses uses = shared_uses(launch, context.target, bounds);
    const auto storage_of = [&](const Tensor& tensor) {
      if (uses.vectors.contains(tensor)) return Storage{bytes_in_row(*tensor)};
      const bool is_by_hardware = uses.by_hardware.contains(tensor);
      if (const Knob* knob = pinned_swizzle(*tensor, context.schedule.at(launch.number)))
        return as_pinned(*tensor, *knob, is_by_hardware);
      return is_by_hardware ? hardware_swizzle(widest_hardware_swizzle(bytes_in_row(*tensor)))
                            : least_conflicted(*tensor, uses.by_threads[tensor], context.target);
    };
    each_block(launch.body, [&](Block& block) {
      for (Stmt& stmt : block) {
        if (auto* temp = stmt.as<Temp>()) temp->storage = std::make_shared<Storage>(storage_of(temp->tensor));
      }
    });
  });
}

}  // namespace tilec
