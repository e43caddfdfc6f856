// The limits that a verified module stays within. docs/modules.md states the same figures.
#pragma once

#include <cstdint>

#include "runtime/abi/array_type.h"

namespace hlod::hlo {

inline constexpr int kMaxRank = 32;
inline constexpr int kMaxTupleDepth = 64;
inline constexpr int kMaxCallDepth = 256;
/// Bounds a collective's groups when the module gives a formula for them, and not a list.
inline constexpr int64_t kMaxGroupMembers = 4096;
/// Bounds the module's size after inlining: a computation counts once for each place that calls it.
inline constexpr int64_t kMaxInstructions = 20'000'000;
/// Bounds an array's bytes and every attribute's magnitude, so that sums of them cannot overflow.
inline constexpr int64_t kMaxSize = int64_t{1} << 48;

/// Whether an array has at most kMaxSize bytes. An empty dimension counts as 1, since the strides
/// of an empty array must not overflow either.
inline bool fits_size_limit(ElementType element, IntSpan dims) {
  int64_t bytes = byte_size(element);
  for (const int64_t size : dims) {
    if (size != 0 && __builtin_mul_overflow(bytes, size, &bytes)) return false;
  }
  return bytes <= kMaxSize;
}

}  // namespace hlod::hlo
