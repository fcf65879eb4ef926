#include "emulator/hazards.h"

#include <algorithm>

namespace tilec::emulator {
namespace {

constexpr std::size_t line_bytes = 16;

bool is_asynchronous(Touch touch) { return touch >= Touch::copy_write; }
bool in_async_proxy(Touch touch) { return touch >= Touch::bulk_write; }
bool is_read(Touch touch) { return touch == Touch::read || touch >= Touch::bulk_read; }
bool is_plain_write(Touch touch) { return touch == Touch::write || touch == Touch::copy_write; }
bool needs_proxy_fence(Touch write, Touch later) { return in_async_proxy(later) && !in_async_proxy(write); }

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

std::optional<Conflict> SharedHistory::access(std::size_t offset, std::size_t bytes, Access access,
                                              const Observer& observer) {
  std::optional<Conflict> worst;
  for (const std::size_t end = offset + bytes; offset < end; offset = (offset | (line_bytes - 1)) + 1) {
    const std::size_t skipped = offset % line_bytes;
    access.bytes = ((1U << std::min(end - offset, line_bytes - skipped)) - 1) << skipped;
    Line& line = lines_[offset / line_bytes];
    const auto found = is_read(access.touch) ? read(line, access, observer) : write(line, access, observer);
    if (found && (!worst || worst->harmless_if_unchanged)) worst = found;
  }
  return worst;
}

std::optional<Conflict> SharedHistory::read(Line& line, const Access& access, const Observer& observer) const {
  // Stores that share a byte stored the same value, so to know of one is enough.
  unsigned written = 0;
  unsigned seen = 0;
  for (const Access& write : line.writes) {
    if ((write.bytes & access.bytes) == 0) continue;
    const bool known = is_known(write, observer, needs_proxy_fence(write.touch, access.touch));
    if (write.touch == Touch::atomic && !known) return Conflict{write, is_known(write, observer)};
    written |= write.bytes & access.bytes;
    if (known) seen |= write.bytes;
  }
  for (const Access& write : line.writes) {
    if ((write.bytes & written & ~seen) != 0) return Conflict{write, is_known(write, observer)};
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
  return std::nullopt;
}

std::optional<Conflict> SharedHistory::write(Line& line, const Access& access, const Observer& observer) const {
  std::optional<Conflict> worst;
  const bool atomic = access.touch == Touch::atomic;
  for (std::vector<Access>* accesses : {&line.reads, &line.writes}) {
    for (Access& old : *accesses) {
      if ((old.bytes & access.bytes) == 0) continue;
      const bool both_atomic = atomic && old.touch == Touch::atomic;
      if (is_known(old, observer, !is_read(old.touch) && needs_proxy_fence(old.touch, access.touch))) {
        if (!atomic || both_atomic) old.bytes &= ~access.bytes;
      } else if (!both_atomic && (!worst || worst->harmless_if_unchanged)) {
        worst = {old, is_known(old, observer),
                 is_plain_write(access.touch) && (is_plain_write(old.touch) || old.touch == Touch::read)};
      }
    }
    std::erase_if(*accesses, [](const Access& old) { return old.bytes == 0; });
  }
  line.writes.push_back(access);
  return worst;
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

void BankCounter::record(std::uint64_t instruction, int lane, std::uint32_t offset, std::uint32_t bytes) {
  Visits& visits = visits_[instruction];
  visits.bytes = std::clamp(bytes, 4U, 16U);
  const std::uint32_t visit = visits.count.at(lane)++;
  if (visit == visits.offsets.size()) visits.offsets.emplace_back().fill(absent);
  visits.offsets[visit].at(lane) = offset;
}

void BankCounter::flush(Statistics& statistics) {
  constexpr std::uint32_t row_bytes = 128;  // 32 banks of 4 bytes
  if (visits_.empty()) return;
  for (auto& [instruction, visits] : visits_) {
    // Wider accesses are served a half or a quarter of a warp at a time.
    const std::uint32_t lanes = row_bytes / visits.bytes;
    for (auto& offsets : visits.offsets) {
      ++statistics.shared_requests;
      for (auto* first = offsets.begin(); first + lanes <= offsets.end(); first += lanes) {
        std::sort(first, first + lanes);
        std::array<int, 32> rows{};
        for (auto* lane = first; lane < first + lanes && *lane != absent; ++lane) {
          if (lane == first || *lane / 4 != lane[-1] / 4) ++rows.at(*lane % row_bytes / visits.bytes % rows.size());
        }
        statistics.bank_conflicts += std::max(*std::ranges::max_element(rows) - 1, 0);
      }
    }
  }
  visits_.clear();
}

}  // namespace tilec::emulator
