// Checks on the sizes in an executable, so that a damaged file cannot make the runtime's arithmetic
// overflow.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "runtime/abi/array_type.h"
#include "support/error.h"

namespace hlod {

/// The limit on the elements, steps and distances of one kernel. It is beyond any work that could
/// finish, and leaves room for the small factors in estimates of cost.
inline constexpr int64_t kLargestWork = int64_t{1} << 54;

/// The product of sizes that an executable gave, with an empty one counted as 1. Refuses a negative
/// size, and a product past kLargestWork. `what` is the sizes' owner, such as "a sort".
inline int64_t checked_product(std::string_view what, IntSpan sizes) {
  int64_t result = 1;
  for (const int64_t size : sizes) {
    if (size < 0) refuse("the executable is damaged: {} has a negative size", what);
    if (__builtin_mul_overflow(result, std::max<int64_t>(size, 1), &result) ||
        result > kLargestWork) {
      refuse("the executable has {} that is too large to run", what);
    }
  }
  return result;
}

inline int64_t checked_product(std::string_view what, std::initializer_list<int64_t> sizes) {
  return checked_product(what, IntSpan(sizes));
}

/// The size of a stride or a padding, which may be negative.
inline int64_t magnitude(int64_t distance) {
  return distance < 0 ? -std::max(distance, -INT64_MAX) : distance;
}

}  // namespace hlod
