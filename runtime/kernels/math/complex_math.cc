// The formulas are for finite arguments, and most are from Kahan's "Branch Cuts for Complex
// Elementary Functions". Any other argument goes to the C library. Annex G then makes each part of
// the result a zero, a one, an infinity, a NaN or a multiple of pi / 4, which no host can vary.

#include "runtime/kernels/math/complex_math.h"

#include <algorithm>
#include <cmath>

#include "runtime/kernels/linalg/matrix_math.h"

namespace hlod::math {
namespace {

template <class W>
bool is_finite(std::complex<W> z) {
  return std::isfinite(z.real()) && std::isfinite(z.imag());
}

/// An infinite part outweighs a NaN in the other.
template <class W>
bool is_infinite(std::complex<W> z) {
  return std::isinf(z.real()) || std::isinf(z.imag());
}

// A product with (0, 1) would lose the signs of zeros, and make NaN of an infinity.
template <class W>
std::complex<W> times_i(std::complex<W> z) {
  return {-z.imag(), z.real()};
}
template <class W>
std::complex<W> over_i(std::complex<W> z) {
  return {z.imag(), -z.real()};
}

/// Multiplies by an exponential. One that has overflowed stands for a finite number, so an exact
/// zero stays zero.
template <class W>
W grown(W growth, W x) {
  return (x == 0 ? std::copysign(W{1}, growth) : growth) * x;
}

/// Replaces infinite parts with ones and the other parts with zeros, and keeps their signs.
template <class W>
std::complex<W> direction_of(std::complex<W> z) {
  const auto unit = [](W part) { return std::copysign(W(std::isinf(part)), part); };
  return {unit(z.real()), unit(z.imag())};
}

/// Near the unit circle, the digits of log|z| are in `excess`, which is |z|^2 - 1.
template <class F, class W>
W log_of_magnitude(std::complex<W> z, W excess) {
  return (excess > -0.5 ? F::log1p(excess) : F::log(squared_magnitude(z))) / 2;
}

}  // namespace

template <class W, class F>
W ComplexMath<W, F>::abs(C z) {
  return is_infinite(z) ? INFINITY : std::sqrt(squared_magnitude(z));
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::sign(C z) {
  return z == W{0} ? z : z / abs(z);
}

/// Where both parts come out as NaN, Annex G recovers an infinity or a zero.
template <class W, class F>
std::complex<W> ComplexMath<W, F>::divide(C a, C b) {
  const C usual = times(a, std::conj(b)) / squared_magnitude(b);
  if (!std::isnan(usual.real()) || !std::isnan(usual.imag())) return usual;
  if (b == W{0}) return a * std::copysign(W{INFINITY}, b.real());
  if (is_infinite(b)) return times(a, std::conj(direction_of(b))) * W{0};
  return is_infinite(a) ? times(direction_of(a), std::conj(b)) * W{INFINITY} : usual;
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::sqrt(C z) {
  if (!is_finite(z)) return std::sqrt(z);
  const W x = z.real(), y = z.imag();
  if (z == W{0}) return {0, y};
  const W larger = std::sqrt((std::abs(x) + abs(z)) / 2), smaller = y / (2 * larger);
  return x >= 0 ? C(larger, smaller) : C(std::abs(smaller), std::copysign(larger, y));
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::rsqrt(C z) {
  if (z == W{0}) return {INFINITY, NAN};
  if (is_infinite(z)) return {0, std::copysign(W{0}, -z.imag())};
  return std::conj(sqrt(z)) / abs(z);
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::exp(C z) {
  if (!is_finite(z)) return std::exp(z);
  const W growth = F::exp(z.real());
  const auto [sine, cosine] = F::wave(z.imag());
  if (std::isfinite(growth)) return {growth * cosine, growth * sine};
  const W root = F::exp(z.real() / 2);  // A small sine or cosine may bring a part back in range.
  return {root * cosine * root, grown(root, grown(root, sine))};
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::expm1(C z) {
  if (!std::isfinite(z.imag())) return {NAN, NAN};
  if (!is_finite(z) || z.real() > 1) return exp(z) - W{1};
  const auto [sine, cosine] = F::wave(z.imag());
  const W one_less_cosine = cosine > 0 ? sine * sine / (1 + cosine) : 1 - cosine;
  const W gain = F::expm1(z.real());
  const W growth = gain > -0.5 ? gain + 1 : F::exp(z.real());
  // Adding zero makes expm1(-0) what exp(-0) - 1 is.
  return {gain * cosine - one_less_cosine + 0, growth * sine};
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::log(C z) {
  if (!is_finite(z)) return std::log(z);
  const auto [smaller, larger] = std::minmax({std::abs(z.real()), std::abs(z.imag())});
  return {log_of_magnitude<F>(z, (larger - 1) * (larger + 1) + smaller * smaller),
          F::atan2(z.imag(), z.real())};
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::log1p(C z) {
  const W x = z.real(), y = z.imag();
  if (!is_finite(z) || std::abs(x) > 0.5) return log(C(1 + x, y));
  return {log_of_magnitude<F>(C(1 + x, y), 2 * x + y * y + x * x), F::atan2(y, 1 + x)};
}

/// The exponential is taken on the side where it cannot overflow.
template <class W, class F>
std::complex<W> ComplexMath<W, F>::logistic(C z) {
  if (!(z.real() < 0)) return divide(1, exp(-z) + W{1});
  const C growth = exp(z);
  return divide(growth, growth + W{1});
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::pow(C base, C exponent) {
  if (exponent == W{0} || base == W{1}) return 1;
  if (base == W{0} && exponent.real() > 0 && std::isfinite(exponent.imag())) return 0;
  if (base.imag() == 0 && base.real() > 0 && exponent.imag() == 0 && !std::isnan(exponent.real())) {
    return F::pow(base.real(), exponent.real());
  }
  return exp(exponent * log(base));
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::sin(C z) {
  return is_finite(z) ? over_i(sinh(times_i(z))) : std::sin(z);
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::cos(C z) {
  return is_finite(z) ? cosh(times_i(z)) : std::cos(z);
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::tan(C z) {
  if (!std::isfinite(z.real()) && z.imag() == 0) return {NAN, NAN};
  return is_finite(z) ? over_i(tanh(times_i(z))) : std::tan(z);
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::asin(C z) {
  if (!is_finite(z)) return std::asin(z);
  const C below = sqrt(-z + W{1}), above = sqrt(z + W{1});
  return {F::atan2(z.real(), times(below, above).real()),
          F::asinh(times(std::conj(below), above).imag())};
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::acos(C z) {
  if (!is_finite(z)) return std::acos(z);
  const C below = sqrt(-z + W{1}), above = sqrt(z + W{1});
  return {2 * F::atan2(below.real(), above.real()),
          F::asinh(times(std::conj(above), below).imag())};
}

/// HLO defines it as -i log((x + i y) / sqrt(x^2 + y^2)).
template <class W, class F>
std::complex<W> ComplexMath<W, F>::atan2(C y, C x) {
  const C radius = sqrt(times(x, x) + times(y, y));
  return over_i(log(divide(x + times_i(y), radius)));
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::sinh(C z) {
  if (!is_finite(z)) return std::sinh(z);
  const auto [sine, cosine] = F::wave(z.imag());
  return {F::sinh(z.real()) * cosine, grown(F::cosh(z.real()), sine)};
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::cosh(C z) {
  if (!is_finite(z)) return std::cosh(z);
  const auto [sine, cosine] = F::wave(z.imag());
  return {F::cosh(z.real()) * cosine, grown(F::sinh(z.real()), sine)};
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::tanh(C z) {
  constexpr W kRoundsToOne = 25;
  if (!is_finite(z)) return std::tanh(z);
  const W x = z.real();
  const auto [sine, cosine] = F::wave(z.imag());
  if (std::abs(x) > kRoundsToOne) {
    return {std::copysign(W{1}, x), 4 * sine * cosine * F::exp(-2 * std::abs(x))};
  }
  const W rise = F::sinh(x);
  return C(rise * std::sqrt(1 + rise * rise), sine * cosine) / (rise * rise + cosine * cosine);
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::asinh(C z) {
  return is_finite(z) ? times_i(asin(over_i(z))) : std::asinh(z);
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::acosh(C z) {
  if (!is_finite(z)) return std::acosh(z);
  const C below = sqrt(z - W{1}), above = sqrt(z + W{1});
  return {F::asinh(times(std::conj(below), above).real()),
          2 * F::atan2(below.imag(), above.real())};
}

template <class W, class F>
std::complex<W> ComplexMath<W, F>::atanh(C z) {
  if (!is_finite(z)) return std::atanh(z);
  const W x = std::abs(z.real()), y = z.imag();
  return {std::copysign(F::log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4, z.real()),
          F::atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

template struct ComplexMath<double, Libm>;
template struct ComplexMath<double>;
template struct ComplexMath<long double>;

}  // namespace hlod::math
