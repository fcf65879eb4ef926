// The machine's threads and their scheduling.
#include "emulator/machine.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>

namespace tilec::emulator {
namespace {

thread_local SharedHistory spare_history;  // its many small vectors serve one launch after another

void wake(Thread& thread) { thread.warp->ready |= thread.bit(); }

}  // namespace

std::vector<Token> Groups::wait(std::uint64_t keep) {
  std::vector<Token> tokens;
  std::erase_if(pending_, [&](const auto& entry) {
    if (entry.first + keep < committed_) tokens.push_back(entry.second);
    return entry.first + keep < committed_;
  });
  return tokens;
}

void Thread::land_stores() {
  for (const auto& [to, bytes] : late_stores) std::memcpy(to, bytes.data(), bytes.size());
  late_stores.clear();
}

void Thread::land_arrivals() {
  for (const auto& arrival : std::exchange(remote_arrivals, {})) arrival();
}

void Barrier::finish_phase() {
  passed = signal.seal();
  arrived = 0;
  ++phase;
  for (Thread* waiter : waiters) wake(*waiter);
  for (Thread* passer : passers) passer->passing = passed;
  waiters.clear();
  passers.clear();
}

Machine::Machine(LaunchRequest request)
    : request_(std::move(request)),
      random_state_(request_.seed),
      earliness_(request_.seed % 3),
      lanes_ascend_(request_.seed % 2 == 1),
      cluster_size_(std::max(request_.kernel->cluster_dims[0], 1)),
      shared_storage_(std::make_unique_for_overwrite<std::uint8_t[]>((cluster_size_ * window_bytes) + shared_start)),
      shared_(shared_storage_.get() + (-reinterpret_cast<std::uintptr_t>(shared_storage_.get()) % shared_start)),
      shared_bytes_(request_.shared_bytes),
      history_(spare_history) {}

std::uint64_t Machine::random() {
  random_state_ = (random_state_ * 6364136223846793005U) + 1442695040888963407U;
  return random_state_ >> 33;
}

Statistics Machine::run() {
  current_ = this;
  const std::int64_t clusters = request_.blocks / cluster_size_;
  const bool backwards = random() % 2 == 0;
  for (std::int64_t i = 0; i < clusters; ++i) {
    start_cluster(backwards ? clusters - 1 - i : i);
    while (live_ > 0 || !landings_.empty()) {
      if (Thread* next = pick()) {
        running_ = next;
        switch_context(scheduler_, next->context);
        if (failure_) std::rethrow_exception(failure_);
      } else if (!landings_.empty()) {
        land_one();
      } else {
        report_deadlock();
      }
    }
  }
  return statistics_;
}

void Machine::start_cluster(std::int64_t cluster) {
  static thread_local std::vector<std::unique_ptr<Fiber>> fibers;
  live_ = cluster_size_ * request_.threads;
  while (std::cmp_less(fibers.size(), live_)) fibers.push_back(std::make_unique<Fiber>(fibers.size()));
  blocks_.clear();
  warps_.clear();
  threads_.clear();
  // They point at each other, so none may move.
  blocks_.reserve(cluster_size_);
  warps_.reserve(live_);
  threads_.reserve(live_);
  agents_ = 0;
  cluster_barrier_ = {};
  leading_ = nullptr;
  history_.reset(shared_bytes_ == 0 ? 0 : position_of({static_cast<std::uint32_t>(cluster_size_ - 1), shared_bytes_}));
  std::uint32_t warp_agent = 0;
  for (int rank = 0; rank < cluster_size_; ++rank) {
    blocks_.push_back({.index = (cluster * cluster_size_) + rank, .rank = rank, .live = request_.threads});
    std::memset(shared_ + (rank * window_bytes), 0xFF, shared_bytes_);  // a NaN in every format
    for (int index = 0; index < request_.threads; ++index) {
      const int lane = index % request_.warp_size;
      if (lane == 0) {
        warps_.push_back({.lanes = threads_.data() + threads_.size()});
        warp_agent = new_agent();
      }
      const Fiber& fiber = *fibers[threads_.size()];
      threads_.push_back({static_cast<int>(threads_.size()), index, lane, &blocks_.back(), &warps_.back(), &fiber,
                          fiber.start(thread_main), Observer(new_agent(), warp_agent)});
      warps_.back().ready = warps_.back().live |= threads_.back().bit();
    }
  }
}

void Machine::thread_main() {
  Machine& machine = current();
  try {
    machine.request_.kernel->run(machine.request_.arguments);
    machine.exit_thread();
  } catch (...) {
    machine.failure_ = std::current_exception();
  }
  machine.suspend();
}

void Machine::exit_thread() {
  Thread& self = *running_;
  self.frame = nullptr;
  judge_last_store();
  if (!self.bulk_stores.empty()) fail("the thread ends before the wait for a TMA store that reads its shared memory");
  self.land_stores();
  // Threads that have ended count as having arrived.
  Warp& warp = *self.warp;
  warp.live &= ~self.bit();
  warp.ready |= warp.met;
  if (warp.live == 0) warp.banks.flush(statistics_);
  Block& block = *self.block;
  --block.live;
  for (Barrier& barrier : block.named) settle(barrier, block.live);
  if (self.cluster_phase > cluster_barrier_.phase) --cluster_barrier_.arrived;
  settle(cluster_barrier_, --live_);
  if (block.live == 0) finish_block(block);
}

void Machine::finish_block(const Block& block) const {
  for (const auto& [offset, barrier] : block.mbarriers) {
    if (barrier.pending_bytes != 0) fail(text("the block ends while the mbarrier at offset {} expects bytes", offset));
  }
  for (const Warp& warp : warps_) {
    if (warp.lanes->block != &block) continue;
    const int place = warp.lanes->index / 32 % 4;
    const bool whole_group = warp.lanes->index + ((4 - place) * 32) <= request_.threads;
    if (request_.warp_size == 32 && warp.product_digest != (whole_group ? (&warp - place)->product_digest : 0))
      fail(text("divergent collective: warp {} does not run the same wgmma instructions as the rest of a warpgroup",
                warp.lanes->index / 32));
  }
}

void Machine::settle(Barrier& barrier, int live) {
  if (barrier.arrived > 0 && barrier.arrived >= (barrier.expected != 0 ? barrier.expected : live)) {
    barrier.finish_phase();
    barrier.signal = {};
  }
}

// One warp runs as far as it can before another starts.
Thread* Machine::pick() {
  if (leading_ == nullptr || leading_->ready == 0) {
    const std::size_t first = random();
    leading_ = nullptr;
    for (std::size_t i = 0; i < warps_.size() && leading_ == nullptr; ++i) {
      if (Warp& warp = warps_[(first + i) % warps_.size()]; warp.ready != 0) leading_ = &warp;
    }
    if (leading_ == nullptr) return nullptr;
  }
  const Lanes ready = leading_->ready;
  Thread& next = leading_->lanes[lanes_ascend_ ? std::countr_zero(ready) : 63 - std::countl_zero(ready)];
  leading_->ready &= ~next.bit();
  return &next;
}

void Machine::suspend() {
  Thread& self = *running_;
  Thread* next = failure_ ? nullptr : pick();
  if (next != nullptr) running_ = next;
  switch_context(self.context, next != nullptr ? next->context : scheduler_);
}

void Machine::wait(Barrier& barrier, const char* instruction) {
  running_->waits_at = instruction;
  barrier.waiters.push_back(running_);
  suspend();
}

bool Machine::meet(const Meeting& meeting, Step& step, const char* instruction) {
  Thread& self = *running_;
  Warp& warp = *self.warp;
  if ((meeting.lanes & self.bit()) == 0) fail(text("the lane is not in the mask of its own '{}'", instruction));
  self.meeting = meeting;
  self.step = &step;
  self.waits_at = instruction;
  for (warp.met |= self.bit(); (warp.met & self.bit()) != 0; suspend()) {
    const Lanes needed = meeting.lanes & warp.live;
    bool complete = (needed & ~warp.met) == 0;
    for (Lanes rest = needed; complete && rest != 0; rest &= rest - 1)
      complete = warp.lanes[std::countr_zero(rest)].meeting == meeting;
    if (complete) {
      warp.met &= ~needed;
      warp.ready |= needed & ~self.bit();
      if (needed == warp.live) warp.banks.flush(statistics_);
      return true;
    }
  }
  return false;
}

bool Machine::lands_early() { return earliness_ == 2 || (earliness_ == 1 && random() % 2 == 0); }

void Machine::land_sometime(std::function<void()> landing) {
  if (lands_early()) {
    landing();
  } else {
    landings_.push_back(std::move(landing));
  }
}

void Machine::land_one() {
  std::swap(landings_[random() % landings_.size()], landings_.back());
  const std::function<void()> landing = std::move(landings_.back());
  landings_.pop_back();
  landing();
}

// Each frame holds its caller's frame, then the address that it returns to.
Site Machine::site_of(const Thread& thread) const {
  void** frame = thread.frame;
  if (frame == nullptr) return 0;
  while (*static_cast<void**>(frame[0]) != thread.launcher_frame) frame = static_cast<void**>(frame[0]);
  return static_cast<const char*>(frame[1]) - static_cast<const char*>(request_.object.data) - 1;
}

std::string Machine::name_of(const Thread& thread) const {
  return text("block {}, thread {}", thread.block->index, thread.index);
}

void Machine::fail(std::string_view message) const {
  throw Error(request_.locate(site()), "{}, {}: {}", request_.entry, name_of(*running_), message);
}

void Machine::trap() const { throw Trap(request_.locate(site()), "{}, {}: trap", request_.entry, name_of(*running_)); }

void Machine::report_deadlock() const {
  const bool divergent = std::ranges::any_of(warps_, [](const Warp& warp) {
    return warp.met != 0 && std::all_of(warp.lanes, warp.lanes + std::bit_width(warp.live),
                                        [&](const Thread& lane) { return (lane.bit() & warp.live & ~warp.met) == 0; });
  });
  Error error({}, "{}: {}", request_.entry,
              divergent ? "divergent collective: the lanes of a warp wait at different instructions"
                        : "deadlock: every thread that has not ended is waiting");
  std::set<std::pair<int, Site>> shown;
  for (const Thread& thread : threads_) {
    if ((thread.warp->live & thread.bit()) != 0 && shown.emplace(thread.block->rank, site_of(thread)).second)
      error = error.note(request_.locate(site_of(thread)), "{} waits at '{}'", name_of(thread), thread.waits_at);
  }
  throw Error(error);
}

}  // namespace tilec::emulator
