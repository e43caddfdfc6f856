// Small operations on lists of dimension numbers.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <numeric>

#include "runtime/abi/array_type.h"

// Small operations on lists of dimension numbers.

namespace hlod {

inline bool contains(IntSpan list, int64_t item) {
  return std::ranges::find(list, item) != list.end();
}

/// `item` must be in the list.
inline int64_t position_in(IntSpan list, int64_t item) {
  return std::ranges::find(list, item) - list.begin();
}

/// Returns `count` consecutive numbers, starting at `first`.
inline Ints counting(int64_t count, int64_t first = 0) {
  Ints list(count);
  std::iota(list.begin(), list.end(), first);
  return list;
}

inline Ints joined(std::initializer_list<Ints> lists) {
  Ints whole;
  for (const Ints& list : lists) whole.insert(whole.end(), list.begin(), list.end());
  return whole;
}

/// Returns the dimensions below `rank` that are not in `taken`.
inline Ints other_dims(int rank, IntSpan taken) {
  Ints rest = counting(rank);
  std::erase_if(rest, [&](int64_t dim) { return contains(taken, dim); });
  return rest;
}

inline Ints picked(IntSpan list, IntSpan positions) {
  Ints items;
  for (const int64_t position : positions) items.push_back(list[position]);
  return items;
}

inline Ints inverse(IntSpan permutation) {
  Ints back(permutation.size());
  for (size_t i = 0; i < back.size(); ++i) back[permutation[i]] = static_cast<int64_t>(i);
  return back;
}

}  // namespace hlod
