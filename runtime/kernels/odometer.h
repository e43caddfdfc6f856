#pragma once

// Helpers for counting through a multidimensional index.

#include <cstdint>

#include "runtime/abi/array_type.h"

namespace hlod {

/// Moves `point` to the next index in row-major order. After the last index it wraps round to all
/// zeros and returns false.
inline bool advance(int64_t* point, IntSpan extents) {
  for (size_t axis = extents.size(); axis-- > 0;) {
    if (++point[axis] < extents[axis]) return true;
    point[axis] = 0;
  }
  return false;
}

/// Sets `point` to the index at position `number` in row-major order.
inline void seek(int64_t* point, IntSpan extents, int64_t number) {
  for (size_t axis = extents.size(); axis-- > 0;) {
    if (number < extents[axis]) {
      point[axis] = number;
      number = 0;
    } else {
      point[axis] = number % extents[axis];
      number /= extents[axis];
    }
  }
}

}  // namespace hlod
