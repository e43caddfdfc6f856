// The end of some work that another thread does, such as a queued run.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "sdk/pjrt/status.h"

namespace hlod::pjrt {

/// It may be used from many threads. Nothing that it calls may throw.
class Completion {
 public:
  bool is_ready() const { return state_ != State::pending; }
  /// Returns null if the work succeeded, or has not ended.
  const Status* failure() const;

  void wait();
  /// Returns whether it became ready in time.
  bool wait_for(std::chrono::nanoseconds patience);

  /// Calls `listener` once it is ready: on the thread that finishes it, or else right here.
  void then(std::function<void()> listener);
  /// Adds a last step to the work, which nobody who waits can miss. If the work has ended, the step
  /// is taken right here. If it fails, the step is dropped.
  void extend(std::function<void()> step);

  void finish(std::unique_ptr<Status> failure = nullptr);
  /// Makes it fail in a forked child, which lacks the thread that would finish it. That thread may
  /// have held the lock, so nothing takes it any more, and the listeners are not called.
  void orphan();

 private:
  enum class State { pending, finished, orphaned };

  /// Returns false, and leaves `call` alone, if it is ready.
  bool defer(std::vector<std::function<void()>>& list, std::function<void()>& call);

  std::atomic<State> state_ = State::pending;
  std::unique_ptr<Status> failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::function<void()>> steps_, listeners_;
};

/// A null one stands for work that has succeeded.
using Done = std::shared_ptr<Completion>;

inline bool is_ready(const Done& done) { return !done || done->is_ready(); }
inline bool has_succeeded(const Done& done) {
  return !done || (done->is_ready() && !done->failure());
}

}  // namespace hlod::pjrt
