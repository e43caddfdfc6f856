#pragma once

#include <algorithm>
#include <cmath>

#include "runtime/kernels/linalg/matrix_math.h"
#include "runtime/kernels/math/widest_vectors.h"

// Householder reflectors I - scale * v * v^H, stored as LAPACK stores them: each v begins with a 1
// that is left out. Matrices are column-major.
namespace hlod::math {

/// Finds the reflector whose adjoint takes `x` to a real multiple of the first axis. Leaves that
/// multiple and the rest of v in `x`, and returns the scale.
///
/// The columns of a rank-deficient matrix shrink step by step until they underflow. All the
/// arithmetic here is wide, so that the reflector is unitary even then.
template <class T>
T make_reflector(T* x, int64_t length) {
  Wide<T> tail = 0;
  for (int64_t i = 1; i < length; ++i) tail += squared_magnitude(widened(x[i]));
  const auto head = widened(x[0]);
  if (tail == 0 && std::imag(head) == 0) return {};
  const Wide<T> norm = std::sqrt(tail + squared_magnitude(head));
  const Wide<T> image = std::signbit(std::real(head)) ? norm : -norm;
  const auto inverse = conjugate(head - image) / squared_magnitude(head - image);
  for (int64_t i = 1; i < length; ++i) x[i] = static_cast<T>(times(widened(x[i]), inverse));
  x[0] = static_cast<Real<T>>(image);
  return static_cast<T>((image - head) / image);
}

template <class T>
void reflect(const T* v, T scale, T* x, int64_t length) {
  with_vectors_for<T>(length, [=] {
    const T amount = times(scale, x[0] + dot<true>(v + 1, x + 1, length - 1));
    x[0] -= amount;
    subtract_scaled(x + 1, amount, v + 1, length - 1);
  });
}

/// Column `j` of a product of reflectors, of which number i starts at `diagonal[i * step]`.
template <class T>
void product_column(const T* diagonal, int64_t step, const T* scales, int64_t count, int64_t j,
                    T* column, int64_t rows) {
  std::fill_n(column, rows, T{});
  column[j] = 1;
  for (int64_t i = std::min(j + 1, count); i-- > 0;) {
    reflect(diagonal + i * step, scales[i], column + i, rows - i);
  }
}

/// The product of the n - 1 reflectors that start just below the diagonal of the square matrix `a`.
/// None of them moves the first axis.
template <class T>
void product_below_diagonal(const T* a, const T* scales, int64_t n, T* product) {
  std::fill_n(product, n, T{});
  product[0] = 1;
  for (int64_t j = 1; j < n; ++j) {
    product[j * n] = 0;
    product_column(a + 1, n + 1, scales, n - 1, j - 1, product + j * n + 1, n - 1);
  }
}

}  // namespace hlod::math
