// An in-memory cache of kernels, in front of the index.
#pragma once

#include <mutex>
#include <string_view>
#include <unordered_map>

#include "cache/records.h"

namespace hlod::cache {

/// Holds the most recently used kernels, so that a compile seldom waits for the index. Thread-safe.
/// It approximates LRU with two generations, and drops the older one when the younger is full.
class KernelMemory {
 public:
  explicit KernelMemory(size_t most_bytes) : most_bytes_(most_bytes) {}

  /// Returns one kernel for each digest, with null for those that it does not hold.
  std::vector<SharedKernel> find(const std::vector<std::string>& digests);
  /// Ignores nulls.
  void put(const std::vector<SharedKernel>& kernels);

 private:
  using Generation = std::unordered_map<std::string_view, SharedKernel>;  // Keyed by digest.

  void add(const SharedKernel& kernel);

  const size_t most_bytes_;
  std::mutex mutex_;
  Generation younger_;
  Generation older_;
  size_t younger_bytes_ = 0;
};

}  // namespace hlod::cache
