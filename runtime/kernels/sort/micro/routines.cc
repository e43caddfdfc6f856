// This file is compiled once for each instruction set.

#include "runtime/kernels/sort/routines.h"

#include "runtime/kernels/sort/micro/network.h"

namespace hlod::sorting {
namespace {

/// Half of the vector registers hold words, and the rest are left for temporaries.
constexpr int kMostVectors = kVectorBytes == 64 ? 16 : 8;

template <class Word>
constexpr int kLongestShort = kMostVectors * kLanes<Word>;

/// Uses the smallest network, of `kSize` words or more, that holds a row. A small one would leave
/// the processor idle, so it takes several rows at once, and at the end it repeats the last.
template <class Word, int kSize>
[[gnu::noinline]] void sort_short(const Word* from, Word* to, int64_t rows, int64_t length) {
  if constexpr (kSize < kLongestShort<Word>) {
    if (length > kSize) return sort_short<Word, 2 * kSize>(from, to, rows, length);
  }
  constexpr int kEach = (kSize + kLanes<Word> - 1) / kLanes<Word>;
  constexpr int kVectors = kEach < kMostVectors / 2 ? kMostVectors / 2 : kEach;
  for (int64_t first = 0; first < rows; first += kVectors / kEach) {
    const auto row_of = [&](int i) {
      return first + i / kEach < rows ? first + i / kEach : rows - 1;
    };
    Vector<Word> v[kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      const int column = i % kEach * kLanes<Word>;
      const Word* at = from + row_of(i) * length + column;
      v[i] = i % kEach < kEach / 2 ? load(at) : load(at, length - column);
    }
    sort_groups<Word, kSize>(v);
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      const int column = i % kEach * kLanes<Word>;
      Word* at = to + row_of(i) * length + column;
      i % kEach < kEach / 2 ? store(at, v[i]) : store(at, v[i], length - column);
    }
  }
}

/// Fills `to` from both ends. Each step writes its words at both, and keeps those that belong
/// there, so it needs no branch. Single words go first, which leaves a gap of whole vectors.
template <class Word>
int64_t partition(const Word* from, Word* to, int64_t count, Word pivot) {
  constexpr int kStep = kLanes<Word>;
  int64_t lows = 0, left = count;  // The gap is [lows, lows + left).
  for (const int64_t whole = kVectorBytes > 16 ? count / kStep * kStep : 0; left > whole; --left) {
    const Word word = *from++;
    to[lows] = to[lows + left - 1] = word;
    lows += word < pivot;
  }
#ifdef __AVX2__
  for (; left > 0; left -= kStep, from += kStep) {
    Vector<Word> words = load(from);
    const int more = split(words, pivot);
    store(to + lows, words);
    store(to + lows + left - kStep, words);
    lows += more;
  }
#endif
  return lows;
}

template <class Word>
constexpr WordRoutines<Word> kRoutines = {kLongestShort<Word>, sort_short<Word, 2>,
                                          partition<Word>};

}  // namespace

const Routines HLOD_ROUTINES = {kRoutines<int32_t>, kRoutines<int64_t>};

}  // namespace hlod::sorting
