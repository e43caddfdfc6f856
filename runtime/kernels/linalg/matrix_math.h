#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <memory>
#include <numeric>

#include "runtime/abi/element_type.h"
#include "runtime/abi/kernel.h"
#include "runtime/kernels/math/wide.h"
#include "support/error.h"

// The vector arithmetic of the factorisations, written once for real and complex elements.
namespace hlod::math {

template <class T>
T conjugate(T x) {
  return x;
}
template <class R>
std::complex<R> conjugate(std::complex<R> x) {
  return std::conj(x);
}

/// Unlike std::complex's product, this one has no branch for infinities, so loops vectorise.
template <class T>
T times(T x, T y) {
  return x * y;
}
template <class R>
std::complex<R> times(std::complex<R> x, std::complex<R> y) {
  return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
}

template <class T>
Real<T> squared_magnitude(T x) {
  return std::real(times(conjugate(x), x));
}

/// Returns NaN, in both parts if T is complex.
template <class T>
void fill_with_nan(T* x, int64_t count) {
  std::fill_n(x, count, times(T(NAN), T(1)));
}

/// This is inlined because, for a small matrix, a call would take longer than the sum.
template <bool conjugated, class T>
[[gnu::always_inline]] inline T short_dot(const T* x, const T* y, int64_t count) {
  constexpr int kLanes = 64 / sizeof(T);
  const auto term = [&](int64_t i) { return times(conjugated ? conjugate(x[i]) : x[i], y[i]); };
  T total{};
  int64_t i = 0;
  if (count >= kLanes) {
    T lanes[kLanes] = {};
    for (; i + kLanes <= count; i += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += term(i + lane);
    }
    total = std::accumulate(lanes, lanes + kLanes, total);
  }
  for (; i < count; ++i) total += term(i);
  return total;
}

/// Returns the sum of x * y, or of conj(x) * y. A long sum is made of short ones that are added in
/// a wider type, so that its rounding error does not grow with its length.
template <bool conjugated, class T>
[[gnu::always_inline]] inline T dot(const T* x, const T* y, int64_t count) {
  constexpr int64_t kShort = 1024;
  if (count <= kShort) return short_dot<conjugated>(x, y, count);
  auto total = widened(T{});
  for (int64_t i = 0; i < count; i += kShort) {
    total += widened(short_dot<conjugated>(x + i, y + i, std::min(kShort, count - i)));
  }
  return static_cast<T>(total);
}

/// y -= scale * x
template <class T>
void subtract_scaled(T* __restrict y, T scale, const T* __restrict x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] -= times(scale, x[i]);
}

template <template <class> class Made, class Spec>
std::unique_ptr<Kernel> make_typed(const Spec& spec) {
  switch (static_cast<ElementType>(spec.type())) {
    case ElementType::f32: return std::make_unique<Made<float>>(spec);
    case ElementType::f64: return std::make_unique<Made<double>>(spec);
    case ElementType::c64: return std::make_unique<Made<std::complex<float>>>(spec);
    case ElementType::c128: return std::make_unique<Made<std::complex<double>>>(spec);
    default: refuse("the executable is damaged: a matrix is of no known type");
  }
}

}  // namespace hlod::math
