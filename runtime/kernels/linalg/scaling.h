#pragma once

// Scaling that lets the factorisations work over the whole range of a type.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "runtime/kernels/math/wide.h"

namespace hlod::math {

/// A power of two that moves an array away from both ends of its type's range, so that a
/// factorisation neither overflows nor has its small terms flushed to zero. Most arrays need none.
///
/// The factor is a long double because x87 arithmetic flushes no denormal, going in or coming out.
template <class T>
class Scaling {
  using R = Real<T>;
  using Limits = std::numeric_limits<R>;

 public:
  Scaling() = default;
  Scaling(const T* x, int64_t count) {
    // Magnitudes order as their bits do, with infinity and NaN on top.
    using Bits = std::conditional_t<sizeof(R) == sizeof(int32_t), int32_t, int64_t>;
    Bits top = 0;
    const R* parts = reinterpret_cast<const R*>(x);
    for (int64_t i = 0; i < count * kParts<T>; ++i) {
      top = std::max(top, std::bit_cast<Bits>(parts[i]) & std::numeric_limits<Bits>::max());
    }
    const R largest = std::bit_cast<R>(top);
    is_finite_ = largest <= Limits::max();
    // Scaling down can lose the smallest elements, so it goes no further than sums need.
    if (is_finite_ && largest > Limits::max() * kSmall) twos_ = -kHeadroom;
    if (top != 0 && largest < kSmall) {
      twos_ = -std::ilogb(static_cast<long double>(largest));
    }
  }

  bool is_finite() const { return is_finite_; }

  void apply(T* x, int64_t count) const {
    if (twos_ != 0) multiply(x, count, twos_);
  }

  /// Undoes the scaling in results that are proportional to the array.
  template <class Result>
  void undo(Result* x, int64_t count) const {
    if (twos_ != 0) multiply(x, count, -twos_);
  }

 private:
  template <class Number>
  static constexpr int64_t kParts = sizeof(Number) / sizeof(R);
  static constexpr int kHeadroom = 32;  ///< In bits.
  static constexpr R kSmall = R{1} / (int64_t{1} << kHeadroom);

  template <class Number>
  static void multiply(Number* x, int64_t count, int twos) {
    const long double factor = std::ldexp(1.0L, twos);
    R* parts = reinterpret_cast<R*>(x);
    for (int64_t i = 0; i < count * kParts<Number>; ++i) {
      parts[i] = static_cast<R>(parts[i] * factor);
    }
  }

  int twos_ = 0;
  bool is_finite_ = true;
};

}  // namespace hlod::math
