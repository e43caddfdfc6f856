#pragma once

#include <cstdint>

#include "runtime/kernels/linalg/matrix_math.h"

// The passes of Stockham's self-sorting FFT.

namespace hlod::fourier {

/// Complex numbers stored as separate arrays of real and imaginary parts, so that vector arithmetic
/// needs no shuffles.
template <class R>
struct Planes {
  R* real;
  R* imag;

  std::complex<R> operator[](int64_t i) const { return {real[i], imag[i]}; }
  void set(int64_t i, std::complex<R> z) const {
    real[i] = z.real();
    imag[i] = z.imag();
  }
  Planes operator+(int64_t i) const { return {real + i, imag + i}; }
};

template <class R>
std::complex<R> times_minus_i(std::complex<R> z) {
  return {z.imag(), -z.real()};
}

/// Transforms kRadix numbers in place. `roots` are the powers of exp(-2 pi i / kRadix).
template <int kRadix, class C>
void butterfly(C (&x)[kRadix], const C (&roots)[kRadix]) {
  if constexpr (kRadix == 2) {
    const C difference = x[0] - x[1];
    x[0] += x[1];
    x[1] = difference;
  } else if constexpr (kRadix == 4) {
    const C even_sum = x[0] + x[2], even_difference = x[0] - x[2];
    const C odd_sum = x[1] + x[3], turned = times_minus_i(x[1] - x[3]);
    x[0] = even_sum + odd_sum;
    x[1] = even_difference + turned;
    x[2] = even_sum - odd_sum;
    x[3] = even_difference - turned;
  } else {
    // Terms j and kRadix - j have conjugate roots, and so share their products.
    constexpr int kPairs = kRadix / 2;
    const C first = x[0];
    C sums[kPairs], turned[kPairs];
#pragma GCC unroll 4
    for (int j = 0; j < kPairs; ++j) {
      sums[j] = x[j + 1] + x[kRadix - 1 - j];
      turned[j] = times_minus_i(x[j + 1] - x[kRadix - 1 - j]);
      x[0] += sums[j];
    }
#pragma GCC unroll 4
    for (int k = 1; k <= kPairs; ++k) {
      C even = first + sums[0] * roots[k].real(), odd = turned[0] * roots[k].imag();
#pragma GCC unroll 4
      for (int j = 1; j < kPairs; ++j) {
        even += sums[j] * roots[(j + 1) * k % kRadix].real();
        odd += turned[j] * roots[(j + 1) * k % kRadix].imag();
      }
      x[k] = even - odd;
      x[kRadix - k] = even + odd;
    }
  }
}

/// One pass over `lanes` interleaved lines of `size`. `done` is the product of earlier radices,
/// and `roots` are the powers of exp(-2 pi i / size).
template <int kRadix, class R>
void pass(Planes<R> from, Planes<R> to, const std::complex<R>* roots, int64_t size, int64_t done,
          int64_t lanes) {
  using C = std::complex<R>;
  const int64_t gap = size / kRadix, count = done * lanes;
  C own_roots[kRadix];
  for (int k = 0; k < kRadix; ++k) own_roots[k] = roots[k * gap];
  for (int64_t at = 0; at < gap; at += done, from = from + count, to = to + count * kRadix) {
    C turns[kRadix];
#pragma GCC unroll 8
    for (int k = 1; k < kRadix; ++k) turns[k] = roots[k * at];
#pragma GCC ivdep
    for (int64_t i = 0; i < count; ++i) {
      C x[kRadix];
#pragma GCC unroll 8
      for (int k = 0; k < kRadix; ++k) x[k] = from[k * gap * lanes + i];
      butterfly(x, own_roots);
      to.set(i, x[0]);
#pragma GCC unroll 8
      for (int k = 1; k < kRadix; ++k) to.set(k * count + i, math::times(x[k], turns[k]));
    }
  }
}

}  // namespace hlod::fourier
