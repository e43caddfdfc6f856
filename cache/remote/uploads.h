// Uploads to a remote cache.
#pragma once

#include <condition_variable>
#include <deque>
#include <vector>

#include "cache/remote/backends/backend.h"
#include "cache/remote/remote.h"

namespace hlod::cache::remote {

/// Sends entries in the background, from a bounded queue that outlasts a short outage. It ignores
/// the circuit breaker of Downloads, because a remote that is too slow to wait for may still be
/// worth filling.
class Uploads {
 public:
  Uploads(SharedBackend backend, Watchdog& watchdog, Remote::Warn warn,
          std::function<void()> on_success);
  /// Sends what is queued, until the remote stops responding or the flush timeout passes.
  ~Uploads();

  void add(const SharedArtifact& artifact);
  void add_to(Remote::State& state);

 private:
  struct Upload {
    SharedArtifact artifact;
    int tries_left;
    uint64_t sent_before = 0;  // The value of `sent_` when this try began.
  };

  void send_until_closed();
  std::optional<Upload> next();
  std::optional<RemoteError> send(const SharedArtifact& artifact);
  void settle(Upload upload, const std::optional<RemoteError>& error);

  const SharedBackend backend_;
  Watchdog& watchdog_;
  const Remote::Warn warn_;
  const std::function<void()> on_success_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Upload> queue_;
  uint32_t pending_ = 0;  // Queued or being sent.
  uint64_t pending_bytes_ = 0;
  int failures_ = 0;  // Consecutive failures.
  Clock::time_point backoff_until_;
  std::string problem_;  // From the latest attempt.
  uint64_t sent_ = 0;
  uint64_t dropped_ = 0;
  uint64_t errors_ = 0;
  bool closing_ = false;
  std::atomic<Clock::time_point> give_up_at_ = Clock::time_point::max();

  std::vector<std::thread> senders_;
};

}  // namespace hlod::cache::remote
