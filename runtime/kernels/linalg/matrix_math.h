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

/// The measure by which LAPACK chooses a pivot.
template <class T>
Real<T> pivot_size(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::abs(x);
  return std::abs(std::real(x)) + std::abs(std::imag(x));
}

/// A number that others are to be divided by.
template <class T>
struct Divisor {
  explicit Divisor(T divisor) : value(divisor) {}
  friend T operator/(T x, Divisor divisor) { return x / divisor.value; }

  T value;
};

/// This is Smith's method, which squares nothing and so does not overflow.
template <class R>
struct Divisor<std::complex<R>> {
  explicit Divisor(std::complex<R> z) {
    const R x = z.real(), y = z.imag();
    turn = std::abs(x) >= std::abs(y) ? std::complex<R>(1, -y / x) : std::complex<R>(x / y, -1);
    turned = times(z, turn).real();
  }
  friend std::complex<R> operator/(std::complex<R> z, Divisor divisor) {
    return times(z, divisor.turn) / divisor.turned;
  }

  std::complex<R> turn;  ///< Makes the divisor real.
  R turned;
};

/// A vector of floats or doubles, at any address.
template <class T>
struct Lanes {
  static constexpr int kCount = 32 / sizeof(T);

  static Lanes& at(T* elements, int vector = 0) {
    return reinterpret_cast<Lanes*>(elements)[vector];
  }

  typedef T All [[gnu::vector_size(32), gnu::aligned(sizeof(T))]];
  All all;
};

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

template <template <class> class Made, class Spec, class... More>
std::unique_ptr<Kernel> make_typed(const Spec& spec, More... more) {
  if (spec.batch() == 0 || spec.rows() == 0 || spec.columns() == 0) {
    refuse("the executable is damaged: a matrix is empty");
  }
  switch (static_cast<ElementType>(spec.type())) {
    case ElementType::f32: return std::make_unique<Made<float>>(spec, more...);
    case ElementType::f64: return std::make_unique<Made<double>>(spec, more...);
    case ElementType::c64: return std::make_unique<Made<std::complex<float>>>(spec, more...);
    case ElementType::c128: return std::make_unique<Made<std::complex<double>>>(spec, more...);
    default: refuse("the executable is damaged: a matrix is of no known type");
  }
}

}  // namespace hlod::math
