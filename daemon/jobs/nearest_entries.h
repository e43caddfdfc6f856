// Finds the earlier entry to compare a miss with. See docs/why.md.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "cache/cache.h"

namespace hlod::daemon {

/// Searches a user's shortcuts for the module that is most like one that missed. Thread-safe.
///
/// A family is the set of modules with the same ops and wiring. A program that keeps recompiling
/// does so in a loop, so its previous version is among the latest few of its family. Reading those
/// from the cache takes longer than compiling a small module, so they are kept in memory for a few
/// seconds.
class NearestEntries {
 public:
  explicit NearestEntries(cache::Cache& cache) : cache_(cache) {}

  /// Returns the user's nearest earlier entry, as a serialized why::Subject. Returns "" if there is
  /// none, or if the module compiles too quickly to be worth the search.
  std::string find(const cache::Shortcut& missed);

  /// Call this for each shortcut that is put into the cache.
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
