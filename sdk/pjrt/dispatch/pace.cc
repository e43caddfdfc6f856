#include "sdk/pjrt/dispatch/pace.h"

#include <algorithm>
#include <limits>

namespace hlod::pjrt {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double kSecondsPerCycle = 1 / 3e9;
/// This is more than the estimate for a copy, a transpose or a concatenation, at any level.
constexpr double kCyclesPerByteMoved = 2;
constexpr Seconds kNotWorthTiming = std::chrono::microseconds(5);
/// Waking a runner and then the caller takes 20 to 100 µs.
constexpr Seconds kMedium = std::chrono::microseconds(200);
constexpr Seconds kLengthy = std::chrono::milliseconds(25);
/// A framework spends less than this between a call and the next, or the wait for its result.
constexpr Seconds kOwnWork = std::chrono::microseconds(250);

struct Watch {
  std::shared_ptr<std::atomic<bool>> was_busy;
  std::chrono::steady_clock::time_point start;
};
thread_local Watch watch;

}  // namespace

Pace::Pace(const hlod::Executable& code) {
  const Workload workload = code.workload();
  const bool has_handlers = !code.ffi_targets().empty();
  // Nothing is known of a handler's work, so the size of the arrays stands in for it.
  const int64_t bytes =
      has_handlers ? total_bytes(code.parameters()) + total_bytes(code.results()) : 0;
  const double estimate = (workload.cycles + static_cast<double>(bytes)) * kSecondsPerCycle;
  has_loops_ = workload.has_loops;
  is_always_brief_ = !has_loops_ && estimate < kNotWorthTiming.count();
  const bool is_open_ended = has_loops_ || has_handlers;
  cycles_ = is_open_ended ? std::numeric_limits<double>::infinity() : workload.cycles;
  seconds_ = is_open_ended ? std::max(estimate, kLengthy.count()) : estimate;
}

bool Pace::is_like_copying(int64_t bytes) const {
  return bytes > 0 && cycles_ <= kCyclesPerByteMoved * static_cast<double>(bytes);
}

Pace::Length Pace::expect(int64_t count) const {
  if (is_always_brief_) return Length::brief;
  const double growth = std::max(static_cast<double>(count) / static_cast<double>(count_), 1.0);
  const double seconds = seconds_ * growth;
  if (seconds < kMedium.count()) return Length::brief;
  return seconds < kLengthy.count() ? Length::medium : Length::lengthy;
}

void Pace::record(std::chrono::nanoseconds time, int64_t count) const {
  seconds_.store(Seconds(time).count(), std::memory_order_relaxed);
  count_.store(std::max<int64_t>(count, 1), std::memory_order_relaxed);
}

void Pace::watch_caller() const { watch = {was_caller_busy_, std::chrono::steady_clock::now()}; }

void caller_is_back() {
  Watch& own = watch;
  if (!own.was_busy) return;
  *own.was_busy = std::chrono::steady_clock::now() - own.start > kOwnWork;
  own.was_busy.reset();
}

}  // namespace hlod::pjrt
