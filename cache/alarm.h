// A wake-up call for a background thread.
#pragma once

#include <atomic>
#include <chrono>

#include "support/descriptor.h"

namespace hlod::cache {

/// Any thread may set it, without a lock. Signalling a condition variable would wake the other
/// thread at once, which takes as long as a hit and competes with the caller for a core.
class Alarm {
 public:
  Alarm();

  /// Has no effect if the alarm is set to ring sooner.
  void ring_within(std::chrono::nanoseconds delay);
  /// Returns when it has rung, and leaves it unset. Only one thread may wait.
  void wait();

 private:
  using Clock = std::chrono::steady_clock;

  Descriptor timer_;
  std::atomic<Clock::time_point> due_ = Clock::time_point::max();
};

}  // namespace hlod::cache
