// What the compiler and the runtime agree on about Kernel::cycles().
#pragma once

#include <algorithm>
#include <cstdint>

namespace hlod {

/// The cost of a loop that is compiled whole into one kernel, and so may make any number of trips.
inline constexpr int64_t kCyclesOfLoop = -1;

/// The least work to hand to another thread, where there are few. That costs about a microsecond,
/// and the other's cache is cold.
inline constexpr int64_t kCyclesPerChunk = 15'000;
/// Less work than this is never shared.
inline constexpr int64_t kFewestSharedCycles = 8'000;

/// Most of the cost of sharing a step is paid once, however many threads take part. So the more
/// there are, the smaller a chunk may be.
constexpr int64_t cycles_per_chunk(int64_t threads) {
  return std::clamp<int64_t>(2 * kCyclesPerChunk / threads, 1'000, kCyclesPerChunk);
}

/// How many chunks so much work falls into.
constexpr int64_t count_chunks(int64_t units, int64_t cycles, int64_t threads) {
  if (cycles < kFewestSharedCycles) return 1;
  return std::max<int64_t>(std::min(cycles / cycles_per_chunk(threads), units), 1);
}

}  // namespace hlod
