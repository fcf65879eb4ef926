// The machine's memory, and the checks on every access to it.
#include <algorithm>
#include <cstring>

#include "emulator/machine.h"

namespace tilec::emulator {
namespace {

std::uintptr_t number_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

bool holds(const Buffer& buffer, const void* address, std::size_t bytes) {
  const std::size_t offset = number_of(address) - number_of(buffer.data);
  return offset < buffer.bytes && bytes <= buffer.bytes - offset;
}

/// A lane's place in the order in which the banks serve them. Before RDNA 4, AMD's cards serve 16-byte reads as lanes
/// 0-3 with 20-23, 4-7 with 16-19, 8-11 with 28-31 and 12-15 with 24-27.
int seat_of(int lane, std::size_t bytes, Touch touch, Family family) {
  constexpr std::array seats_of_fours{0, 2, 4, 6, 3, 1, 7, 5};
  if (bytes != 16 || touch != Touch::read || family == Family::nvidia || family == Family::rdna4) return lane;
  return (lane & 32) | seats_of_fours.at(lane / 4 % 8) * 4 | lane % 4;
}

}  // namespace

void Machine::access_memory(Thread& self, const void* address, std::size_t bytes, std::size_t alignment, Touch touch) {
  if (const auto place = place_of(address)) {
    access_shared(*place, bytes, alignment, touch, self, self.observer.now());
    self.warp->banks.record(number_of(self.frame[1]) << 32 | site(), seat_of(self.lane, bytes, touch, request_.family),
                            place->offset, bytes);
  } else if (touch == Touch::atomic && bytes == 4) {
    // A narrower atomic swaps the whole word around it, which may overhang its buffer.
    const auto* word = static_cast<const char*>(address);
    const auto starts_inside = [&](const Buffer& buffer) { return holds({word, bytes}, buffer.data, 1); };
    if (number_of(word) % bytes != 0 || std::ranges::none_of(request_.buffers, starts_inside))
      check_global(word, 1, bytes);
  } else if (touch != Touch::read || !holds(request_.object, address, bytes)) {
    check_global(address, bytes, alignment);
  }
}

void Machine::check_global(const void* address, std::size_t bytes, std::size_t alignment) {
  if ((number_of(address) & (alignment - 1)) != 0)
    fail(text("misaligned access: global address {} is not a multiple of {}", address, alignment));
  const auto& buffers = request_.buffers;
  if (std::ranges::any_of(buffers, [&](const Buffer& buffer) { return holds(buffer, address, bytes); })) return;
  const auto offset_in = [&](const Buffer& buffer) {
    return static_cast<std::int64_t>(number_of(address) - number_of(buffer.data));
  };
  const auto nearest = std::ranges::min_element(buffers, {}, [&](const Buffer& buffer) {
    return std::max(-offset_in(buffer), offset_in(buffer) - static_cast<std::int64_t>(buffer.bytes));
  });
  if (nearest == buffers.end()) fail(text("stray access to {} bytes at {}", bytes, address));
  fail(text("stray access to {} bytes at offset {} of buffer {}, which has {} bytes", bytes, offset_in(*nearest),
            nearest - buffers.begin(), nearest->bytes));
}

void Machine::check_shared(SharedPlace place, std::size_t bytes, std::size_t alignment) const {
  if (place.rank >= blocks_.size())
    fail(text("stray access to the block of rank {} in a cluster of {}", place.rank, blocks_.size()));
  if (place.offset + bytes > shared_bytes_)
    fail(text("stray access to {} bytes at offset {} of shared memory, which has {} bytes", bytes,
              static_cast<std::int32_t>(place.offset), shared_bytes_));
  if ((place.offset & (alignment - 1)) != 0)
    fail(text("misaligned access: shared offset {} is not a multiple of {}", place.offset, alignment));
  if (blocks_[place.rank].live == 0)
    fail(text("stray access to the shared memory of block {}, which has ended", blocks_[place.rank].index));
}

std::uint8_t* Machine::access_shared(SharedPlace place, std::size_t bytes, std::size_t alignment, Touch touch,
                                     Thread& by, Moment moment) {
  check_shared(place, bytes, alignment);
  // An assignment of a struct announces its store, then its load, and only then takes place.
  if (touch != Touch::read) judge_last_store();
  std::uint8_t* pointer = pointer_to(place);
  Access access{touch, static_cast<std::uint16_t>(by.id), site_of(by), moment};
  if (const Conflict* conflict = history_.access(position_of(place), bytes, access, by.observer)) {
    if (!conflict->harmless_if_unchanged) report(*conflict, access, place);
    doubtful_ = {*conflict, access, place, {pointer, pointer + bytes}};
  }
  return pointer;
}

void Machine::judge_doubtful_store() {
  if (std::memcmp(doubtful_->before.data(), pointer_to(doubtful_->place), doubtful_->before.size()) != 0)
    report(doubtful_->conflict, doubtful_->access, doubtful_->place);
  doubtful_.reset();
}

void Machine::report(const Conflict& conflict, const Access& access, SharedPlace place) const {
  const Access& earlier = conflict.earlier;
  const char* missing = conflict.lacks_only_proxy_fence      ? "proxy fence"
                        : earlier.touch >= Touch::copy_write ? "wait, or no barrier after the wait,"
                                                             : "barrier";
  throw Error(request_.locate(access.site),
              "{}, {}: race at offset {} of shared memory: no {} orders this {} after a {}", request_.entry,
              name_of(threads_[access.thread]), place.offset, missing, describe(access.touch), describe(earlier.touch))
      .note(request_.locate(earlier.site), "the {} by {}", describe(earlier.touch), name_of(threads_[earlier.thread]));
}

bool Machine::holds_barrier(SharedPlace place) const {
  return history_.holds_barrier(position_of(place), running_->observer);
}

std::optional<SharedPlace> Machine::place_of(const void* pointer) const {
  const std::size_t position = number_of(pointer) - number_of(shared_);
  if (position >= cluster_size_ * window_bytes) return std::nullopt;
  return SharedPlace{static_cast<std::uint32_t>(position / window_bytes),
                     static_cast<std::uint32_t>(position % window_bytes)};
}

void* Machine::shared_variable(int declaration, std::size_t bytes) {
  const auto rank = static_cast<std::uint32_t>(running_->block->rank);
  if (bytes == 0) return pointer_to({rank, 0});
  const auto [entry, fresh] = static_offsets_.try_emplace(declaration, (shared_bytes_ + 127) / 128 * 128);
  if (fresh) {
    if (entry->second + bytes > window_bytes) fail("the __shared__ variables are too large");
    shared_bytes_ = entry->second + bytes;
    history_.grow(position_of({static_cast<std::uint32_t>(cluster_size_ - 1), shared_bytes_}));
    for (std::uint32_t each = 0; each < blocks_.size(); ++each)
      std::memset(pointer_to({each, entry->second}), 0xFF, bytes);
  }
  return pointer_to({rank, entry->second});
}

}  // namespace tilec::emulator
