// Deadlines, retries and backoff for a client's calls.
#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "client/settings.h"
#include "proto/protocol.h"

namespace hlod::client {

using Seconds = std::chrono::duration<double>;

/// The time and the tries that one call has left.
class Retry {
 public:
  /// A deadline of zero means none. `on_wait` is called about 20 times a second while the call
  /// waits, and never if the answer comes at once. It may throw to end the call.
  Retry(Seconds deadline, const RetryPolicy& policy, std::function<void()> on_wait = {});

  /// Calls `attempt` again, after a pause, each time that it throws protocol::Unavailable.
  template <class Attempt>
  auto run(const Attempt& attempt) {
    for (;;) {
      try {
        return attempt();
      } catch (const protocol::Unavailable& cause) {
        pause_after(cause);
      }
    }
  }

  Seconds elapsed() const { return std::chrono::steady_clock::now() - start_; }

  /// Returns nothing if there is no deadline. Throws Fault::cancelled if it has passed.
  std::optional<Seconds> time_left() const;

  /// Call this before each wait. It checks the deadline, calls `on_wait` if that is due, and
  /// returns the longest time to wait before the next call.
  Seconds tick();

 private:
  void pause_after(const protocol::Unavailable& cause);

  static constexpr Seconds kTickInterval{0.05};

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Seconds deadline_;
  RetryPolicy policy_;
  std::function<void()> on_wait_;
  Seconds next_tick_ = kTickInterval;
  int failures_ = 0;
};

}  // namespace hlod::client
