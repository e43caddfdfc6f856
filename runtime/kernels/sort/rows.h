#pragma once

// Sorts dense rows stably and in place. Element i of every array moves with that of the others.

#include <span>

#include "runtime/kernels/sort/keys.h"

namespace hlod::sorting {

/// Rows are sorted in blocks of up to this many elements, or else one at a time. A block stays in
/// cache, and its positions leave most of a narrow word to the ranks.
inline constexpr int64_t kBlock = 2048;

/// Sorts one block.
void sort_by_keys(std::span<const Key> keys, std::span<const Array> arrays, int64_t rows,
                  int64_t length);

/// Interprets the comparator inside a merge sort.
void sort_by_comparing(const Function& less, std::span<const Array> arrays, int64_t rows,
                       int64_t length);

}  // namespace hlod::sorting
