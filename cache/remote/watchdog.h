// Timeouts for calls that cannot be interrupted.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "cache/remote/remote_error.h"

namespace hlod::cache::remote {

/// The state that an operation shares with the thread that waits for it.
class Progress {
 public:
  /// Reports the bytes transferred so far. Throws if the operation has been abandoned.
  void moved(uint64_t bytes);
  /// Turns off the timeout, because the rest of the operation only computes, and is sure to end.
  void stop_clock() { timed_ = false; }

 private:
  friend class Watchdog;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<bool> timed_ = true;
  std::atomic<bool> abandoned_ = false;
};

/// Puts a timeout on work that may hang, such as a call into a network mount or a DNS lookup. The
/// work runs on its own thread, which is abandoned if it times out.
class Watchdog {
 public:
  using Tick = std::function<void()>;

  /// Waits briefly for abandoned operations to end.
  ~Watchdog();

  /// Returns the result of `work(Progress&)`. Throws only RemoteError, and whatever `tick` throws.
  /// The work times out if no byte moves for `timeout`, or if bytes move too slowly. `work` may
  /// outlive this object, so it must own everything that it uses.
  template <class Work>
  auto run(Clock::duration timeout, const Tick& tick, Work work) {
    const auto result = std::make_shared<std::invoke_result_t<Work, Progress&>>();
    supervise(timeout, tick,
              [result, work = std::move(work)](Progress& progress) { *result = work(progress); });
    return std::move(*result);
  }

 private:
  struct Operation {
    std::shared_ptr<Progress> progress;
    std::future<void> outcome;
    std::thread thread;
  };

  void supervise(Clock::duration timeout, const Tick& tick, std::function<void(Progress&)> work);
  Operation start(std::function<void(Progress&)> work);
  static void await(const Operation& operation, Clock::duration timeout, const Tick& tick);

  std::mutex mutex_;
  std::list<Operation> abandoned_;
};

}  // namespace hlod::cache::remote
