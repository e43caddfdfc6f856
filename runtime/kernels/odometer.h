#pragma once

#include <cstdint>

#include "runtime/abi/array_type.h"

namespace hlod {

/// Steps `point` to the next in row-major order. After the last it is all zeros, and gives false.
inline bool advance(int64_t* point, IntSpan extents) {
  for (size_t axis = extents.size(); axis-- > 0;) {
    if (++point[axis] < extents[axis]) return true;
    point[axis] = 0;
  }
  return false;
}

/// Sets `point` to the one with this row-major number.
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
