// Downloads from a remote cache.
#pragma once

#include <condition_variable>

#include "cache/remote/backends/backend.h"
#include "cache/remote/remote.h"

namespace hlod::cache::remote {

/// Fetches entries, behind a circuit breaker.
///
/// One timeout, or three transient errors in a row, opens the breaker, and fetches then miss at
/// once. Only a background probe closes it again, so no compile waits to find out whether the
/// remote is back.
class Downloads {
 public:
  Downloads(SharedBackend backend, Watchdog& watchdog, Remote::Warn warn);
  ~Downloads();

  SharedArtifact fetch(const std::string& key, const Watchdog::Tick& tick);
  /// Whether an entry of this origin would be accepted if it were downloaded now.
  bool trusts(const std::string& origin);
  /// Records that an upload has succeeded, which shows that the remote exists.
  void note_upload();
  void add_to(Remote::State& state);

 private:
  SharedArtifact download(const std::string& key, const Watchdog::Tick& tick);
  void probe_while_failing();
  std::optional<RemoteError> probe();
  void record(const std::optional<RemoteError>& error);

  const SharedBackend backend_;
  Watchdog& watchdog_;
  const Remote::Warn warn_;
  const Clock::time_point start_ = Clock::now();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<RemoteError> last_error_;  // From the latest fetch or probe.
  bool has_outcome_ = false;
  bool breaker_open_ = false;
  int transient_errors_ = 0;  // In consecutive fetches.
  int probes_ = 0;            // Since a fetch last worked.
  uint64_t errors_ = 0;
  uint64_t rejected_ = 0;
  uint64_t skipped_ = 0;
  std::atomic<bool> closing_ = false;
  std::atomic<bool> keys_are_local_ = false;

  std::thread prober_;
};

}  // namespace hlod::cache::remote
