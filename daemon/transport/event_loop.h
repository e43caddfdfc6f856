// Runs handlers when their descriptors become readable.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "support/descriptor.h"

namespace hlod::daemon {

/// A few threads wait on one epoll set, and each handles the event that woke it. So work never
/// changes threads, which would cost a wake-up. A handler may block, once it has called
/// about_to_block: its thread then leaves the loop for a while, and another takes its place.
class EventLoop {
 public:
  using Handler = std::function<void()>;

  EventLoop();
  /// Waits for the handlers that are running.
  ~EventLoop();

  /// Has `handler` called once, when `descriptor` is readable or hung up. Until then, both must
  /// last. Throws if the kernel has no room to watch one more.
  void watch(int descriptor, Handler& handler);
  /// Call this before closing a descriptor of which another process may hold a copy.
  void forget(int descriptor);

  /// Whether every thread is blocked, and no other could be started.
  bool is_stalled() const { return available_ == 0; }

 private:
  void add_thread();
  void run_thread();
  bool rejoin();

  Descriptor epoll_;
  Descriptor stop_;
  std::atomic<int> available_ = 0;  // The threads that are not blocked.

  /// Orders a handler after the call that watched its descriptor. The kernel does so too, but
  /// ThreadSanitizer cannot see that.
  std::mutex handover_;
  std::mutex mutex_;
  std::condition_variable thread_ended_;
  int threads_ = 0;
};

}  // namespace hlod::daemon
