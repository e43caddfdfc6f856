// Tells whether a call of a program should be queued, or run inline on its caller's thread.
//
// Queueing lets the caller work meanwhile, but a caller that only waits pays for waking two
// threads. The plugin cannot give that back when the wait begins: jaxlib asks for an event in the
// same way whether it is about to wait for it, or only to look at it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>

#include "runtime/exec/executable.h"

namespace hlod::pjrt {

/// What is known of how long a program runs. It may be used from many threads.
class Pace {
 public:
  enum class Length {
    brief,   ///< It takes no longer than queueing it would.
    medium,  ///< Queueing pays only if the caller has something else to do.
    lengthy  ///< The cost of queueing does not show.
  };

  explicit Pace(const hlod::Executable& code);

  /// Whether the program is so small that no clock need be read for it.
  bool is_always_brief() const { return is_always_brief_; }
  bool has_loops() const { return has_loops_; }
  /// Whether the program does little more than copy this many bytes. No clock affects the answer.
  bool is_like_copying(int64_t bytes) const;

  /// `count` is the run's largest integer scalar argument. It may be the bound of a loop, so the
  /// time is expected to grow with it.
  Length expect(int64_t count) const;
  void record(std::chrono::nanoseconds time, int64_t count) const;

  /// Returns whether the caller went on to work of its own after the last call.
  bool was_caller_busy() const { return *was_caller_busy_; }
  /// Call this as a call that was not brief returns. It times the thread until caller_is_back().
  void watch_caller() const;

 private:
  bool is_always_brief_, has_loops_;
  double cycles_;  ///< It is infinite if there are loops or handlers, whose work is unknown.
  mutable std::atomic<double> seconds_;  ///< An estimate at first, and then the last run's time.
  mutable std::atomic<int64_t> count_ = 1;
  const std::shared_ptr<std::atomic<bool>> was_caller_busy_ =
      std::make_shared<std::atomic<bool>>(true);
};

/// Call this when a thread starts a run, or asks for a result.
void caller_is_back();

}  // namespace hlod::pjrt
