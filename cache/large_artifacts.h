// Keeps the large executables that are in demand, as sealed files.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>

#include "cache/artifact.h"

namespace hlod::cache {

/// The ranks of a job ask for one executable within seconds of each other. With this, it is read
/// and checked once, and they all map the same pages. Thread-safe.
class LargeArtifacts {
 public:
  /// Calls `read` unless it has the artifact already. `version` must change whenever the stored
  /// entry does.
  SharedArtifact find(const std::string& version, const std::function<SharedArtifact()>& read);

  /// Lets go of those that nobody has asked for lately.
  void release_unused();

 private:
  using Clock = std::chrono::steady_clock;

  struct Kept {
    SharedArtifact artifact;
    std::atomic<Clock::time_point> last_used;
  };

  SharedArtifact find_kept(const std::string& version);
  void keep(const std::string& version, const SharedArtifact& artifact);

  std::array<std::mutex, 16> reading_;  // By the hash of a version.
  std::shared_mutex mutex_;
  std::unordered_map<std::string, Kept> kept_;
};

}  // namespace hlod::cache
