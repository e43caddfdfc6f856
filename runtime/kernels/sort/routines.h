#pragma once

// The inner loops of a sort, which are compiled once for each instruction set. They sort words,
// which are signed integers of 32 or 64 bits. Equal words cannot be told apart, so every
// instruction set gives the same result.

#include <cstdint>

namespace hlod::sorting {

template <class Word>
struct WordRoutines {
  /// The most words that `sort_short` takes in a row.
  int64_t longest_short;
  /// Sorts each of some dense rows. `to` may equal `from`.
  void (*sort_short)(const Word* from, Word* to, int64_t rows, int64_t length);
  /// Copies the words below `pivot` to the start of `to`, and the others after them. Returns how
  /// many were below.
  int64_t (*partition)(const Word* from, Word* to, int64_t count, Word pivot);
};

struct Routines {
  WordRoutines<int32_t> narrow;
  WordRoutines<int64_t> wide;
};

extern const Routines portable_routines, avx2_routines, avx512_routines;

}  // namespace hlod::sorting
