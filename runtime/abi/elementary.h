// Polynomial approximations of exp, log, tanh and the like.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

namespace hlod {

/// Elementary's sin and cos hold below this size, and only where a multiply-add rounds once.
template <class T>
inline constexpr T kLargestAngle = sizeof(T) == 4 ? 0x1p18 : 0x1p30;

/// The elementary functions that are worth vectorising, written once for both the kernel library
/// and the code generator, so that every level gives the same bits. Denormals count as zero.
///
/// `Machine` computes on values, or emits code that will. It provides
///   Native       float or double
///   Real, Bits   values of that type and of the unsigned integer of its size, with C++'s operators
///   real(n), bits(n), bits_of(r), from_bits(b), select(c, a, b), multiply_add(a, b, c)
template <class Machine>
class Elementary {
  using Native = typename Machine::Native;
  using Real = typename Machine::Real;
  using Bits = typename Machine::Bits;
  using Limits = std::numeric_limits<Native>;

  static constexpr bool kSingle = sizeof(Native) == 4;
  using Word = std::conditional_t<kSingle, uint32_t, uint64_t>;

  static constexpr int kMantissa = Limits::digits - 1;
  static constexpr Word kBias = Limits::max_exponent - 1;
  static constexpr int kSignPlace = 8 * sizeof(Word) - 1;
  static constexpr Word kSign = Word{1} << kSignPlace;
  static constexpr Native kInfinity = Limits::infinity();
  static constexpr Native kNan = Limits::quiet_NaN();
  static constexpr Native kEpsilon = Limits::epsilon();
  /// Adding this rounds to an integer, and leaves that integer in the low bits.
  static constexpr Native kRounder = Word{3} << (kMantissa - 1);
  /// ln 2 in two parts. The first is so short that its product with any exponent is exact.
  static constexpr Native kLn2High = kSingle ? 0x1.62e4p-1 : 0x1.62e42feep-1;
  static constexpr Native kLn2Low = kSingle ? 0x1.7f7d1cf79abcap-20 : 0x1.a39ef35793c76p-33;
  /// Just past where exp overflows.
  static constexpr Native kExpLimit = kSingle ? 89 : 710;
  /// Past the denormals too, since a compiler that folds exp(kExpFloor) does not flush them.
  static constexpr Native kExpFloor = kSingle ? -105 : -747;

  /// pi / 2 in three parts.
  static constexpr std::array<Native, 3> kRightAngle = {
      std::numbers::pi_v<Native> / 2, kSingle ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54,
      kSingle ? -0x1.ee59dap-50 : -0x1.f1976b7ed8fbcp-110};

 public:
  explicit Elementary(Machine machine) : m_(machine) {}

  [[gnu::always_inline]] Real exp(Real x) const {
    const auto [twos, rest] = split_exp(at_most(at_least(x, kExpFloor), kExpLimit));
    // Two factors, since 2^twos itself may be out of range when the result is not.
    const Bits biased = twos + m_.bits(2 * kBias);
    const Bits half = biased >> m_.bits(1);
    const Real first = with_exponent(half);
    return m_.multiply_add(rest, first, first) * with_exponent(biased - half);
  }

  /// exp for x <= 0 or NaN, in fewer steps.
  [[gnu::always_inline]] Real exp_of_nonpositive(Real x) const {
    const auto [twos, rest] = split_exp(at_least(x, -(kBias * std::numbers::ln2)));
    const Real scale = with_exponent(twos + m_.bits(kBias));
    return m_.multiply_add(rest, scale, scale);
  }

  [[gnu::always_inline]] Real expm1(Real x) const {
    const auto [twos, rest] = split_exp(at_most(at_least(x, -40), kExpLimit));
    const Real half = with_exponent(twos + m_.bits(kBias - 1));
    const Real result = m_.multiply_add(rest, half, half - m_.real(0.5)) * m_.real(2);
    return m_.select(magnitude(x) < m_.real(kEpsilon / 4), x, result);
  }

  [[gnu::always_inline]] Real tanh(Real x) const {
    const Real size = at_most(magnitude(x), kSingle ? 10 : 20);
    const auto [twos, rest] = split_exp(size + size);
    const Real scale = with_exponent(twos + m_.bits(kBias));
    const Real grown = m_.multiply_add(rest, scale, scale - m_.real(1));
    const Real result = grown / (grown + m_.real(2));
    return times_sign(result, x);
  }

