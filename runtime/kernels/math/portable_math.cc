#include "runtime/kernels/math/portable_math.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>

namespace hlod::math {
namespace {

template <class W>
constexpr bool kIsLong = sizeof(W) > sizeof(double);

/// The first `kTerms` coefficients of a power series.
template <class W, int kTerms>
struct Series {
  template <class Coefficient>
  consteval explicit Series(Coefficient coefficient) {
    for (int n = 0; n < kTerms; ++n) coefficients[n] = static_cast<W>(coefficient(n));
  }

  W operator()(W x) const {
    W sum = coefficients.back();
#pragma GCC unroll 16
    for (int n = kTerms - 2; n >= 0; --n) sum = sum * x + coefficients[n];
    return sum;
  }

  std::array<W, kTerms> coefficients{};
};

constexpr long double over_factorial(int n) { return n < 2 ? 1 : over_factorial(n - 1) / n; }

// Each series has the terms that W needs on the interval that its argument is reduced to.

/// (exp(x) - 1) / x, for |x| up to ln(2) / 2.
template <class W>
constexpr Series<W, kIsLong<W> ? 15 : 13> kExpSeries([](int n) { return over_factorial(n + 1); });
/// sin(x) / x and cos(x) as series in -x^2, for |x| up to pi / 4.
template <class W>
constexpr Series<W, kIsLong<W> ? 10 : 8> kSinSeries([](int n) {
  return over_factorial(2 * n + 1);
});
template <class W>
constexpr Series<W, kIsLong<W> ? 10 : 9> kCosSeries([](int n) { return over_factorial(2 * n); });
/// atanh(x) / x as a series in x^2, and atan(x) / x as one in -x^2, for |x| up to 0.2.
template <class W>
constexpr Series<W, kIsLong<W> ? 14 : 11> kArcSeries([](int n) { return 1.0L / (2 * n + 1); });

/// For numbers well inside the range of an int.
template <class W>
W nearest_whole(W x) {
  constexpr W kRounder = 1.5 / std::numeric_limits<W>::epsilon();
  return x + kRounder - kRounder;
}

/// x = mantissa * 2^twos, with the mantissa within a factor of sqrt(2) of 1.
template <class W>
struct Binade {
  explicit Binade(W x) : mantissa(std::frexp(x, &twos)) {
    if (mantissa >= std::numbers::sqrt2_v<W> / 2) return;
    mantissa *= 2;
    --twos;
  }

  W log_of_mantissa() const {
    const W s = (mantissa - 1) / (mantissa + 1);
    return 2 * s * kArcSeries<W>(s * s);
  }

