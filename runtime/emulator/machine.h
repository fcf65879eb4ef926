// One launch: its threads, the seeded order in which they run, and its memory.
#pragma once

#include <exception>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "emulator/fiber.h"
#include "emulator/hazards.h"

namespace tilec::emulator {

using Lanes = std::uint64_t;

/// What the rewriter appends for each kernel. Attributes that it lacks are zero.
struct KernelRecord {
  void (*run)(void** arguments);
  std::array<int, 3> cluster_dims, launch_bounds;
  std::array<int, 2> work_group_size;
};

struct LaunchRequest {
  std::string entry;
  const KernelRecord* kernel;
  std::int64_t blocks;
  int threads, warp_size, shared_bytes;
  void** arguments;
  std::vector<Buffer> buffers;
  Buffer object;  // the compiled object, which holds the kernel's constants
  std::uint64_t seed;
  std::function<Span(Site)> locate;
  Family family;
};

/// Asynchronous operations that are committed and awaited in groups.
class Groups {
 public:
  void add(Token token) { pending_.emplace_back(committed_, token); }
  void commit() { ++committed_; }
  /// Removes and returns the operations of all but the last `keep` committed groups.
  std::vector<Token> wait(std::uint64_t keep);
  bool empty() const { return pending_.empty(); }

 private:
  std::vector<std::pair<std::uint64_t, Token>> pending_;
  std::uint64_t committed_ = 0;
};

struct Block;
struct Warp;
class Step;

/// The collective instruction at which a lane waits for others.
struct Meeting {
  const void* instruction = nullptr;
  Site site = 0;
  Lanes lanes = 0;
  bool operator==(const Meeting&) const = default;
};

struct Thread {
  int id, index, lane;  // in the cluster, the block and the warp
  Block* block;
  Warp* warp;
  const Fiber* fiber;
  Context context;
  Observer observer;
  void **frame = nullptr, **launcher_frame = nullptr;
  const char* waits_at = nullptr;
  Meeting meeting;
  Step* step = nullptr;  // at the meeting
  RegisterHistory registers;
  const void* watched_frame = nullptr;     // while a wgmma's operands are evaluated: reads of its callers' locals
  std::vector<const void*> watched_reads;  // are noted here
  Groups copies, bulk_stores;
  std::vector<Token> unsignalled_copies;
  std::vector<std::pair<std::uint8_t*, std::array<std::uint8_t, 16>>> late_stores;  // by TMA, to global memory
  std::vector<std::function<void()>> remote_arrivals;  // on their way to other blocks' mbarriers
  std::uint32_t cluster_phase = 0;
  SharedClock passing;  // set once the named barrier at which it waits is full

  void land_stores();
  void land_arrivals();
  Lanes bit() const { return Lanes{1} << lane; }
};

struct Warp {
  Thread* lanes;
  Lanes live = 0, ready = 0, met = 0;
  Groups products;
  std::uint64_t product_digest = 0;  // of the wgmma instructions so far
  int registers = 0;                 // as set by setmaxnreg
  BankCounter banks;
};

/// A named barrier, an mbarrier or the cluster's barrier.
struct Barrier {
  int expected = 0, arrived = 0;
  std::int64_t pending_bytes = 0;
  std::uint32_t phase = 0, agent = 0;
  Signal signal;
  SharedClock passed;            // what the last finished phase showed
  std::vector<Thread*> waiters;  // asleep
  std::vector<Thread*> passers;  // of a named barrier: those whose warps have arrived

  void finish_phase();
};

struct Block {
  std::int64_t index;
  int rank, live;
  std::array<Barrier, 16> named;
  std::map<std::uint32_t, Barrier> mbarriers;
};

/// A byte of the cluster's shared memory.
struct SharedPlace {
  std::uint32_t rank, offset;
};

class Machine {
 public:
  static constexpr std::uint32_t shared_start = 1024;  // the address of a block's first byte
  static constexpr int rank_shift = 24;

  explicit Machine(LaunchRequest request);
  Statistics run();
  static Machine& current() { return *current_; }

  const LaunchRequest& request() const { return request_; }
  Statistics& statistics() { return statistics_; }
  Thread& thread() const { return *running_; }
  std::vector<Block>& blocks() { return blocks_; }
  std::vector<Warp>& warps() { return warps_; }
  Barrier& cluster_barrier() { return cluster_barrier_; }
  std::uint32_t new_agent() { return agents_++; }
  std::uint64_t random();

