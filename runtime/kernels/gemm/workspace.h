#pragma once

// The per-thread memory of the matrix multiply, and the limits that its size follows from.

#include <cstdint>
#include <memory>

#include "runtime/kernels/gemm/routines.h"

namespace hlod::gemm {

/// The greatest length of a slice of the contracted axis, in elements and in runs.
inline constexpr int64_t kMostDepth = 1024;
inline constexpr int64_t kMostRuns = 64;
/// How many strips of the left operand are packed, or fetched ahead, together.
inline constexpr int64_t kBandStrips = 8;
/// The distance between packed strips, padded so that they fall into different sets of L1.
inline constexpr int64_t kPackedStrip = (kMostDepth + 10) * kMostTileRows;

/// A thread's buffers for packed operands. Their size does not depend on the operands'.
template <class T>
struct Workspace {
  alignas(64) T right[kMostBlockBytes / sizeof(T)];
  alignas(64) T left[kBandStrips * kPackedStrip];
  const T* pointers[kMostRuns * kMostTileRows];

  static Workspace& of_this_thread() {
    thread_local std::unique_ptr<Workspace> workspace;
    if (!workspace) workspace = std::make_unique_for_overwrite<Workspace>();
    return *workspace;
  }
};

}  // namespace hlod::gemm
