// Error, Bessel, gamma and zeta functions, for f32 and f64. Each formula takes out the function's
// zeros, poles and growth, which leaves a smooth factor that a short polynomial fits.
// docs/numerics.md gives the errors and the special values.

#include <numbers>

#include "compiler/passes/legalize/formulas.h"
#include "compiler/passes/legalize/polynomials.h"

namespace hlod::passes::formulas {
namespace {

/// Returns exp(-a^2). The exponential would magnify the rounding error of a^2, so that error is
/// found from the two halves of a's mantissa and corrected for.
Term gaussian(const Term& a) {
  const Term bits = a.bitcast(is_f32(a) ? ElementType::u32 : ElementType::u64);
  const Term high = (bits & (~uint64_t{0} << (is_f32(a) ? 12 : 27))).bitcast(a.type());
  const Term rounded = a * a;
  const Term error = (high * high - rounded) + (a - high) * (a + high);
  return exp(-rounded) * (1 - error);
}

/// Returns a - n for the nearest integer n. It is exact for any a >= 0.
Term from_nearest_integer(const Term& a) {
  const Term fraction = a - floor(a);
  return where(fraction > 0.5, fraction - 1, fraction);
}

Term is_whole(const Term& x) { return floor(x) == x; }
Term is_even(const Term& x) { return is_whole(x * 0.5); }

/// B(2k) / (2k)! for the Bernoulli numbers B, from k = 1.
constexpr double kEulerMaclaurin[] = {
    1.0 / 12,
    -1.0 / 720,
    1.0 / 30240,
    -1.0 / 1209600,
    1.0 / 47900160,
    -691.0 / 1307674368000,
    1.0 / 74724249600,
    -3617.0 / 10670622842880000.0,
    43867.0 / 5109094217170944000.0,
    -174611.0 / 802857662698291200000.0,
    77683.0 / 14101100039391805440000.0,
    -236364091.0 / 1693824136731743669452800000.0,
};

/// Returns the sum of (q + k)^-x over k >= 0, for q > 0. The first terms are added up, and the
/// Euler-Maclaurin formula gives the rest. Terms are taken relative to the first one, so that the
/// rounding error of q + k is not raised to the power x.
Term sum_of_powers(const Term& x, const Term& q) {
  const int terms = is_f32(q) ? 4 : 7, corrections = is_f32(q) ? 5 : 12;
  const Term step = 1 / q;
  const auto term = [&](int k) { return exp(-x * (step * k).apply(Op::log_plus_one)); };
  Term head = term(terms - 1);
  for (int k = terms - 2; k > 0; --k) head = head + term(k);

  const Term u = 1 / (q + terms), xu = x * u;
  Term series = x.filled(kEulerMaclaurin[corrections - 1]);
  for (int k = corrections - 1; k > 0; --k) {
    series = kEulerMaclaurin[k - 1] + series * ((xu + u * (2 * k - 1)) * (xu + u * (2 * k)));
  }
  const Term next = term(terms);
  const Term tail = next * ((0.5 + xu * series) * step + (1 + step * terms) / (x - 1));
  // The common factor is q^(1 - x), since q^-x can underflow where the sum does not.
  return q.apply(Op::power, 1 - x) * ((head + 1) * step + where(next == 0, 0, tail));
}

}  // namespace

Term erfc(const Term& x) {
  const double limit = is_f32(x) ? 11 : 28;  // From here on, the result underflows.
  const Term a = where(abs(x) > limit, limit, abs(x));
  const Term upper_tail = gaussian(a) / (1 + a * kErfc(a / (a + 3)));
  return where(x < 0, 2 - upper_tail, upper_tail);
}

Term erf_inv(const Term& x) {
  const Term w = -log((1 - x) * (1 + x));
  const Term middle = 0.5 / std::numbers::inv_sqrtpi + w * kErfInvMiddle(w);
  return x * where(w < 6.25, middle, where(w == kInfinity, w, kErfInvTail(sqrt(w))));
}

Term bessel_i1e(const Term& x) {
  const Term a = abs(x);
  const Term small = x * (exp(-a) * kBesselSmall(a * a));
  const Term large = kBesselLarge(1 / a) / sqrt(a);
  return where(a < 8, small, where(x < 0, -large, large));
}

Term lgamma(const Term& x) {
  constexpr double kStirling = 0.41893853320467274;  // (log(2 pi) - 1) / 2
  const Term a = abs(x), log_a = log(a), u = 1 / a;
  // `raised` is lgamma(a + 1) below 1, and lgamma(a) from there on.
  const Term z = where(a < 1, a, a - 1);
  const Term raised = where(a < 3, z * (z - 1) * kLgammaSmall(z),
                            (a - 0.5) * (log_a - 1) + (kStirling + u * kLgammaLarge(u * u)));
  const Term direct = raised + where(a < 1, -log_a, 0);

  // The reflection formula is |gamma(-a) gamma(a)| = pi / |a sin(pi a)|.
  const Term r = abs(from_nearest_integer(a));
  const Term reflected = -log(r * kSine(r * r) * where(a < 1, 1, a)) - raised;
  return where(x < 0, where(r > 0, reflected, kInfinity), direct);
}

Term digamma(const Term& x) {
  // The positive root is subtracted in two parts, the first of which is exact in the type.
  constexpr double kRoot = 1.4616321449683622, kRootRest = 9.549995429965697e-17;
  const double root = is_f32(x) ? static_cast<float>(kRoot) : kRoot;
  const Term a = where(x < 0, 1 - x, x), u = 1 / a;
  const Term from_root = a - root - (kRoot - root + kRootRest);
  const Term small = from_root * (1 / kRoot + a * kDigammaSmall(a)) / (a * a + a);
  const Term direct = where(a < 3, small, log(a) - u * (0.5 + u * kDigammaLarge(u * u)));

  // The reflection formula is digamma(x) = digamma(1 - x) + pi cot(-pi x).
  const Term r = from_nearest_integer(-x);
  const Term reflected = direct + (0.5 - r) * (0.5 + r) * kCotangent(r * r) / r;
  return where(x > 0, direct, where(r == 0, kNan, reflected));
}

Term zeta(const Term& x, const Term& q) {
  // For a negative q, the terms with negative bases are the difference of two such sums.
  const Term nearest_negative = -q - floor(-q);
  const Term positive = sum_of_powers(x, where(q > 0, q, 1 - nearest_negative));
  const Term sign = where(is_even(x), x.filled(1), -1);
  const Term both_sides =
      positive + sign * sum_of_powers(x, nearest_negative) - sign * sum_of_powers(x, 1 - q);
  // A pole has one sign only when the power is even.
  const Term at_pole = where(is_even(x), x.filled(kInfinity), kNan);
  const Term unless_positive = where(is_whole(q), at_pole, where(is_whole(x), both_sides, kNan));
  return where(x > 1, where(q > 0, positive, unless_positive),
               where(x == 1, x.filled(kInfinity), kNan));
}

/// For n > 0, the nth derivative of digamma is (-1)^(n + 1) n! zeta(n + 1, x).
Term polygamma(const Term& n, const Term& x) {
  const Term factorial = floor(exp(lgamma(n + 1)) + 0.5);
  const Term derivative = where(is_even(n), -factorial, factorial) * zeta(n + 1, x);
  return where(n == 0, digamma(x), where((n > 0) & is_whole(n), derivative, kNan));
}

}  // namespace hlod::passes::formulas
