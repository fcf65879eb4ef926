#include "emulator/hazards.h"

#include <algorithm>
#include <bit>
#include <span>

namespace tilec::emulator {
namespace {

constexpr std::size_t line_bytes = 16;

bool is_asynchronous(Touch touch) { return touch >= Touch::copy_write; }
bool in_async_proxy(Touch touch) { return touch >= Touch::bulk_write; }
bool is_read(Touch touch) { return touch == Touch::read || touch >= Touch::bulk_read; }
bool is_plain_write(Touch touch) { return touch == Touch::write || touch == Touch::copy_write; }
bool needs_proxy_fence(Touch write, Touch later) { return in_async_proxy(later) && !in_async_proxy(write); }

constexpr std::uint32_t bank_row_bytes = 128;  // 32 banks of 4 bytes
constexpr std::uint32_t absent = ~0U;

/// Of lanes that are served together. A bank takes a turn for each different word.
int extra_turns(std::span<const std::uint32_t> offsets, std::uint32_t bytes) {
  std::array<std::array<std::uint32_t, 32>, 32> words;
  std::array<std::uint8_t, 32> turns{};
  int most = 1;
  for (const std::uint32_t offset : offsets) {
    if (offset == absent) continue;
    const std::uint32_t bank = offset % bank_row_bytes >> (std::bit_width(bytes) - 1);
    const std::span served(words[bank].data(), turns[bank]);
    if (std::ranges::find(served, offset / 4) != served.end()) continue;
    words[bank][turns[bank]++] = offset / 4;
    most = std::max<int>(most, turns[bank]);
  }
  return most - 1;
}

}  // namespace

const char* describe(Touch touch) {
  constexpr std::array names = {"read",           "write",     "atomic update", "mbarrier.init",
                                "cp.async write", "TMA write", "TMA read",      "wgmma read"};
  return names.at(static_cast<std::size_t>(touch));
}

void SharedHistory::grow(std::size_t bytes) { lines_.resize((bytes + line_bytes - 1) / line_bytes); }

void SharedHistory::reset(std::size_t bytes) {
  grow(bytes);
  for (Line& line : lines_) {
    line.writes.clear();
    line.reads.clear();
  }
  finishes_.clear();
}

Token SharedHistory::start_operation() {
  finishes_.emplace_back();
  return finishes_.size() - 1;
}

void SharedHistory::finish(Token token, Moment moment) {
  auto& moments = finishes_[token];
  moments.at(moments[0].tick == 0 ? 0 : 1) = moment;
}

bool SharedHistory::is_known(const Access& access, const Observer& observer, bool fenced) const {
  const auto knows = [&](Moment moment) { return fenced ? observer.knows_fenced(moment) : observer.knows(moment); };
  if (!is_asynchronous(access.touch)) return knows(access.moment);
  const auto& moments = finishes_[access.moment.tick];
  return knows(moments[0]) || knows(moments[1]);
}

void SharedHistory::note(const Conflict& conflict) {
  if (!worst_ || worst_->harmless_if_unchanged) worst_ = conflict;
}

const Conflict* SharedHistory::access(std::size_t offset, std::size_t bytes, Access& access, const Observer& observer) {
  worst_.reset();
  for (const std::size_t end = offset + bytes; offset < end; offset = (offset | (line_bytes - 1)) + 1) {
    const std::size_t skipped = offset % line_bytes;
    access.bytes = ((1U << std::min(end - offset, line_bytes - skipped)) - 1) << skipped;
    Line& line = lines_[offset / line_bytes];
    is_read(access.touch) ? read(line, access, observer) : write(line, access, observer);
  }
  return worst_ ? &*worst_ : nullptr;
}

void SharedHistory::read(Line& line, const Access& access, const Observer& observer) {
  // Stores that share a byte stored the same value, so to know of one is enough.
  unsigned written = 0;
  unsigned seen = 0;
  for (const Access& write : line.writes) {
    if ((write.bytes & access.bytes) == 0) continue;
    const bool known = is_known(write, observer, needs_proxy_fence(write.touch, access.touch));
    if (write.touch == Touch::atomic && !known) return note({write, is_known(write, observer)});
    written |= write.bytes & access.bytes;
    if (known) seen |= write.bytes;
  }
  if (const unsigned unseen = written & ~seen; unseen != 0) {
    const Access& write =
        *std::ranges::find_if(line.writes, [&](const Access& old) { return (old.bytes & unseen) != 0; });
    return note({write, is_known(write, observer)});
  }
  if (line.reads.size() == line.reads.capacity()) {
    std::erase_if(line.reads,
                  [&](const Access& old) { return (old.bytes & ~access.bytes) == 0 && is_known(old, observer); });
    line.reads.reserve(2 * line.reads.size());
  }
  Access* last = line.reads.empty() ? nullptr : &line.reads.back();
  if (last != nullptr && last->touch == access.touch && last->moment.agent == access.moment.agent &&
      last->moment.tick == access.moment.tick) {
    last->bytes |= access.bytes;
  } else {
    line.reads.push_back(access);
  }
}

void SharedHistory::write(Line& line, const Access& access, const Observer& observer) {
  const bool atomic = access.touch == Touch::atomic;
  for (std::vector<Access>* accesses : {&line.reads, &line.writes}) {
    for (Access& old : *accesses) {
      if ((old.bytes & access.bytes) == 0) continue;
      const bool both_atomic = atomic && old.touch == Touch::atomic;
      if (is_known(old, observer, !is_read(old.touch) && needs_proxy_fence(old.touch, access.touch))) {
        if (!atomic || both_atomic) old.bytes &= ~access.bytes;
      } else if (!both_atomic) {
        note({old, is_known(old, observer),
              is_plain_write(access.touch) && (is_plain_write(old.touch) || old.touch == Touch::read)});
      }
    }
    std::erase_if(*accesses, [](const Access& old) { return old.bytes == 0; });
  }
  line.writes.push_back(access);
}

bool SharedHistory::holds_barrier(std::size_t offset, const Observer& observer) const {
  const unsigned bytes = 0xFFU << offset % line_bytes;
  return std::ranges::any_of(lines_[offset / line_bytes].writes, [&](const Access& write) {
    return write.touch == Touch::barrier_init && write.bytes == bytes && is_known(write, observer);
  });
}

const char* RegisterHistory::check(std::size_t depth, std::size_t bytes, bool write) {
  for (std::size_t i = (depth + 1 - bytes) / 4; i <= depth / 4 && i < words_.size(); ++i) {
    Word& word = words_[i];
    if (word.accumulating_group > finished_groups_) return "an accumulator is used before the wait for its wgmma";
    if (!write) continue;
    if (word.reading_group > finished_groups_)
      return "a register is written before the wait for the wgmma that reads it";
    word.fences_when_written = fences_;
  }
  return nullptr;
}

const char* RegisterHistory::lend(std::size_t depth, bool accumulator) {
  if (depth / 4 >= words_.size()) words_.resize((depth / 4) + 1);
  Word& word = words_[depth / 4];
  if (word.fences_when_written == fences_) return "no wgmma.fence lies between a write of a register and its wgmma";
  (accumulator ? word.accumulating_group : word.reading_group) = open_group_;
  return nullptr;
}

void RegisterHistory::fence(std::size_t stack_depth) {
  words_.resize(std::max(words_.size(), stack_depth / 4));
  ++fences_;
}

void RegisterHistory::wait(std::uint32_t pending) {
  if (open_group_ > pending) finished_groups_ = std::max(finished_groups_, open_group_ - 1 - pending);
}

// Each lane goes the way of the last, so the search starts where that one ended.
BankCounter::Visits& BankCounter::visits_to(std::uint64_t instruction) {
  for (std::size_t tried = 0; tried < used_; ++tried, last_ = last_ + 1 < used_ ? last_ + 1 : 0) {
    if (visits_[last_].instruction == instruction) return visits_[last_];
  }
  if (used_ == visits_.size()) visits_.emplace_back();
  Visits& visits = visits_[last_ = used_++];
  visits.instruction = instruction;
  visits.count = {};
  visits.offsets.clear();
  return visits;
}

void BankCounter::record(std::uint64_t instruction, int lane, std::uint32_t offset, std::uint32_t bytes) {
  Visits& visits = visits_to(instruction);
  visits.bytes = std::clamp(bytes, 4U, 16U);
  const std::uint32_t visit = visits.count.at(lane)++;
  if (visit == visits.offsets.size()) visits.offsets.emplace_back().fill(absent);
  visits.offsets[visit].at(lane) = offset;
}

void BankCounter::flush(Statistics& statistics) {
  for (const Visits& visits : std::span(visits_).first(used_)) {
    // Wider accesses are served a half or a quarter of a warp at a time.
    const std::uint32_t lanes = bank_row_bytes / visits.bytes;
    for (const auto& offsets : visits.offsets) {
      ++statistics.shared_requests;
      for (std::uint32_t first = 0; first + lanes <= offsets.size(); first += lanes)
        statistics.bank_conflicts += extra_turns(std::span(offsets).subspan(first, lanes), visits.bytes);
    }
  }
  used_ = last_ = 0;
}

}  // namespace tilec::emulator
