#include "cache/alarm.h"

#include <sys/timerfd.h>

#include "support/error.h"

namespace hlod::cache {

Alarm::Alarm() : timer_(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) {
  if (!timer_) fail(Fault::environment, "cannot make a timer: {}", describe_errno());
}

void Alarm::ring_within(std::chrono::nanoseconds delay) {
  Clock::time_point due = Clock::now() + delay;
  for (Clock::time_point before = due_;;) {
    if (before <= due) return;
    if (due_.compare_exchange_weak(before, due)) break;
  }
  // If another thread chose a time meanwhile, this one may just have overridden it.
  for (Clock::time_point set; due != set && due != Clock::time_point::max(); due = due_) {
    set = due;
    const int64_t nanoseconds = due.time_since_epoch() / std::chrono::nanoseconds(1);
    const itimerspec once{.it_value = {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000}};
    ::timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
  }
}

void Alarm::wait() {
  uint64_t rings = 0;
  while (::read(timer_.get(), &rings, sizeof rings) < 0 && errno == EINTR) {
  }
  due_ = Clock::time_point::max();
}

}  // namespace hlod::cache
