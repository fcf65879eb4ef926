// Happens-before, as vector clocks. An agent is a thread, a warp or an mbarrier, and counts its own time in ticks.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace tilec::emulator {

struct Moment {
  std::uint32_t agent = 0;
  std::uint32_t tick = 0;  // from 1; 0 is a moment that has yet to come
};

/// Immutable, so that the threads which leave a barrier share one.
struct Clock {
  std::vector<std::uint32_t> ticks;  // two for each agent: the latest known, and the latest known through a proxy fence
  // Neighbouring threads ask the same questions, so the last answers are kept.
  mutable std::weak_ptr<const Clock> fenced, joined_with, joined;

  std::uint32_t at(std::size_t index) const { return index < ticks.size() ? ticks[index] : 0; }
};
using SharedClock = std::shared_ptr<const Clock>;

/// What one thread knows to have happened.
class Observer {
 public:
  Observer(std::uint32_t thread_agent, std::uint32_t warp_agent);

  Moment now() const { return own_; }
  bool knows(Moment moment) const;
  /// Whether a proxy fence also lies between then and now.
  bool knows_fenced(Moment moment) const;

  void acquire(const SharedClock& clock);
  void memory_fence() { memory_fenced_ = own_.tick++; }
  void proxy_fence();
  /// Every lane calls this for something that the warp has done as one.
  Moment advance_warp() { return {warp_.agent, ++warp_.tick}; }

 private:
  friend class Signal;

  Moment own_, warp_;
  std::uint32_t memory_fenced_ = 0, proxy_fenced_ = 0;
  SharedClock known_;
};

inline bool Observer::knows(Moment moment) const {
  return moment.tick != 0 &&
         (moment.agent == own_.agent || (moment.agent == warp_.agent && moment.tick <= warp_.tick) ||
          moment.tick <= known_->at(2 * std::size_t{moment.agent}));
}

inline bool Observer::knows_fenced(Moment moment) const {
  return moment.tick != 0 && ((moment.agent == own_.agent && moment.tick <= proxy_fenced_) ||
                              moment.tick <= known_->at((2 * std::size_t{moment.agent}) + 1));
}

/// Gathers what the threads that arrive at a barrier know.
class Signal {
 public:
  void release(Observer& observer);
  /// Passes on the thread's own accesses only as far as its last memory fence.
  void release_relaxed(const Observer& observer) { gather(observer, observer.memory_fenced_); }
  void include(Moment moment) { raise(2 * std::size_t{moment.agent}, moment.tick); }
  SharedClock seal() const;

 private:
  void gather(const Observer& observer, std::uint32_t own_tick);
  void raise(std::size_t index, std::uint32_t tick);

  std::vector<std::uint32_t> ticks_;
  SharedClock last_gathered_;
};

}  // namespace tilec::emulator