  [[gnu::always_inline]] Real logistic(Real x) const {
    return m_.real(1) / (m_.real(1) + exp(m_.real(0) - x));
  }

  [[gnu::always_inline]] Real log(Real x) const { return log_of_any(x, log_of_positive(x)); }

  [[gnu::always_inline]] Real log1p(Real x) const {
    const Real sum = x + m_.real(1);
    const Real rounded_away = (x - (sum - m_.real(1))) / sum;
    return m_.select(sum == m_.real(1), x, log_of_any(sum, log_of_positive(sum) + rounded_away));
  }

  [[gnu::always_inline]] Real sin(Real x) const { return times_sign(sine(magnitude(x), 0), x); }
  [[gnu::always_inline]] Real cos(Real x) const { return sine(magnitude(x), 1); }

  /// To the precision of an f32. The polynomials are minimax fits: of erf(x) / x - 1 below 1, and
  /// of log(erfc(x)) from there to 4, where erf rounds to 1.
  [[gnu::always_inline]] Real erf(Real x) const {
    const Real size = at_most(magnitude(x), 4);
    const Real excess = polynomial(size * size, 0.128379166, -0.376126258, 0.112835851,
                                   -0.0268538106, 0.00518832506, -0.000801016898, 7.85377432e-05);
    const auto [twos, rest] =
        split_exp(polynomial(size - m_.real(1), -1.84960552, -2.63896615, -0.843127519,
                             -0.0414586611, 0.00981070729, -0.00176052989, 0.000166684006));
    const Real scale = with_exponent(twos + m_.bits(kBias));
    // An unfused product of the smallest numbers would be flushed.
    const Real if_small =
        m_.select(size < m_.real(kEpsilon), size * m_.real(2 * std::numbers::inv_sqrtpi),
                  m_.multiply_add(size, excess, size));
    const Real if_large = m_.real(1) - m_.multiply_add(rest, scale, scale);
    return times_sign(m_.select(size < m_.real(1), if_small, if_large), x);
  }

  /// The power of two f32s, which takes the precision of an f64.
  [[gnu::always_inline]] Real power_of_singles(Real x, Real y) const {
    static_assert(!kSingle);
    const Real base = magnitude(x);
    const Real steps = at_most(magnitude(y), 0x1p30);  // Every larger f32 is even too.
    const Real shifted = steps + m_.real(kRounder);
    const Real logarithm = m_.select(base == m_.real(1), base * steps * m_.real(0), y * log(base));
    const Real size = exp(logarithm);
    const Bits is_odd = m_.bits_of(shifted) << m_.bits(kSignPlace);
    const Real if_whole = times_sign(size, m_.from_bits(is_odd & m_.bits_of(x)));
    const Real unless_whole =
        m_.select(x < m_.real(0), m_.select(base < m_.real(kInfinity), m_.real(kNan), size), size);
    const Real result = m_.select(shifted - m_.real(kRounder) == steps, if_whole, unless_whole);
    return m_.select(y == m_.real(0), m_.real(1), m_.select(x == m_.real(1), x, result));
  }

 private:
  /// sin(size + turns * pi / 2)
  [[gnu::always_inline]] Real sine(Real size, Word turns) const {
    const Real shifted =
        m_.multiply_add(size, m_.real(2 * std::numbers::inv_pi), m_.real(kRounder));
    const Real whole = m_.real(kRounder) - shifted;
    const auto less = [&](Real angle, int part) {
      return m_.multiply_add(whole, m_.real(kRightAngle[part]), angle);
    };
    const Real r = less(less(less(size, 0), 1), 2);
    const Real square = r * r;
    const Bits sin_r =
        m_.bits_of(m_.multiply_add(r * square, wave_series<3, kSingle ? 9 : 17>(square), r));
    const Bits cos_r = m_.bits_of(wave_series<0, kSingle ? 10 : 16>(square));
    const Bits quadrant = m_.bits_of(shifted) + m_.bits(turns);
    const Bits if_odd = m_.bits(0) - (quadrant & m_.bits(1));
    return times_sign(m_.from_bits(sin_r ^ ((sin_r ^ cos_r) & if_odd)),
                      m_.from_bits(quadrant << m_.bits(kSignPlace - 1)));
  }

