// The elementary functions that have no scalar op of their own.

#include <bit>
#include <cmath>
#include <numbers>
#include <span>

#include "compiler/passes/legalize/formulas.h"
#include "compiler/passes/legalize/polynomials.h"

namespace hlod::passes::formulas {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

ElementType signed_bits_of(const Term& x) {
  return is_f32(x) ? ElementType::s32 : ElementType::s64;
}

/// The bits of `value` in the type of `x`.
uint64_t bits_like(const Term& x, double value) {
  return is_f32(x) ? std::bit_cast<uint32_t>(static_cast<float>(value))
                   : std::bit_cast<uint64_t>(value);
}

/// 2^x = 2^n 2^r, where n is the nearest integer. It is exact when r is 0.
Term real_exp2(const Term& x) {
  const int mantissa_bits = info(x.type()).mantissa_bits, bias = info(x.type()).exponent_bias;
  const int limit = bias + mantissa_bits + 2;  // Beyond it, the result is 0 or infinite.
  const Term bounded = where(x > limit, limit, where(x < -limit, -limit, x));
  // Adding this number rounds to an integer, and leaves that integer in the sum's low bits.
  const double rounder = std::ldexp(1.5, mantissa_bits);
  const Term shifted = bounded + rounder;
  const Term r = bounded - (shifted - rounder);
  // 2^n is applied as two factors, since it may be out of range when the result is not.
  const Term exponents = shifted.bitcast(signed_bits_of(x)) - (bits_like(x, rounder) - 2 * bias);
  const Term half = exponents >> 1;
  const auto scale = [&](const Term& biased) {
    return (biased << mantissa_bits).bitcast(x.type());
  };
  return (1 + r * kExp2(r)) * scale(half) * scale(exponents - half);
}

/// log2(2^n m) = n + log2(m), with m between sqrt(1/2) and sqrt(2). It is exact when m is 1.
Term real_log2(const Term& x) {
  const int mantissa_bits = info(x.type()).mantissa_bits;
  const Term bits = x.bitcast(signed_bits_of(x));
  const Term exponent = (bits - bits_like(x, std::numbers::sqrt2 / 2))
                            .apply(Op::shift_right_arithmetic, mantissa_bits);
  const Term n = where((x > 0) & (x < kInfinity), exponent, 0);
  const Term m = (bits - (n << mantissa_bits)).bitcast(x.type());
  return n.to(ElementType::s32).to(x.type()) + log(m) * log2e;
}

/// Each step of Horner's rule waits for the one before. So a polynomial with more coefficients than
/// this is split into its even and odd terms, which the processor can evaluate side by side.
constexpr size_t kLongestChain = 16;

/// Evaluates the polynomial that has every `stride`th of these coefficients, lowest first.
Term horner(const Term& x, std::span<const double> coefficients, size_t stride) {
  size_t i = (coefficients.size() - 1) / stride * stride;
  Term sum = x.filled(coefficients[i]);
  for (; i > 0; i -= stride) sum = sum * x + coefficients[i - stride];
  return sum;
}

}  // namespace

Term Fit::operator()(const Term& x) const {
  const auto& [centre, coefficients] = is_f32(x) ? f32 : f64;
  const Term offset = centre == 0 ? x : x - centre;
  const std::span all(coefficients);
  if (all.size() <= kLongestChain) return horner(offset, all, 1);
  const Term squared = offset * offset;
  return horner(squared, all, 2) + offset * horner(squared, all.subspan(1), 2);
}

/// A complex result that is not finite is that of exp(z ln 2).
Term exp2(const Term& x) {
  if (!is_complex(x.type())) return real_exp2(x);
  const Term size = real_exp2(real(x)), angle = imag(x) * ln2;
  const Term scaled = complex(size * angle.apply(Op::cosine), size * angle.apply(Op::sine));
  return where((size < kInfinity) & (abs(angle) < kInfinity), scaled,
               exp(complex(real(x) * ln2, angle)));
}

Term log2(const Term& x) {
  if (!is_complex(x.type())) return real_log2(x);
  const Term natural = log(x);
  const Term is_on_an_axis = (real(x) == 0) | (imag(x) == 0);
  return complex(where(is_on_an_axis, real_log2(abs(x)), real(natural) * log2e),
                 imag(natural) * log2e);
}

/// For a complex number, atan(z) = -i atanh(i z), as C defines it.
Term atan(const Term& x) {
  if (!is_complex(x.type())) return x.apply(Op::atan2, 1);
  const Term turned = complex(-imag(x), real(x)).apply(Op::atanh);
  return complex(imag(turned), -real(turned));
}

/// The factored real part of a complex square does not cancel, as a^2 - b^2 would.
Term square(const Term& x) {
  if (!is_complex(x.type())) return x * x;
  const Term a = real(x), b = imag(x);
  // On the diagonals one factor is 0, and the other may overflow.
  const Term is_diagonal = (abs(a) == abs(b)) & (abs(a) < kInfinity);
  // The smaller part is doubled first: a b may underflow, and twice the larger part may overflow.
  const Term twice_product = where(abs(a) < abs(b), a * 2 * b, b * 2 * a);
  return complex(where(is_diagonal, 0, (a - b) * (a + b)), twice_product);
}

}  // namespace hlod::passes::formulas
