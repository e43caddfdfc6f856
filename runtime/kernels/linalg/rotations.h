#pragma once

// Givens rotations, which the QR steps of the eigenproblem and the SVD are made of.

#include <cmath>
#include <limits>

#include "runtime/kernels/linalg/matrix_math.h"
#include "runtime/kernels/math/widest_vectors.h"

namespace hlod::math {

/// The Givens rotation that takes (x, y) to (length, 0).
template <class W>
struct Rotation {
  Rotation(W x, W y) {
    constexpr W kSafeSquare = std::numeric_limits<W>::min() / std::numeric_limits<W>::epsilon();
    const W square = x * x + y * y;
    length = std::sqrt(square);
    if (square < kSafeSquare) [[unlikely]] {
      length = std::hypot(x, y);
      if (length == 0) return;
    }
    const W inverse = 1 / length;
    cosine = x * inverse;
    sine = y * inverse;
  }

  /// Rotates the column at `x` with the one after it. Both have `rows` elements.
  template <class T>
  void apply(T* x, int64_t rows) const {
    using R = Real<T>;
    const int64_t count = rows * (sizeof(T) / sizeof(R));  // Both parts of a number rotate alike.
    with_vectors_for(count, [x = reinterpret_cast<R*>(x), count, c = static_cast<R>(cosine),
                             s = static_cast<R>(sine)] { turn(x, x + count, c, s, count); });
  }

  W cosine = 1, sine = 0, length;

 private:
  template <class R>
  static void turn(R* __restrict x, R* __restrict y, R c, R s, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const R old = x[i];
      x[i] = c * old + s * y[i];
      y[i] = c * y[i] - s * old;
    }
  }
};

}  // namespace hlod::math