  int twos = 0;
  W mantissa;
};

/// The bits of 2 / pi, after 128 zeros.
constexpr uint64_t kTwoOverPi[] = {0x0000000000000000, 0x0000000000000000, 0xa2f9836e4e441529,
                                   0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
                                   0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
                                   0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
                                   0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f,
                                   0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
                                   0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};

/// An angle as whole right angles, modulo 4, and a rest of at most pi / 4.
struct ReducedAngle {
  unsigned quadrant;
  long double rest;
};

/// Payne and Hanek's reduction, for a finite angle from 0 up. The angle is an integer times a power
/// of two, so the bits of 2 / pi above some place only add whole turns, and are left out.
ReducedAngle reduce_angle(long double angle) {
  constexpr long double kRightAngle = std::numbers::pi_v<long double> / 2;
  if (angle <= kRightAngle / 2) return {0, angle};
  using Uint128 = unsigned __int128;
  uint64_t mantissa = 0;
  uint16_t biased_exponent = 0;
  std::memcpy(&mantissa, &angle, sizeof mantissa);
  std::memcpy(&biased_exponent, reinterpret_cast<const char*>(&angle) + sizeof mantissa, 2);
  const int twos = biased_exponent - 16383 - 63;  // angle = mantissa * 2^twos
  const int first_bit = 128 + twos - 2;
  const auto word = [&](int i) {
    const uint64_t* at = kTwoOverPi + first_bit / 64 + i;
    return static_cast<uint64_t>((Uint128{at[0]} << 64 | at[1]) << first_bit % 64 >> 64);
  };
  // The product has 192 bits, of which two are before the point.
  const Uint128 low = Uint128{mantissa} * word(2);
  const Uint128 high =
      (Uint128{mantissa * word(0)} << 64) + Uint128{mantissa} * word(1) + (low >> 64);
  const Uint128 fraction = high << 2 | static_cast<uint64_t>(low) >> 62;
  const auto head = static_cast<int64_t>(fraction >> 64);  // Negative from a half up.
  const long double right_angles = (head + static_cast<uint64_t>(fraction) * 0x1p-64L) * 0x1p-64L;
  return {static_cast<unsigned>(high >> 126) + (head < 0), right_angles * kRightAngle};
}

}  // namespace

template <class W>
W Portable<W>::exp(W x) {
  // The first part of ln 2 is so short that its product with any exponent is exact.
  constexpr W kLn2High = 0x1.62e42feep-1, kLn2Low = 1.908214929270587816144266e-10L;
  constexpr W kPastAllRange = 20'000;
  if (std::isnan(x)) return x;
  x = std::clamp(x, -kPastAllRange, kPastAllRange);
  const W twos = nearest_whole(x * std::numbers::log2e_v<W>);
  const W rest = x - twos * kLn2High - twos * kLn2Low;
  return std::ldexp(1 + rest * kExpSeries<W>(rest), static_cast<int>(static_cast<double>(twos)));
}

template <class W>
W Portable<W>::expm1(W x) {
  return std::abs(x) < std::numbers::ln2_v<W> / 2 ? x * kExpSeries<W>(x) : exp(x) - 1;
}

template <class W>
W Portable<W>::log(W x) {
  if (!(x > 0 && std::isfinite(x))) return x == 0 ? -INFINITY : x < 0 ? NAN : x;
  const Binade binade(x);
  return binade.twos * std::numbers::ln2_v<W> + binade.log_of_mantissa();
}

template <class W>
W Portable<W>::log1p(W x) {
  const W sum = 1 + x;
  if (sum == 1) return x;
  const W rounded_away = sum > 0 && sum < 2 ? (x - (sum - 1)) / sum : 0;
  return log(sum) + rounded_away;
}

template <class W>
W Portable<W>::pow(W x, W y) {
  constexpr W kPastAllRange = 4096;  // The mantissa can undo no more than half of this.
  if (y == 0 || x == 1) return 1;
  if (std::isnan(x) || std::isnan(y)) return x + y;
  if (x == -1 && std::isinf(y)) return 1;
  W sign = 1;
  if (std::signbit(x) && std::isfinite(y)) {
    const W parity = std::abs(std::fmod(y, W{2}));
    if (parity == 1) sign = -1;
    if (parity != 0 && parity != 1 && std::isnormal(x)) return NAN;
  }
  x = std::abs(x);
  const W out_of_range = (x > 1) == (y > 0) ? INFINITY : 0;
  if (!std::isnormal(x) || std::isinf(y)) return sign * out_of_range;
  // The exponent's share of y log2(x) is exact in W, so a power of two has no error at all.
  const Binade binade(x);
  const W twos = y * binade.twos;
  if (std::abs(twos) > kPastAllRange) return sign * out_of_range;
  const W whole = nearest_whole(twos);
  const W rest = (twos - whole) * std::numbers::ln2_v<W> + y * binade.log_of_mantissa();
  return sign * std::ldexp(exp(rest), static_cast<int>(static_cast<double>(whole)));
}

template <class W>
W Portable<W>::cbrt(W x) {
  if (!std::isnormal(x)) return x;
  const W root = std::copysign(exp(log(std::abs(x)) / 3), x);
  return root + (x / (root * root) - root) / 3;
}

/// The series of erf(x) exp(x^2), whose terms all have one sign.
template <class W>
W Portable<W>::erf(W x) {
  constexpr W kRoundsToOne = 6;
  if (std::abs(x) >= kRoundsToOne) return std::copysign(W{1}, x);
  W sum = 1, term = 1;
  for (int odd = 3; term > sum * std::numeric_limits<W>::epsilon(); odd += 2) {
    term *= 2 * x * x / odd;
    sum += term;
  }
  return 2 * std::numbers::inv_sqrtpi_v<W> * x * sum * exp(-x * x);
}

template <class W>
typename Portable<W>::Wave Portable<W>::wave(W x) {
  if (!(std::abs(x) <= std::numeric_limits<double>::max())) return {NAN, NAN};
  const ReducedAngle angle = reduce_angle(std::abs(x));
  const auto rest = static_cast<W>(angle.rest);
  Wave result{rest * kSinSeries<W>(-rest * rest), kCosSeries<W>(-rest * rest)};
  if (angle.quadrant & 1) result = {result.cos, -result.sin};
  if (angle.quadrant & 2) result = {-result.sin, -result.cos};
  return {std::signbit(x) ? -result.sin : result.sin, result.cos};
}

template <class W>
W Portable<W>::sin(W x) {
  return wave(x).sin;
}

template <class W>
W Portable<W>::cos(W x) {
  return wave(x).cos;
}

template <class W>
W Portable<W>::tan(W x) {
  const auto [sine, cosine] = wave(x);
  return sine / cosine;
}

template <class W>
W Portable<W>::asin(W x) {
  return atan2(x, std::sqrt((1 - x) * (1 + x)));
}

template <class W>
W Portable<W>::acos(W x) {
  return atan2(std::sqrt((1 - x) * (1 + x)), x);
}

template <class W>
W Portable<W>::atan2(W y, W x) {
  constexpr W kPi = std::numbers::pi_v<W>;
  if (std::isnan(x) || std::isnan(y)) return x + y;
  const W rise = std::abs(y), run = std::abs(x);
  W slope = rise == run ? W(rise != 0) : std::min(rise, run) / std::max(rise, run);
  // The series converges quickly once the angle has been halved twice.
  for (int i = 0; i < 2; ++i) slope /= 1 + std::sqrt(1 + slope * slope);
  W angle = 4 * slope * kArcSeries<W>(-slope * slope);
  if (rise > run) angle = kPi / 2 - angle;
  return std::copysign(std::signbit(x) ? kPi - angle : angle, y);
}

template <class W>
W Portable<W>::sinh(W x) {
  const W grown = expm1(std::abs(x));
  return std::copysign((grown + 1 / (1 + 1 / grown)) / 2, x);
}

template <class W>
W Portable<W>::cosh(W x) {
  const W grown = exp(std::abs(x));
  return (grown + 1 / grown) / 2;
}

template <class W>
W Portable<W>::asinh(W x) {
  if (std::isinf(x)) return x;
  return std::copysign(log1p(std::abs(x) + x * x / (1 + std::sqrt(1 + x * x))), x);
}

template <class W>
W Portable<W>::acosh(W x) {
  return x < 1 ? NAN : log1p(x - 1 + std::sqrt((x - 1) * (x + 1)));
}

template <class W>
W Portable<W>::atanh(W x) {
  return std::copysign(log1p(2 * std::abs(x) / (1 - std::abs(x))) / 2, x);
}

template struct Portable<double>;
template struct Portable<long double>;

}  // namespace hlod::math
