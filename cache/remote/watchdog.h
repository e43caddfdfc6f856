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

/// What an errand and the thread that waits for it tell each other.
class Progress {
 public:
  /// Reports the bytes moved so far. Throws if nobody waits any longer.
  void moved(uint64_t bytes);
  /// What remains is computation, which is sure to end and so is not timed.
  void stop_clock() { timed_ = false; }

 private:
  friend class Watchdog;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<bool> timed_ = true;
  std::atomic<bool> abandoned_ = false;
};

/// Bounds waits for work that cannot be interrupted, such as a call into a hung mount or a name
/// server, by giving it a thread that can be left behind.
class Watchdog {
 public:
  using Tick = std::function<void()>;

  /// Gives abandoned errands a moment to end.
  ~Watchdog();

  /// Gives what `work(Progress&)` gives, and throws only RemoteError and what `tick` throws.
  /// It is a stall if no byte moves for as long as `timeout`, or if bytes only trickle.
  /// `work` may outlive this object, so it must own all that it uses.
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
