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
  /// A deadline of zero is none. `on_wait` is called some 20 times a second while the call waits,
  /// and so never by one that is answered at once. It may throw, to end the call.
  Retry(Seconds deadline, const RetryPolicy& policy, std::function<void()> on_wait = {});

  /// Calls `attempt` until it ends in anything but protocol::Unavailable.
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

  /// Nothing if there is no deadline. Throws Fault::cancelled if it has passed.
  std::optional<Seconds> time_left() const;

  /// For whoever is about to wait: checks the deadline, calls `on_wait` if that is due, and returns
  /// how long to wait at most before the next tick.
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
