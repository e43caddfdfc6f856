// The hits that have yet to be written to the index.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>

#include "cache/records.h"

namespace hlod::cache {

/// A stack that any thread may push on without a lock.
class HitLog {
 public:
  ~HitLog() {
    std::map<std::string, Use> unwritten;
    move_into(unwritten);
  }

  void add(const std::string& key) {
    // Only a disk that hangs lets this many pile up. Hits go on, uncounted.
    constexpr int64_t kMostHits = 1 << 18;
    if (count_ >= kMostHits) return;
    ++count_;
    auto* hit = new Hit{key, timestamp(), latest_};
    while (!latest_.compare_exchange_weak(hit->earlier, hit)) {
    }
  }

  /// Returns how many there were.
  int64_t move_into(std::map<std::string, Use>& uses) {
    int64_t moved = 0;
    for (std::unique_ptr<Hit> hit(latest_.exchange(nullptr)); hit; hit.reset(hit->earlier)) {
      Use& use = uses[hit->key];
      ++use.hits;
      use.last = std::max(use.last, hit->time);
      ++moved;
    }
    count_ -= moved;
    return moved;
  }

 private:
  struct Hit {
    std::string key;
    int64_t time;
    Hit* earlier;
  };

  std::atomic<Hit*> latest_ = nullptr;
  std::atomic<int64_t> count_ = 0;
};

}  // namespace hlod::cache
