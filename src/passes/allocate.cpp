// Places on-chip tensors in shared memory, reusing the room of those that are done with. The scheduler reads the total
// off the Launch.
#include <algorithm>
#include <map>

#include "layout/banks.h"
#include "passes/moves.h"
#include "passes/passes.h"

namespace tilec {
namespace {

constexpr int kSmallBytes = 1024;

int clamped(int64_t bytes) { return static_cast<int>(std::min<int64_t>(bytes, 1 << 30)); }

class Allocator {
 public:
  /// Returns the bytes that it takes.
  int allocate(Block& body) {
    each_stmt(body, [&](const Stmt& stmt) {
      if (const auto* store = stmt.as<Store>(); store != nullptr && store->staging) lasting_.insert(store->staging);
    });
    place_tensors(body);
    // Barriers go last, where they cost no padding.
    for (Stmt& stmt : body) {
      auto* ring = stmt.as<Ring>();
      if (ring == nullptr) continue;
      ring->offset = clamped(bytes_);
      bytes_ += int64_t{16} * ring->depth;
    }
    return clamped(bytes_);
  }

 private:
  void place_tensors(Block& block) {
    std::unordered_map<const void*, size_t> last_use;
    if (std::ranges::any_of(block, is_a<Temp>)) last_use = last_uses(block);
    const bool multiplies = std::ranges::any_of(block, is_a<Product>);
    std::vector<std::vector<int64_t>> offsets_freed(block.size());
    for (size_t i = 0; i < block.size(); ++i) {
      if (auto* temp = block[i].as<Temp>()) {
        temp->offset = take(bytes_on_chip(*temp->tensor));
        size_t end = std::max(i, last_use[temp->tensor.get()]);
        // A product may still be reading until the next wait.
        while (end + 1 < block.size() && joins_products(block[end])) ++end;
        // In a loop of products, a small tensor's room is not worth the barrier that it takes to use it again.
        if (multiplies && bytes_on_chip(*temp->tensor) <= kSmallBytes) end = block.size() - 1;
        if (!lasting_.contains(temp->tensor) && temp->tensor->copies == 1) offsets_freed[end].push_back(temp->offset);
      }
      for (Block* inner : blocks_of(block[i])) place_tensors(*inner);
      for (const int64_t offset : offsets_freed[i]) taken_.erase(offset);
    }
  }

  /// A swizzle repeats every 1024 bytes, and a smaller tensor's as often as its own size allows.
  int take(int64_t bytes) {
    const int64_t alignment = bytes >= 1024 ? 1024 : bytes >= 256 ? 512 : 16;
    bytes = (std::max<int64_t>(bytes, 1) + 15) / 16 * 16;
    int64_t offset = 0;
    for (const auto& [start, end] : taken_) {
      if (offset + bytes <= start) break;
      offset = (end + alignment - 1) / alignment * alignment;
    }
    taken_[offset] = offset + bytes;
    bytes_ = std::max(bytes_, offset + bytes);
    return clamped(offset);
  }

  Tensors lasting_;                   // that TMA may read at any time
  std::map<int64_t, int64_t> taken_;  // from start to end
  int64_t bytes_ = 0;
};

}  // namespace

void allocate_storage(Kernel& kernel, const Context&) {
  each_launch(kernel, [](Launch& launch) { launch.shared_bytes = Allocator().allocate(launch.body); });
}

}  // namespace tilec
