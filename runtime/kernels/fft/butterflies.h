#pragma once

#include <cstdint>
#include <cstring>

#include "runtime/kernels/fft/lines.h"
#include "runtime/kernels/linalg/matrix_math.h"

// The passes of Stockham's self-sorting FFT.

namespace hlod::fourier {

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
#pragma GCC unroll 8
    for (int j = 0; j < kPairs; ++j) {
      sums[j] = x[j + 1] + x[kRadix - 1 - j];
      turned[j] = times_minus_i(x[j + 1] - x[kRadix - 1 - j]);
      x[0] += sums[j];
    }
#pragma GCC unroll 8
    for (int k = 1; k <= kPairs; ++k) {
      C even = first + sums[0] * roots[k].real(), odd = turned[0] * roots[k].imag();
#pragma GCC unroll 8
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
/// and `roots` are the powers of exp(-2 pi i / size). The last pass turns nothing.
template <int kRadix, bool kIsLast, class R>
void pass(Planes<R> from, Planes<R> to, const std::complex<R>* roots, int64_t size, int64_t done,
          int64_t lanes) {
  using C = std::complex<R>;
  const int64_t gap = size / kRadix, count = done * lanes;
  C own_roots[kRadix];
  for (int k = 0; k < kRadix; ++k) own_roots[k] = roots[k * gap];
  for (int64_t at = 0; at < gap; at += done, from = from + count, to = to + count * kRadix) {
    C turns[kRadix];
#pragma GCC unroll 16
    for (int k = 1; k < kRadix; ++k) turns[k] = roots[k * at];
#pragma GCC ivdep
    for (int64_t i = 0; i < count; ++i) {
      C x[kRadix];
#pragma GCC unroll 16
      for (int k = 0; k < kRadix; ++k) x[k] = from[k * gap * lanes + i];
      butterfly(x, own_roots);
      to.set(i, x[0]);
#pragma GCC unroll 16
      for (int k = 1; k < kRadix; ++k) {
        to.set(k * count + i, kIsLast ? x[k] : math::times(x[k], turns[k]));
      }
    }
  }
}

/// The cost of a butterfly grows with its radix. Beyond this one, a convolution is quicker.
inline constexpr int kLargestRadix = 127;

/// Does the same as `butterfly` and the turns after it, for an odd radix that is known only now.
/// `V` is R, or a vector of them. The inputs are `in_step` apart, and the outputs `out_step`.
template <class V, class R>
void any_butterfly(int radix, Planes<R> from, int64_t in_step, Planes<R> to, int64_t out_step,
                   const std::complex<R>* roots, const std::complex<R>* turns) {
  struct Pair {
    V real, imag;
  };
  const auto get = [&](int k) {
    Pair z;
    std::memcpy(&z.real, from.real + k * in_step, sizeof(V));
    std::memcpy(&z.imag, from.imag + k * in_step, sizeof(V));
    return z;
  };
  const auto put = [&](int k, const Pair& z) {
    std::memcpy(to.real + k * out_step, &z.real, sizeof(V));
    std::memcpy(to.imag + k * out_step, &z.imag, sizeof(V));
  };
  const auto put_turned = [&](int k, const Pair& z) {
    const R c = turns[k].real(), s = turns[k].imag();
    put(k, {z.real * c - z.imag * s, z.real * s + z.imag * c});
  };
  const int pairs = radix / 2;
  const Pair first = get(0);
  Pair total = first, sums[kLargestRadix / 2], turned[kLargestRadix / 2];
  for (int j = 0; j < pairs; ++j) {
    const Pair a = get(j + 1), b = get(radix - 1 - j);
    sums[j] = {a.real + b.real, a.imag + b.imag};
    turned[j] = {a.imag - b.imag, b.real - a.real};
    total = {total.real + sums[j].real, total.imag + sums[j].imag};
  }
  put(0, total);
  for (int k = 1; k <= pairs; ++k) {
    Pair even = first, odd{};
    for (int j = 0, power = k; j < pairs; ++j, power += power < radix - k ? k : k - radix) {
      const R c = roots[power].real(), s = roots[power].imag();
      even = {even.real + sums[j].real * c, even.imag + sums[j].imag * c};
      odd = {odd.real + turned[j].real * s, odd.imag + turned[j].imag * s};
    }
    put_turned(k, {even.real - odd.real, even.imag - odd.imag});
    put_turned(radix - k, {even.real + odd.real, even.imag + odd.imag});
  }
}

/// Does the same as `pass`, for any odd radix up to kLargestRadix.
template <class R>
void any_pass(int radix, Planes<R> from, Planes<R> to, const std::complex<R>* roots, int64_t size,
              int64_t done, int64_t lanes) {
  typedef R Wide [[gnu::vector_size(64)]];
  typedef R Narrow [[gnu::vector_size(32)]];
  const bool has_wide = host_isa() == Isa::avx512;
  const int64_t gap = size / radix, count = done * lanes;
  std::complex<R> own_roots[kLargestRadix], turns[kLargestRadix];
  for (int k = 0; k < radix; ++k) own_roots[k] = roots[k * gap];
  for (int64_t at = 0; at < gap; at += done, from = from + count, to = to + count * radix) {
    for (int k = 1; k < radix; ++k) turns[k] = roots[k * at];
    int64_t i = 0;
    const auto go_on_with = [&]<class V>(const V*) {
      for (constexpr int64_t kWidth = sizeof(V) / sizeof(R); i + kWidth <= count; i += kWidth) {
        any_butterfly<V>(radix, from + i, gap * lanes, to + i, count, own_roots, turns);
      }
    };
    if (has_wide) go_on_with(static_cast<Wide*>(nullptr));
    go_on_with(static_cast<Narrow*>(nullptr));
    go_on_with(static_cast<R*>(nullptr));
  }
}

}  // namespace hlod::fourier
