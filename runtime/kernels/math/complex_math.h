#pragma once

// Elementary functions of complex numbers.

#include <cmath>
#include <complex>

#include "runtime/kernels/math/portable_math.h"

namespace hlod::math {

/// The real functions that ComplexMath needs, from the C library.
struct Libm {
  static double exp(double x) { return std::exp(x); }
  static double expm1(double x) { return std::expm1(x); }
  static double log(double x) { return std::log(x); }
  static double log1p(double x) { return std::log1p(x); }
  static double pow(double x, double y) { return std::pow(x, y); }
  static Portable<double>::Wave wave(double x) { return {std::sin(x), std::cos(x)}; }
  static double atan2(double y, double x) { return std::atan2(y, x); }
  static double sinh(double x) { return std::sinh(x); }
  static double cosh(double x) { return std::cosh(x); }
  static double asinh(double x) { return std::asinh(x); }
};

/// The functions of complex numbers, built on the real functions of `F`. The type `W` must hold the
/// product of any four of the arguments' parts.
///
/// Infinities, NaN, the signs of zeros and the sides of branch cuts are those of C99's Annex G.
/// expm1, log1p and logistic take theirs from exp and log. What C leaves open is as in XLA.
template <class W, class F = Portable<W>>
struct ComplexMath {
  using C = std::complex<W>;

  static W abs(C z);
  static C sign(C z);
  static C divide(C a, C b);
  static C sqrt(C z);
  static C rsqrt(C z);

  static C exp(C z);
  static C expm1(C z);
  static C log(C z);
  static C log1p(C z);
  static C logistic(C z);
  static C pow(C base, C exponent);

  static C sin(C z);
  static C cos(C z);
  static C tan(C z);
  static C asin(C z);
  static C acos(C z);
  static C atan2(C y, C x);

  static C sinh(C z);
  static C cosh(C z);
  static C tanh(C z);
  static C asinh(C z);
  static C acosh(C z);
  static C atanh(C z);
};

}  // namespace hlod::math
