#include "runtime/kernels/interpreter/inexact_primitives.h"

#include <cmath>
#include <complex>
#include <limits>

#include "runtime/kernels/interpreter/lanes.h"
#include "runtime/kernels/linalg/matrix_math.h"
#include "runtime/kernels/math/complex_math.h"
#include "runtime/kernels/math/portable_math.h"

namespace hlod {
namespace {

/// Flushes a denormal to zero by hand. The x87 unit does not flush, and some C library functions
/// detect a denormal by its bits and then scale it, which goes wrong if the processor reads it as
/// zero.
template <class T>
T flushed(T x) {
  return std::abs(x) < std::numeric_limits<T>::min() ? std::copysign(T{0}, x) : x;
}
template <class R>
std::complex<R> flushed(std::complex<R> z) {
  return {flushed(z.real()), flushed(z.imag())};
}

/// Applies a function of Wide numbers, and rounds its result.
template <auto kFunction, class T, class... More>
auto apply_wide(T x, More... more) {
  const auto exact = kFunction(math::widened(flushed(x)), math::widened(flushed(more))...);
  constexpr bool kIsReal = std::is_floating_point_v<decltype(exact)>;
  return flushed(static_cast<std::conditional_t<kIsReal, math::Real<T>, T>>(exact));
}

template <class T, auto kFunction>
constexpr bool kIsUnary = std::is_invocable_v<decltype(kFunction), decltype(math::widened(T{}))>;

template <class T, auto kFunction>
Primitive computed_wide() {
  if constexpr (kIsUnary<T, kFunction>) {
    return lanewise<T>([](T x) { return apply_wide<kFunction>(x); });
  } else {
    return lanewise<T>([](T x, T y) { return apply_wide<kFunction>(x, y); });
  }
}

/// Whether a double holds the product of any four such parts.
bool is_moderate(std::complex<double> z) {
  const auto holds = [](double size) { return size < 0x1p200 && (size > 0x1p-200 || size == 0); };
  return holds(std::abs(z.real())) && holds(std::abs(z.imag()));
}

/// Long doubles are slow, so `kQuick` computes in doubles wherever those cannot overflow.
template <auto kQuick, auto kWide, class... C>
auto apply_quickest(C... z) {
  using Result = decltype(apply_wide<kWide>(z...));
  if (!(is_moderate(z) && ...)) return apply_wide<kWide>(z...);
  return static_cast<Result>(kQuick(std::complex<double>(flushed(z))...));
}

template <class C, auto kQuick, auto kWide>
Primitive computed_quickest() {
  if constexpr (kIsUnary<C, kWide>) {
    return lanewise<C>([](C z) { return apply_quickest<kQuick, kWide>(z); });
  } else {
    return lanewise<C>([](C a, C b) { return apply_quickest<kQuick, kWide>(a, b); });
  }
}

/// Smith's formula, which unlike the textbook's rounds a quotient of two real numbers correctly.
std::complex<double> smith_quotient(std::complex<double> a, std::complex<double> b) {
  if (b == 0.0) return math::ComplexMath<double>::divide(a, b);
  if (std::abs(b.real()) < std::abs(b.imag())) {  // Multiplying both by -i keeps the quotient.
    a = {a.imag(), -a.real()};
    b = {b.imag(), -b.real()};
  }
  const double slope = b.imag() / b.real(), size = b.real() + b.imag() * slope;
  return {(a.real() + a.imag() * slope) / size, (a.imag() - a.real() * slope) / size};
}

/// The functions that real and complex numbers share, from `Math`.
template <class T, class Math>
Primitive own_analytic(ScalarOp op) {
  switch (op) {
    case ScalarOp::sin: return computed_wide<T, Math::sin>();
    case ScalarOp::cos: return computed_wide<T, Math::cos>();
    case ScalarOp::tan: return computed_wide<T, Math::tan>();
    case ScalarOp::asin: return computed_wide<T, Math::asin>();
    case ScalarOp::acos: return computed_wide<T, Math::acos>();
    case ScalarOp::sinh: return computed_wide<T, Math::sinh>();
    case ScalarOp::cosh: return computed_wide<T, Math::cosh>();
    case ScalarOp::asinh: return computed_wide<T, Math::asinh>();
    case ScalarOp::acosh: return computed_wide<T, Math::acosh>();
    case ScalarOp::atanh: return computed_wide<T, Math::atanh>();
    case ScalarOp::atan2: return computed_wide<T, Math::atan2>();
    case ScalarOp::power: return computed_wide<T, Math::pow>();
    default: return nullptr;
  }
}

template <class T>
Primitive own_real(ScalarOp op) {
  using Math = math::Portable<math::Wide<T>>;
  switch (op) {
    case ScalarOp::ceil: return lanewise<T>([](T x) { return std::ceil(x); });
    case ScalarOp::round_away: return lanewise<T>([](T x) { return std::round(x); });
    case ScalarOp::round_even: return lanewise<T>([](T x) { return std::nearbyint(x); });
    case ScalarOp::fused_multiply_add:
      return lanewise<T>(
          [](T a, T b, T c) { return flushed(std::fma(flushed(a), flushed(b), flushed(c))); });
    case ScalarOp::complex: return lanewise<T>([](T a, T b) { return std::complex<T>(a, b); });
    case ScalarOp::cbrt: return computed_wide<T, Math::cbrt>();
    case ScalarOp::erf: return computed_wide<T, Math::erf>();
    default: return own_analytic<T, Math>(op);
  }
}

template <class C>
Primitive own_complex(ScalarOp op) {
  using Math = math::ComplexMath<math::Wide<C>>;
  switch (op) {
    case ScalarOp::real: return lanewise<C>([](C z) { return z.real(); });
    case ScalarOp::imag: return lanewise<C>([](C z) { return z.imag(); });
    case ScalarOp::negate: return lanewise<C>([](C z) { return -z; });
    case ScalarOp::add: return lanewise<C>([](C a, C b) { return a + b; });
    case ScalarOp::subtract: return lanewise<C>([](C a, C b) { return a - b; });
    case ScalarOp::multiply: return lanewise<C>([](C a, C b) { return math::times(a, b); });
    case ScalarOp::equal: return lanewise<C>([](C a, C b) -> uint8_t { return a == b; });
    case ScalarOp::not_equal: return lanewise<C>([](C a, C b) -> uint8_t { return a != b; });
    case ScalarOp::abs: return computed_wide<C, Math::abs>();
    case ScalarOp::sign: return computed_wide<C, Math::sign>();
    case ScalarOp::divide: return computed_wide<C, Math::divide>();
    case ScalarOp::sqrt: return computed_wide<C, Math::sqrt>();
    case ScalarOp::rsqrt: return computed_wide<C, Math::rsqrt>();
    case ScalarOp::exp: return computed_wide<C, Math::exp>();
    case ScalarOp::expm1: return computed_wide<C, Math::expm1>();
    case ScalarOp::log: return computed_wide<C, Math::log>();
    case ScalarOp::log1p: return computed_wide<C, Math::log1p>();
    case ScalarOp::logistic: return computed_wide<C, Math::logistic>();
    case ScalarOp::tanh: return computed_wide<C, Math::tanh>();
    default: return own_analytic<C, Math>(op);
  }
}

/// The functions that real and complex numbers share, from the C library.
template <class T>
Primitive libm_analytic(ScalarOp op) {
  switch (op) {
    case ScalarOp::sin: return lanewise<T>([](T x) { return std::sin(flushed(x)); });
    case ScalarOp::cos: return lanewise<T>([](T x) { return std::cos(flushed(x)); });
    case ScalarOp::tan: return lanewise<T>([](T x) { return std::tan(flushed(x)); });
    case ScalarOp::asin: return lanewise<T>([](T x) { return std::asin(flushed(x)); });
    case ScalarOp::acos: return lanewise<T>([](T x) { return std::acos(flushed(x)); });
    case ScalarOp::sinh: return lanewise<T>([](T x) { return std::sinh(flushed(x)); });
    case ScalarOp::cosh: return lanewise<T>([](T x) { return std::cosh(flushed(x)); });
    case ScalarOp::asinh: return lanewise<T>([](T x) { return std::asinh(flushed(x)); });
    case ScalarOp::acosh: return lanewise<T>([](T x) { return std::acosh(flushed(x)); });
    case ScalarOp::atanh: return lanewise<T>([](T x) { return std::atanh(flushed(x)); });
    default: return nullptr;
  }
}

template <class T>
Primitive libm_real(ScalarOp op) {
  switch (op) {
    case ScalarOp::cbrt: return lanewise<T>([](T x) { return std::cbrt(flushed(x)); });
    case ScalarOp::erf: return lanewise<T>([](T x) { return std::erf(x); });
    case ScalarOp::atan2:
      return lanewise<T>([](T a, T b) { return std::atan2(flushed(a), flushed(b)); });
    case ScalarOp::power:
      return lanewise<T>([](T a, T b) { return b == 0 ? T{1} : std::pow(flushed(a), b); });
    default: return libm_analytic<T>(op);
  }
}

template <class C>
Primitive libm_complex(ScalarOp op) {
  using Quick = math::ComplexMath<double, math::Libm>;
  using Wide = math::ComplexMath<math::Wide<C>>;
  switch (op) {
    case ScalarOp::abs: return computed_quickest<C, Quick::abs, Wide::abs>();
    case ScalarOp::sign: return computed_quickest<C, Quick::sign, Wide::sign>();
    case ScalarOp::rsqrt: return computed_quickest<C, Quick::rsqrt, Wide::rsqrt>();
    case ScalarOp::expm1: return computed_quickest<C, Quick::expm1, Wide::expm1>();
    case ScalarOp::log1p: return computed_quickest<C, Quick::log1p, Wide::log1p>();
    case ScalarOp::logistic: return computed_quickest<C, Quick::logistic, Wide::logistic>();
    case ScalarOp::power: return computed_quickest<C, Quick::pow, Wide::pow>();
    case ScalarOp::tan: return computed_quickest<C, Quick::tan, Wide::tan>();
    case ScalarOp::atan2: return computed_quickest<C, Quick::atan2, Wide::atan2>();
    case ScalarOp::divide:
      if constexpr (std::is_same_v<C, std::complex<float>>) return nullptr;
      return computed_quickest<C, smith_quotient, Wide::divide>();
    case ScalarOp::sqrt: return lanewise<C>([](C z) { return std::sqrt(flushed(z)); });
    case ScalarOp::exp: return lanewise<C>([](C z) { return std::exp(flushed(z)); });
    case ScalarOp::log: return lanewise<C>([](C z) { return std::log(flushed(z)); });
    case ScalarOp::tanh: return lanewise<C>([](C z) { return std::tanh(flushed(z)); });
    default: return libm_analytic<C>(op);
  }
}

}  // namespace

Primitive inexact_primitive(Isa isa, ScalarOp op, ElementType input) {
  using C64 = std::complex<float>;
  using C128 = std::complex<double>;
  const auto choose = [&](Primitive own, Primitive libm) {
    return libm && isa != Isa::portable ? libm : own;
  };
  switch (input) {
    case ElementType::f32: return choose(own_real<float>(op), libm_real<float>(op));
    case ElementType::f64: return choose(own_real<double>(op), libm_real<double>(op));
    case ElementType::c64: return choose(own_complex<C64>(op), libm_complex<C64>(op));
    case ElementType::c128: return choose(own_complex<C128>(op), libm_complex<C128>(op));
    default: return nullptr;
  }
}

}  // namespace hlod
