// Deadlines and cancellation for a request that is waiting in the daemon.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "support/error.h"

namespace hlod::daemon {

/// Thrown when one caller stops waiting. The job itself has not failed, and others may still want
/// it.
struct CallerGaveUp : Error {
  explicit CallerGaveUp(const std::string& reason) : Error(Fault::cancelled, reason) {}
};

/// A request that is waiting for an answer. Every wait on its behalf calls `check` periodically.
class Caller {
 public:
  static constexpr std::chrono::milliseconds kCheckInterval{20};
  /// For waits that a thousand callers may share.
  static constexpr std::chrono::milliseconds kLongestCheckInterval{250};

  /// May throw CallerGaveUp. No lock is held while it runs.
  using Tick = std::function<void()>;

  /// A deadline of zero is none.
  explicit Caller(double deadline_seconds, Tick tick = {})
      : deadline_(deadline_seconds), tick_(std::move(tick)) {}

  /// Throws CallerGaveUp if the deadline has passed, or if the tick throws it.
  void check() const {
    if (deadline_.count() > 0 && std::chrono::steady_clock::now() - start_ >= deadline_) {
      throw CallerGaveUp(fmt::format("the deadline of {:g} s passed", deadline_.count()));
    }
    if (tick_) tick_();
  }

  /// `lock` is held again when this returns or throws.
  template <class Ready>
  void wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
            const Ready& ready, std::chrono::milliseconds interval = kCheckInterval) const {
    while (!changed.wait_for(lock, interval, ready)) {
      lock.unlock();
      try {
        check();
      } catch (...) {
        lock.lock();
        throw;
      }
      lock.lock();
    }
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::duration<double> deadline_;
  Tick tick_;
};

}  // namespace hlod::daemon