  // ---- Reports, about the running thread.

  Site site() const { return site_of(*running_); }
  [[noreturn]] void fail(std::string_view message) const;
  [[noreturn]] void trap() const;

  // ---- Scheduling.

  void wait(Barrier& barrier, const char* instruction);
  /// Waits for the lanes to reach the same meeting. True in the last to come, which acts for all of them.
  bool meet(const Meeting& meeting, Step& step, const char* instruction);
  bool lands_early();
  /// Runs `landing` now, or at some time before the cluster has nothing else to do.
  void land_sometime(std::function<void()> landing);
  /// Ends the barrier's phase if all that it waits for have come. An `expected` of 0 stands for `live` threads.
  static void settle(Barrier& barrier, int live);
  int live_threads() const { return live_; }

  // ---- Memory.

  /// Checks and records an access through a generic pointer.
  void access(Thread& self, const void* address, std::size_t bytes, std::size_t alignment, Touch touch) {
    const std::size_t depth = self.fiber->depth_of(address);
    if (depth >= Fiber::stack_bytes) return access_memory(self, address, bytes, alignment, touch);
    if (self.watched_frame != nullptr && address > self.watched_frame && touch == Touch::read && bytes == 4)
      self.watched_reads.push_back(address);
    if (const char* problem = self.registers.access(depth, bytes, touch != Touch::read)) fail(problem);
  }
  void check_global(const void* address, std::size_t bytes, std::size_t alignment);
  void check_shared(SharedPlace place, std::size_t bytes, std::size_t alignment) const;
  /// Checks and records `by`'s access, which the caller then makes. An asynchronous one has a token for a tick.
  std::uint8_t* access_shared(SharedPlace place, std::size_t bytes, std::size_t alignment, Touch touch, Thread& by,
                              Moment moment);
  /// Reports the last store if it raced and turned out to change what was there.
  void judge_last_store() {
    if (doubtful_) judge_doubtful_store();
  }
  bool holds_barrier(SharedPlace place) const;
  SharedHistory& history() { return history_; }

  static SharedPlace place_at(std::uint32_t address) {
    return {address >> rank_shift, (address % (1U << rank_shift)) - shared_start};
  }
  std::optional<SharedPlace> place_of(const void* pointer) const;
  std::uint8_t* pointer_to(SharedPlace place) const { return shared_ + position_of(place); }
  /// A `__shared__` variable; of no bytes if it is the dynamic one.
  void* shared_variable(int declaration, std::size_t bytes);

 private:
  static constexpr std::size_t window_bytes = std::size_t{1} << 18;  // apart from one block's memory to the next
  static std::size_t position_of(SharedPlace place) { return (place.rank * window_bytes) + place.offset; }

  static void thread_main();
  void start_cluster(std::int64_t cluster);
  void exit_thread();
  void finish_block(const Block& block) const;
  void suspend();
  Thread* pick();
  void land_one();
  void access_memory(Thread& self, const void* address, std::size_t bytes, std::size_t alignment, Touch touch);
  void judge_doubtful_store();
  [[noreturn]] void report_deadlock() const;
  [[noreturn]] void report(const Conflict& conflict, const Access& access, SharedPlace place) const;
  Site site_of(const Thread& thread) const;
  std::string name_of(const Thread& thread) const;

  static inline thread_local constinit Machine* current_ = nullptr;

  LaunchRequest request_;
  Statistics statistics_;
  std::uint64_t random_state_, earliness_;
  bool lanes_ascend_;

  int cluster_size_, live_ = 0;
  std::uint32_t agents_ = 0;
  std::vector<Block> blocks_;
  std::vector<Warp> warps_;
  std::vector<Thread> threads_;
  Barrier cluster_barrier_;
  std::vector<std::function<void()>> landings_;
  Thread* running_ = nullptr;
  Warp* leading_ = nullptr;
  Context scheduler_;
  std::exception_ptr failure_;

  std::unique_ptr<std::uint8_t[]> shared_storage_;
  std::uint8_t* shared_;
  std::uint32_t shared_bytes_;  // the dynamic ones, then the static variables met so far
  std::map<int, std::uint32_t> static_offsets_;
  SharedHistory& history_;
  struct DoubtfulStore {
    Conflict conflict;
    Access access;
    SharedPlace place;
    std::vector<std::uint8_t> before;
  };
  std::optional<DoubtfulStore> doubtful_;
};

}  // namespace tilec::emulator
