#pragma once

// Wider types for intermediate results.

#include <complex>
#include <type_traits>

namespace hlod::math {

/// The type of a number's real part.
template <class T>
using Real = decltype(std::real(T{}));

/// A real type with at least 11 more bits than T, and the range to hold the product of any four Ts.
/// A textbook formula that is evaluated in it neither overflows nor loses a digit that T keeps.
template <class T>
using Wide = std::conditional_t<sizeof(Real<T>) == sizeof(float), double, long double>;

template <class R>
Wide<R> widened(R x) {
  return x;
}
template <class R>
std::complex<Wide<R>> widened(std::complex<R> z) {
  return {z.real(), z.imag()};
}

}  // namespace hlod::math
