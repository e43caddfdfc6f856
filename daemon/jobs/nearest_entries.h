#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "cache/cache.h"

namespace hlod::daemon {

/// Finds the earlier entry that a miss is explained by. Safe on any thread.
///
/// A program that recompiles does so in a loop, so its last version is among the last few of its
/// family. Reading those from the cache takes longer than compiling a small module, so they are
/// kept for a few seconds.
class NearestEntries {
 public:
  explicit NearestEntries(cache::Cache& cache) : cache_(cache) {}

  /// What a worker needs to explain a miss: bytes about the owner's nearest earlier entry. They are
  /// empty if there is none, or if the module compiles too quickly to be worth the search.
  std::string find(const cache::Shortcut& missed);

  /// Hears of a shortcut that the cache has been given.
  void add(const cache::Shortcut& shortcut);

 private:
  using Clock = std::chrono::steady_clock;
  using Members = std::vector<std::shared_ptr<const cache::Shortcut>>;  // The newest first.

  struct Family {
    Members members;
    Clock::time_point read;
  };

  Members family_of(const cache::Shortcut& missed);

  cache::Cache& cache_;
  std::mutex mutex_;
  std::map<std::pair<uint32_t, std::string>, Family> families_;  // By owner and family.
};

}  // namespace hlod::daemon
