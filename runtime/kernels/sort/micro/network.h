#pragma once

// Batcher's bitonic sorting network, on words that are held in vector registers. Each step is done
// to all the vectors before the next, so that its instructions do not wait for each other.

#include "runtime/kernels/sort/micro/words.h"

namespace hlod::sorting {
namespace {

/// Orders each pair of words whose positions differ by the bits `kBits`. If that pairs different
/// lanes of two vectors, the higher words stay in the lanes of the lower. That reverses every
/// vector in the upper half of a merge, which the later steps do not mind.
template <class Word, int kBits, int kVectors>
[[gnu::always_inline]] inline void order_pairs(Vector<Word> (&v)[kVectors]) {
  constexpr int kLaneBits = kBits % kLanes<Word>, kVectorBits = kBits / kLanes<Word>;
  constexpr auto kLowOrHigh = [](int lane) {
    return lane < (lane ^ kLaneBits) ? lane : lane + kLanes<Word>;
  };
#pragma GCC unroll 16
  for (int i = 0; i < kVectors; ++i) {
    const int partner = i ^ kVectorBits;
    if (partner < i) continue;
    const Vector<Word> a = v[i], b = swap_lanes<Word, kLaneBits>(v[partner]);
    const Vector<Word> low = a < b ? a : b, high = a < b ? b : a;
    v[partner] = high;
    v[i] = kVectorBits == 0 ? shuffle<Word, kLowOrHigh>(low, high) : low;
  }
}

/// Sorts each group of `kSize` words, which rises and then falls, or is a rotation of such a one.
template <class Word, int kSize, int kVectors>
[[gnu::always_inline]] inline void merge_groups(Vector<Word> (&v)[kVectors]) {
  if constexpr (kSize > 1) {
    order_pairs<Word, kSize / 2>(v);
    merge_groups<Word, kSize / 2>(v);
  }
}

/// Sorts each group of `kSize` words, which is a power of two.
template <class Word, int kSize, int kVectors>
[[gnu::always_inline]] inline void sort_groups(Vector<Word> (&v)[kVectors]) {
  if constexpr (kSize > 1) {
    sort_groups<Word, kSize / 2>(v);
    order_pairs<Word, kSize - 1>(v);
    merge_groups<Word, kSize / 2>(v);
  }
}

}  // namespace
}  // namespace hlod::sorting
