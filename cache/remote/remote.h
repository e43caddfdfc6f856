#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "cache/artifact.h"

namespace hlod::cache {

/// A cache that many daemons share, in S3, on an HTTP server or in a folder: see docs/remote.md.
///
/// Safe on any thread, and never failing. A remote that is mistyped, slow, dead or damaged costs a
/// warning, a bounded wait and a miss. No warning or state holds a secret.
class Remote {
 public:
  /// Is called on any thread, until the destructor returns.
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
    uint64_t skipped = 0;   ///< Fetches that the circuit breaker spared.
  };

  /// Returns at once, and probes the remote in the background.
  Remote(const std::string& url, Warn warn);
  /// Flushes uploads, within a bound. No other call may be under way.
  ~Remote();

  /// Gives null for a miss or any failure. While it waits it calls `tick` about every 20 ms, which
  /// may throw to end the wait.
  SharedArtifact fetch(const std::string& key, const std::function<void()>& tick);

  /// Whether an artifact that was fetched earlier, with this origin, would still be accepted. It
  /// reads the key files, but does not contact the remote.
  bool trusts(const std::string& origin);

  /// Returns at once. The upload replaces what the remote has under that key.
  void upload(SharedArtifact artifact);

  /// In the first half second, it waits for the outcome of the probe.
  State state() const;

 private:
  struct Parts;

  State initial_;
  std::unique_ptr<Parts> parts_;  // Null if the URL is wrong.
};

}  // namespace hlod::cache
