#include "emulator/order.h"

#include <algorithm>

namespace tilec::emulator {

namespace {

void join_into(std::vector<std::uint32_t>& ticks, const std::vector<std::uint32_t>& other) {
  ticks.resize(std::max(ticks.size(), other.size()));
  for (std::size_t i = 0; i < other.size(); ++i) ticks[i] = std::max(ticks[i], other[i]);
}

SharedClock make_clock(std::vector<std::uint32_t> ticks) {
  return std::make_shared<Clock>(Clock{.ticks = std::move(ticks)});
}

}  // namespace

Observer::Observer(std::uint32_t thread_agent, std::uint32_t warp_agent) : own_{thread_agent, 1}, warp_{warp_agent, 0} {
  static thread_local const SharedClock nothing = make_clock({});
  known_ = nothing;
}

void Observer::acquire(const SharedClock& clock) {
  if (!clock) return;
  SharedClock joined = clock->joined.lock();
  if (!joined || clock->joined_with.owner_before(known_) || known_.owner_before(clock->joined_with)) {
    std::vector<std::uint32_t> ticks = clock->ticks;
    join_into(ticks, known_->ticks);
    joined = clock;
    if (ticks != clock->ticks) joined = make_clock(std::move(ticks));
    clock->joined_with = known_;
    clock->joined = joined;
  }
  known_ = std::move(joined);
}

void Observer::proxy_fence() {
  proxy_fenced_ = own_.tick++;
  SharedClock fenced = known_->fenced.lock();
  if (!fenced) {
    std::vector<std::uint32_t> ticks = known_->ticks;
    for (std::size_t i = 0; i < ticks.size(); i += 2) ticks[i + 1] = std::max(ticks[i], ticks[i + 1]);
    known_->fenced = fenced = make_clock(std::move(ticks));
  }
  known_ = std::move(fenced);
}

void Signal::release(Observer& observer) { gather(observer, observer.own_.tick++); }

void Signal::gather(const Observer& observer, std::uint32_t own_tick) {
  if (last_gathered_ != observer.known_) {
    last_gathered_ = observer.known_;
    join_into(ticks_, observer.known_->ticks);
  }
  include({observer.own_.agent, own_tick});
  include(observer.warp_);
  raise((2 * std::size_t{observer.own_.agent}) + 1, std::min(own_tick, observer.proxy_fenced_));
}

void Signal::raise(std::size_t index, std::uint32_t tick) {
  if (index >= ticks_.size()) ticks_.resize((index | 1) + 1);
  ticks_[index] = std::max(ticks_[index], tick);
}

SharedClock Signal::seal() const { return make_clock(ticks_); }

}  // namespace tilec::emulator
