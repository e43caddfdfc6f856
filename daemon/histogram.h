// A Prometheus histogram of durations.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace hlod::daemon {

/// Any thread may record into it, without a lock.
struct Histogram {
  static constexpr std::array kBounds = {1e-4, 3e-4, 1e-3, 3e-3, 0.01,  0.03,  0.1,   0.3,
                                         1.0,  3.0,  10.0, 30.0, 100.0, 300.0, 1000.0};

  void record(double seconds) {
    ++counts[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()];
    nanoseconds += static_cast<uint64_t>(seconds * 1e9);
  }

  std::array<std::atomic<uint64_t>, kBounds.size() + 1> counts{};  ///< The last has no bound.
  std::atomic<uint64_t> nanoseconds = 0;
};

}  // namespace hlod::daemon
