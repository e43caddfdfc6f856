// A remote cache, as the daemon uses it. See docs/remote.md.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "cache/artifact.h"

namespace hlod::cache {

/// A cache that many daemons share, in S3, on an HTTP server or in a folder.
///
/// It is thread-safe, and never throws. If the remote is misconfigured, slow, down or damaged, the
/// result is a warning, a bounded wait and a miss. No warning or state contains a secret.
class Remote {
 public:
  /// Reports a problem. It may be called on any thread, until the destructor returns.
  using Warn = std::function<void(std::string_view problem)>;

  struct State {
    std::string url;      ///< Without secrets.
    std::string problem;  ///< Empty while all is well.
    bool read_only = false;
    uint32_t pending_uploads = 0;
    uint64_t uploads = 0;
    uint64_t dropped_uploads = 0;
    uint64_t errors = 0;    ///< Fetches and attempts at an upload that failed.
    uint64_t rejected = 0;  ///< Entries that were damaged, misplaced or not trusted.
    uint64_t skipped = 0;   ///< Fetches skipped while the circuit breaker was open.
  };

  /// Returns at once, and probes the remote in the background.
  Remote(const std::string& url, Warn warn);
  /// Sends the pending uploads, for a limited time. No other call may be in progress.
  ~Remote();

  /// Returns null for a miss or any failure. While it waits, it calls `tick` about every 20 ms,
  /// which may throw to end the wait.
  SharedArtifact fetch(const std::string& key, const std::function<void()>& tick);

  /// Whether an artifact that was fetched earlier, with this origin, would still be accepted. It
  /// reads the key files, but does not contact the remote.
  bool trusts(const std::string& origin);

  /// Queues an upload, which replaces whatever the remote has under that key.
  void upload(const SharedArtifact& artifact);

  /// During the first half second, this waits for the result of the first probe.
  State state() const;

 private:
  struct Parts;

  State initial_;
  std::unique_ptr<Parts> parts_;  // Null if the URL is wrong.
};

}  // namespace hlod::cache
