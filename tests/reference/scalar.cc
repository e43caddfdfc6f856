#include "tests/reference/scalar.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace hlod::reference {
namespace {

/// A float format of 16 bits or fewer, as a list of all its values.
class SmallFloat {
 public:
  SmallFloat() = default;
  explicit SmallFloat(const TypeInfo& format)
      : specials_(format.specials),
        signs_(format.signs),
        sign_(signs_ == Signs::both ? uint64_t{1} << (format.bits - 1) : 0),
        has_mantissa_(format.mantissa_bits > 0) {
    const uint64_t one = uint64_t{1} << format.mantissa_bits;
    const uint64_t codes = sign_ != 0 ? sign_ : uint64_t{1} << format.bits;
    switch (specials_) {
      case Specials::ieee: overflow_ = codes - one, nan_ = overflow_ + one / 2; break;
      case Specials::nan_is_all_ones: overflow_ = nan_ = codes - 1; break;
      case Specials::nan_is_minus_zero:
      case Specials::all_finite: overflow_ = nan_ = codes; break;
    }
    for (uint64_t code = 0; code <= overflow_; ++code) {
      const int exponent = static_cast<int>(code / one);
      const bool is_normal = exponent > 0 || signs_ == Signs::positive;
      magnitudes_.push_back(
          std::ldexp(static_cast<double>(code % one + (is_normal ? one : 0)),
                     (is_normal ? exponent : 1) - format.exponent_bias - format.mantissa_bits));
    }
  }

  Real decode(uint64_t bits) const {
    if (specials_ == Specials::nan_is_minus_zero && bits == nan_) return -NAN;
    const uint64_t code = bits & ~sign_;
    const bool is_infinite = specials_ == Specials::ieee && code == overflow_;
    const double magnitude = code < overflow_ ? magnitudes_[code] : is_infinite ? INFINITY : NAN;
    return (bits & sign_) != 0 ? -magnitude : magnitude;
  }

  uint64_t encode(Real value) const {
    if ((signs_ != Signs::both && value < 0) || (signs_ == Signs::positive && value == 0)) {
      return nan_;
    }
    const uint64_t highest = specials_ == Specials::all_finite ? overflow_ - 1 : overflow_;
    const uint64_t code = std::isnan(value) ? nan_ : std::min(nearest(std::abs(value)), highest);
    if (specials_ == Specials::nan_is_minus_zero && code == 0) return 0;
    return std::signbit(value) ? code | sign_ : code;
  }

 private:
  uint64_t nearest(Real magnitude) const {
    if (magnitude >= magnitudes_.back()) return overflow_;
    if (magnitude <= magnitudes_.front()) return 0;
    const uint64_t above =
        std::upper_bound(magnitudes_.begin(), magnitudes_.end(), magnitude) - magnitudes_.begin();
    const uint64_t below = above - 1;
    const double midpoint = (magnitudes_[below] + magnitudes_[above]) / 2;
    if (magnitude == midpoint) return has_mantissa_ && below % 2 == 0 ? below : above;
    return magnitude < midpoint ? below : above;
  }

  Specials specials_ = Specials::ieee;
  Signs signs_ = Signs::both;
  uint64_t sign_ = 0;
  bool has_mantissa_ = true;
  uint64_t nan_ = 0;       ///< What a NaN converts to.
  uint64_t overflow_ = 0;  ///< The code after the largest finite one.
  /// The magnitude of each bit pattern. The last is what `overflow_` would be if it were finite.
  std::vector<double> magnitudes_;
};

const SmallFloat& small_float(ElementType type) {
  static const auto formats = [] {
    std::array<SmallFloat, 256> all;
    for (const TypeInfo& row : all_types()) {
      if (is_float(row.type) && row.bits <= 16) all[static_cast<int>(row.type)] = SmallFloat(row);
    }
    return all;
  }();
  return formats[static_cast<int>(type)];
}

Scalar saturated(ElementType type, Real value) {
  if (std::isnan(value)) return {type};
  const uint64_t all_ones = ~uint64_t{0} >> (64 - info(type).bits);
  if (is_unsigned(type)) {
    return wrapped(type, static_cast<uint64_t>(std::clamp<Real>(value, 0, all_ones)));
  }
  const Real highest = all_ones >> 1;
  return wrapped(type, static_cast<int64_t>(std::clamp(value, -highest - 1, highest)));
}

}  // namespace

int64_t Scalar::integer() const {
  const TypeInfo& format = info(type);
  const int unused = 64 - format.bits;
  if (format.kind == TypeKind::signed_int) return static_cast<int64_t>(bits << unused) >> unused;
  return static_cast<int64_t>(bits);
}

Real Scalar::real() const {
  switch (type) {
    case ElementType::f32:
    case ElementType::c64: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case ElementType::f64:
    case ElementType::c128: return std::bit_cast<double>(bits);
    case ElementType::u64: return bits;
    default: return is_float(type) ? small_float(type).decode(bits) : integer();
  }
}

Complex Scalar::complex() const {
  return {real(), is_complex(type) ? Scalar{type, imaginary_bits}.real() : 0};
}

Scalar wrapped(ElementType type, uint64_t value) {
  if (type == ElementType::pred) return predicate(value != 0);
  return {type, value & (~uint64_t{0} >> (64 - info(type).bits))};
}

Scalar rounded(ElementType type, Real value) {
  switch (type) {
    case ElementType::f32:
    case ElementType::c64: return {type, std::bit_cast<uint32_t>(static_cast<float>(value))};
    case ElementType::f64:
    case ElementType::c128: return {type, std::bit_cast<uint64_t>(static_cast<double>(value))};
    case ElementType::pred: return predicate(value != 0);
    default:
      return is_float(type) ? Scalar{type, small_float(type).encode(value)}
                            : saturated(type, value);
  }
}

Scalar rounded(ElementType type, Complex value) {
  Scalar x = rounded(type, value.real());
  if (is_complex(type)) x.imaginary_bits = rounded(type, value.imag()).bits;
  return x;
}

Scalar converted(const Scalar& x, ElementType to) {
  if (x.type == to) return x;
  if ((is_integer(x.type) || x.type == ElementType::pred) && is_integer(to)) {
    return wrapped(to, x.integer());
  }
  return rounded(to, x.complex());
}

Real smallest_normal(ElementType type) {
  return Scalar{type, uint64_t{1} << info(type).mantissa_bits}.real();
}

Real total_order_key(const Scalar& x) {
  if (!is_float(x.type)) return x.real();
  if (info(x.type).signs != Signs::both) return x.bits;
  const uint64_t sign = uint64_t{1} << (info(x.type).bits - 1);
  if (info(x.type).specials == Specials::nan_is_minus_zero && x.bits == sign) return -INFINITY;
  const Real magnitude = x.bits & ~sign;
  return (x.bits & sign) != 0 ? -1 - magnitude : magnitude;
}

}  // namespace hlod::reference
