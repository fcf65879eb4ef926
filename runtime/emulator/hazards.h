// Records who touched shared memory and registers, to find accesses that nothing orders, whatever the interleaving.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "emulator/emulator.h"
#include "emulator/order.h"

namespace tilec::emulator {

/// A call in the kernel's own function, as an offset in the compiled object.
using Site = std::uint32_t;

/// Names an asynchronous operation.
using Token = std::uint32_t;

enum class Touch : std::uint8_t { read, write, atomic, barrier_init, copy_write, bulk_write, bulk_read, product_read };

const char* describe(Touch touch);

struct Access {
  Touch touch;
  std::uint16_t thread;  // in the cluster
  Site site;
  Moment moment;            // or, for an asynchronous operation, its token in place of the tick
  std::uint16_t bytes = 0;  // a mask of one 16-byte line
};

struct Conflict {
  Access earlier;
  bool lacks_only_proxy_fence = false;
  bool harmless_if_unchanged = false;  // ordinary stores of one value may meet
};

/// The history of one cluster's shared memory.
class SharedHistory {
 public:
  void reset(std::size_t bytes);
  void grow(std::size_t bytes);

  Token start_operation();
  /// Whoever knows of `moment` knows that the operation is over.
  void finish(Token token, Moment moment);

  /// The worst conflict, if there is one, until the next call.
  const Conflict* access(std::size_t offset, std::size_t bytes, Access& access, const Observer& observer);
  /// Whether an mbarrier is there, as far as the observer can know.
  bool holds_barrier(std::size_t offset, const Observer& observer) const;

 private:
  struct Line {
    std::vector<Access> writes, reads;
  };

  bool is_known(const Access& access, const Observer& observer, bool fenced = false) const;
  void read(Line& line, const Access& access, const Observer& observer);
  void write(Line& line, const Access& access, const Observer& observer);
  void note(const Conflict& conflict);

  std::vector<Line> lines_;
  std::optional<Conflict> worst_;
  std::vector<std::array<Moment, 2>> finishes_;  // a copy may be awaited both by its group and through an mbarrier
};

/// What wgmma has done to one thread's registers, which are named by their depth in its stack.
/// Each function returns the rule that it finds broken, or null.
class RegisterHistory {
 public:
  bool empty() const { return words_.empty(); }
  const char* access(std::size_t depth, std::size_t bytes, bool write) {
    return words_.empty() ? nullptr : check(depth, bytes, write);
  }
  const char* lend(std::size_t depth, bool accumulator);

  void fence(std::size_t stack_depth);
  void commit() { ++open_group_; }
  void wait(std::uint32_t pending);

 private:
  struct Word {
    std::uint32_t fences_when_written = 0, accumulating_group = 0, reading_group = 0;
  };

  const char* check(std::size_t depth, std::size_t bytes, bool write);

  std::vector<Word> words_;
  std::uint32_t fences_ = 0, open_group_ = 1, finished_groups_ = 0;
};

/// Counts bank conflicts. Lanes run one after another, so their n-th visits to an instruction make one request.
class BankCounter {
 public:
  void record(std::uint64_t instruction, int lane, std::uint32_t offset, std::uint32_t bytes);
  /// Called where the lanes have met again.
  void flush(Statistics& statistics);

 private:
  struct Visits {
    std::uint64_t instruction = 0;
    std::uint32_t bytes = 0;
    std::array<std::uint32_t, 64> count{};
    std::vector<std::array<std::uint32_t, 64>> offsets;
  };
  Visits& visits_to(std::uint64_t instruction);

  std::vector<Visits> visits_;  // those past `used_` only keep their memory
  std::size_t used_ = 0, last_ = 0;
};

}  // namespace tilec::emulator