  /// Taylor's series of sin or cos, from the given term on.
  template <int kTerm, int kLast>
  [[gnu::always_inline]] Real wave_series(Real square) const {
    const Real coefficient = m_.real((kTerm / 2 % 2 == 0 ? 1 : -1) / factorial(kTerm));
    if constexpr (kTerm == kLast) {
      return coefficient;
    } else {
      return m_.multiply_add(wave_series<kTerm + 2, kLast>(square), square, coefficient);
    }
  }

  template <class... Higher>
  [[gnu::always_inline]] Real polynomial(Real x, double lowest, Higher... higher) const {
    if constexpr (sizeof...(higher) == 0) {
      return m_.real(lowest);
    } else {
      return m_.multiply_add(polynomial(x, higher...), x, m_.real(lowest));
    }
  }

  /// exp(x) = 2^twos * (1 + rest)
  struct Split {
    Bits twos;
    Real rest;
  };

  [[gnu::always_inline]] Split split_exp(Real x) const {
    const Real shifted = m_.multiply_add(x, m_.real(std::numbers::log2e), m_.real(kRounder));
    const Real twos = shifted - m_.real(kRounder);
    const Real r =
        m_.multiply_add(twos, m_.real(-kLn2Low), m_.multiply_add(twos, m_.real(-kLn2High), x));
    return {m_.bits_of(shifted) - m_.bits(std::bit_cast<Word>(kRounder)),
            m_.multiply_add(r * r, exp_series<2, kSingle ? 7 : 13>(r), r)};
  }

  /// Taylor's series from the given term on. With |r| <= ln(2) / 2 it ends within 0.1 ULP.
  template <int kTerm, int kLast>
  [[gnu::always_inline]] Real exp_series(Real r) const {
    constexpr double kCoefficient = 1 / factorial(kTerm);
    if constexpr (kTerm == kLast) {
      return m_.real(kCoefficient);
    } else {
      return m_.multiply_add(exp_series<kTerm + 1, kLast>(r), r, m_.real(kCoefficient));
    }
  }

  /// With x = 2^twos * (1 + f) and s = f / (2 + f), log(1 + f) = 2 atanh(s).
  [[gnu::always_inline]] Real log_of_positive(Real x) const {
    constexpr Word kOne = std::bit_cast<Word>(Native{1});
    constexpr Word kLowest = std::bit_cast<Word>(std::numbers::sqrt2_v<Native> / 2);
    const Bits moved = m_.bits_of(x) + m_.bits(kOne - kLowest);
    const Real twos =
        m_.from_bits((moved >> m_.bits(kMantissa)) + m_.bits(std::bit_cast<Word>(kRounder))) -
        m_.real(kRounder + kBias);
    const Real f =
        m_.from_bits((moved & m_.bits((Word{1} << kMantissa) - 1)) + m_.bits(kLowest)) - m_.real(1);
    const Real s = f / (f + m_.real(2));
    const Real square = s * s;
    const Real tail = square * atanh_series<1, kSingle ? 4 : 10>(square);
    const Real small = m_.multiply_add(s, tail - f, twos * m_.real(kLn2Low));
    return m_.multiply_add(twos, m_.real(kLn2High), small + f);
  }

  template <int kTerm, int kLast>
  [[gnu::always_inline]] Real atanh_series(Real square) const {
    const Real coefficient = m_.real(2.0 / (2 * kTerm + 1));
    if constexpr (kTerm == kLast) {
      return coefficient;
    } else {
      return m_.multiply_add(atanh_series<kTerm + 1, kLast>(square), square, coefficient);
    }
  }

  [[gnu::always_inline]] Real log_of_any(Real x, Real if_positive) const {
    const Real finite = m_.select(x < m_.real(kInfinity), if_positive, x);
    return m_.select(x == m_.real(0), m_.real(-kInfinity),
                     m_.select(x < m_.real(0), m_.real(kNan), finite));
  }

  static consteval double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

  // Both let a NaN through.
  Real at_least(Real x, Native low) const { return m_.select(x < m_.real(low), m_.real(low), x); }
  Real at_most(Real x, Native top) const { return m_.select(m_.real(top) < x, m_.real(top), x); }

  Real magnitude(Real x) const { return m_.from_bits(m_.bits_of(x) & m_.bits(~kSign)); }
  Real times_sign(Real x, Real of) const {
    return m_.from_bits(m_.bits_of(x) ^ (m_.bits_of(of) & m_.bits(kSign)));
  }
  Real with_exponent(Bits biased) const { return m_.from_bits(biased << m_.bits(kMantissa)); }

  Machine m_;
};

}  // namespace hlod
