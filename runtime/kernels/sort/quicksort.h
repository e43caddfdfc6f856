#pragma once

#include <cstdint>

namespace hlod::sorting {

/// A shorter stretch of a row is not worth another thread.
inline constexpr int64_t kShortestShare = 8192;

/// Sorts each dense row of `words` into `sorted`, and leaves junk in `words`. A word is an int32_t
/// or an int64_t. Idle threads help with a long row.
template <class Word>
void sort_words(Word* words, Word* sorted, int64_t rows, int64_t length);

}  // namespace hlod::sorting
