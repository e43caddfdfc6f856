#pragma once

// Givens rotations, which the QR steps of the eigenproblem and the SVD are made of.

#include <cmath>
#include <limits>

#include "runtime/kernels/linalg/matrix_math.h"
#include "runtime/kernels/math/widest_vectors.h"

namespace hlod::math {

/// The Givens rotation that takes (x, y) to (image, 0). As in LAPACK, its cosine is not negative.
template <class W>
struct Rotation {
  Rotation(W x, W y) {
    constexpr W kSafeSquare = std::numeric_limits<W>::min() / std::numeric_limits<W>::epsilon();
    const W square = x * x + y * y;
    image = std::sqrt(square);
    if (square < kSafeSquare) [[unlikely]] {
      image = std::hypot(x, y);
      if (image == 0) return;
    }
    if (x < 0) image = -image;
    const W inverse = 1 / image;
    cosine = x * inverse;
    sine = y * inverse;
  }

  /// Rotates two columns of a column-major square matrix.
  template <class T>
  void apply(T* matrix, int64_t rows, int64_t first, int64_t second) const {
    using R = Real<T>;
    const int64_t count = rows * (sizeof(T) / sizeof(R));  // Both parts of a number rotate alike.
    R* parts = reinterpret_cast<R*>(matrix);
    with_vectors_for<R>(
        count, [x = parts + first * count, y = parts + second * count, count,
                c = static_cast<R>(cosine), s = static_cast<R>(sine)] { turn(x, y, c, s, count); });
  }

  W cosine = 1, sine = 0, image;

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

/// A run of rows of a bidiagonal or tridiagonal matrix, seen from either end. A QR step starts at
/// row 0, and makes the last coupling small. It is most accurate if it runs towards the smaller
/// end.
template <class W>
struct Chain {
  /// In the whole matrix, couplings[i] is between diagonal[i] and diagonal[i + 1].
  Chain(W* diagonal, W* couplings, int64_t from, int64_t to)
      : start(from),
        step(to > from ? 1 : -1),
        last(std::abs(to - from)),
        d_(diagonal + from),
        e_(couplings + from - (to < from)) {}

  W& d(int64_t i) const { return d_[i * step]; }
  W& e(int64_t i) const { return e_[i * step]; }
  /// The number of row i in the whole matrix.
  int64_t row(int64_t i) const { return start + i * step; }

  int64_t start, step, last;

 private:
  W *d_, *e_;
};

}  // namespace hlod::math
