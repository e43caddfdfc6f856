#include <bit>
#include <cfloat>
#include <cmath>

#include "tests/reference/ops.h"

namespace hlod::reference {
namespace {

uint64_t integer_power(int64_t base, uint64_t exponent, bool exponent_is_negative) {
  if (exponent_is_negative && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  for (uint64_t square = base; exponent != 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) result *= square;
  }
  return result;
}

/// Returns the result's bits, which the caller cuts to the type's width.
uint64_t integer_op(Op op, const Scalar& x, const Scalar& y) {
  const uint64_t width = info(x.type).bits;
  // With 128 bits, one formula serves signed and unsigned types, and no division overflows.
  const bool has_sign = is_signed(x.type);
  const __int128 a = has_sign ? __int128{x.integer()} : __int128{x.bits};
  const __int128 b = has_sign ? __int128{y.integer()} : __int128{y.bits};
  switch (op) {
    case Op::abs: return a < 0 ? -a : a;
    case Op::negate: return -a;
    case Op::sign: return (a > 0) - (a < 0);
    case Op::bit_not: return x.type == ElementType::pred ? x.bits == 0 : ~x.bits;
    case Op::popcnt: return std::popcount(x.bits);
    case Op::count_leading_zeros: return width - std::bit_width(x.bits);
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::square:
    case Op::multiply: return x.bits * y.bits;
    case Op::mulhi: return static_cast<unsigned __int128>(a) * b >> width;
    case Op::divide: return b == 0 ? -1 : a / b;
    case Op::remainder: return b == 0 ? a : a % b;
    case Op::maximum: return std::max(a, b);
    case Op::minimum: return std::min(a, b);
    case Op::power: return integer_power(x.integer(), y.bits, b < 0);
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::shift_left: return y.bits < width ? x.bits << y.bits : 0;
    case Op::shift_right_logical: return y.bits < width ? x.bits >> y.bits : 0;
    case Op::shift_right_arithmetic:
      return static_cast<int64_t>(x.bits << (64 - width)) >> (64 - width) >>
             std::min(y.bits, width - 1);
    default: refuse_to_evaluate(info(op).name);
  }
}

/// Arithmetic reads and writes the denormals of f32, bf16 and f64 as zero. Narrower types are
/// computed in f32, where their denormals are normal numbers.
Real flushed(ElementType type, Real value) {
  const bool is_double = type == ElementType::f64 || type == ElementType::c128;
  return std::abs(value) < (is_double ? DBL_MIN : FLT_MIN) ? value * 0 : value;
}

Complex flushed(const Scalar& x) {
  const Complex z = x.complex();
  return {flushed(x.type, z.real()), flushed(x.type, z.imag())};
}

/// Computes the ops that have one right answer. It works in double, because a wider type would
/// round f64 twice, and double is wide enough that rounding it again to a narrower type is
/// harmless.
std::optional<double> exact_float_op(Op op, double x, double y) {
  switch (op) {
    case Op::sign: return x == 0 || std::isnan(x) ? x : std::copysign(1, x);
    case Op::floor: return std::floor(x);
    case Op::ceil: return std::ceil(x);
    case Op::round_nearest_afz: return std::round(x);
    case Op::round_nearest_even: return std::nearbyint(x);
    case Op::sqrt: return std::sqrt(x);
    case Op::add: return x + y;
    case Op::subtract: return x - y;
    case Op::square:
    case Op::multiply: return x * y;
    case Op::divide: return x / y;
    case Op::remainder: return std::fmod(x, y);
    case Op::maximum: return std::isnan(x) || x > y || (x == y && !std::signbit(x)) ? x : y;
    case Op::minimum: return std::isnan(x) || x < y || (x == y && std::signbit(x)) ? x : y;
    default: return std::nullopt;
  }
}

/// Computes the functions that are defined for both real and complex numbers.
template <class Number>
Number function_of(Op op, Number x, Number y) {
  const Real one = 1;
  switch (op) {
    case Op::sqrt: return std::sqrt(x);
    case Op::rsqrt: return one / std::sqrt(x);
    case Op::exponential: return std::exp(x);
    case Op::log: return std::log(x);
    case Op::exp2: return std::pow(Real{2}, x);
    case Op::log2: return std::log(x) / std::log(Real{2});
    case Op::logistic: return one / (one + std::exp(-x));
    case Op::sine: return std::sin(x);
    case Op::cosine: return std::cos(x);
    case Op::tan: return std::tan(x);
    case Op::asin: return std::asin(x);
    case Op::acos: return std::acos(x);
    case Op::atan: return std::atan(x);
    case Op::sinh: return std::sinh(x);
    case Op::cosh: return std::cosh(x);
    case Op::tanh: return std::tanh(x);
    case Op::asinh: return std::asinh(x);
    case Op::acosh: return std::acosh(x);
    case Op::atanh: return std::atanh(x);
    case Op::power: return y == Number{0} ? Number{1} : std::pow(x, y);
    default: refuse_to_evaluate(info(op).name);
  }
}

Real float_op(Op op, Real x, Real y) {
  if (const auto exact = exact_float_op(op, static_cast<double>(x), static_cast<double>(y))) {
    return *exact;
  }
  switch (op) {
    case Op::cbrt: return std::cbrt(x);
    case Op::erf: return std::erf(x);
    case Op::erfc: return std::erfc(x);
    case Op::lgamma: return std::lgamma(x);
    case Op::exponential_minus_one: return std::expm1(x);
    case Op::log_plus_one: return std::log1p(x);
    case Op::atan2: return std::atan2(x, y);
    default: return function_of(op, x, y);
  }
}

Complex complex_op(Op op, Complex x, Complex y) {
  const Complex i(0, 1);
  const Real a = x.real(), b = x.imag();
  switch (op) {
    case Op::abs: return std::abs(x);
    case Op::negate: return -x;
    case Op::sign: return x == Complex{} ? x : x / std::abs(x);
    case Op::add: return std::complex<double>(x) + std::complex<double>(y);
    case Op::subtract: return std::complex<double>(x) - std::complex<double>(y);
    case Op::square:
    case Op::multiply: return {a * y.real() - b * y.imag(), a * y.imag() + b * y.real()};
    case Op::divide: return x / y;
    // These two avoid adding 1, which would lose a small operand's digits.
    case Op::exponential_minus_one:
      return {std::expm1(a) * std::cos(b) - 2 * std::pow(std::sin(b / 2), 2), std::exp(x).imag()};
    case Op::log_plus_one:
      if (std::abs(x) > 0.5L) return std::log(x + 1.0L);
      return {std::log1p(a * (2 + a) + b * b) / 2, std::atan2(b, 1 + a)};
    case Op::atan2: return -i * std::log((y + i * x) / std::sqrt(x * x + y * y));
    default: return function_of(op, x, y);
  }
}

Scalar arithmetic(Op op, ElementType result, const Scalar& x, const Scalar& y) {
  if (is_complex(x.type)) {
    return rounded(result, flushed(rounded(result, complex_op(op, flushed(x), flushed(y)))));
  }
  if (!is_float(x.type)) return wrapped(result, integer_op(op, x, y));
  if (op == Op::negate) return rounded(result, -x.real());
  if (op == Op::abs) return rounded(result, std::abs(x.real()));
  const Real value = float_op(op, flushed(x.type, x.real()), flushed(y.type, y.real()));
  // A remainder is never rounded, so it is not flushed either.
  return rounded(result, op == Op::remainder ? value : flushed(result, value));
}

/// Narrow floats are computed in f32.
Scalar fused_multiply_add(const Scalar& x, const Scalar& y, const Scalar& z) {
  const auto in = [&]<class T>(T) -> Real {
    const auto value = [](const Scalar& s) { return static_cast<T>(flushed(s.type, s.real())); };
    return std::fma(value(x), value(y), value(z));
  };
  return rounded(x.type, flushed(x.type, x.type == ElementType::f64 ? in(0.0) : in(0.0F)));
}

bool compare(const hlo::Attributes& attributes, const Scalar& x, const Scalar& y) {
  const bool is_total = is_float(x.type) && attributes.number(Attr::total_order) == 1;
  const Complex a = is_total ? total_order_key(x) : flushed(x);
  const Complex b = is_total ? total_order_key(y) : flushed(y);
  switch (static_cast<hlo::Direction>(attributes.number(Attr::direction))) {
    case hlo::Direction::eq: return a == b;
    case hlo::Direction::ne: return a != b;
    case hlo::Direction::lt: return a.real() < b.real();
    case hlo::Direction::le: return a.real() <= b.real();
    case hlo::Direction::gt: return a.real() > b.real();
    default: return a.real() >= b.real();
  }
}

Scalar reduce_precision(const hlo::Attributes& attributes, const Scalar& x) {
  const TypeInfo& format = info(x.type);
  Real magnitude = std::abs(x.real());
  if (!std::isfinite(magnitude) || magnitude == 0) return x;
  const int mantissa_bits = static_cast<int>(attributes.number(Attr::mantissa_bits));
  if (mantissa_bits < format.mantissa_bits) {
    // The denormals of narrow types are normal numbers in f32, where the rounding is done.
    const int exponent = std::ilogb(std::max(magnitude, smallest_normal(format.arithmetic)));
    const Real units = std::ldexp(magnitude, mantissa_bits - exponent);
    // With no mantissa bits left, a tie goes to the value whose stored exponent is even.
    const bool stays = mantissa_bits == 0 && units == 1.5L &&
                       (exponent + info(format.arithmetic).exponent_bias) % 2 == 0;
    magnitude = std::ldexp(stays ? 1 : std::nearbyint(units), exponent - mantissa_bits);
  }
  const int64_t exponent_bits = attributes.number(Attr::exponent_bits);
  if (exponent_bits < format.bits - format.mantissa_bits - (format.signs == Signs::both)) {
    const int bias = (1 << (exponent_bits - 1)) - 1;
    if (magnitude >= std::ldexp(1.0L, bias + 1)) magnitude = INFINITY;
    if (magnitude < std::ldexp(1.0L, 1 - bias)) magnitude = 0;
  }
  return rounded(x.type, std::copysign(magnitude, x.real()));
}

/// Returns whether correct implementations of an op may differ in the last bits of its results.
bool is_approximated(Op op, ElementType operand) {
  switch (op) {
    case Op::abs:
    case Op::sign:
    case Op::sqrt:
    case Op::divide:
      return is_complex(operand);
      // clang-format off
    case Op::rsqrt: case Op::cbrt: case Op::exponential: case Op::exponential_minus_one:
    case Op::log: case Op::log_plus_one: case Op::logistic: case Op::tanh: case Op::erf:
    case Op::sine: case Op::cosine: case Op::tan: case Op::asin: case Op::acos: case Op::sinh:
    case Op::cosh: case Op::asinh: case Op::acosh: case Op::atanh: case Op::power: case Op::atan2:
    case Op::exp2: case Op::log2: case Op::atan: case Op::erfc: case Op::lgamma:
      return is_float(component_type(operand));
    // clang-format on
    default: return false;
  }
}

}  // namespace

Scalar element_of(const hlo::Instruction& instruction, std::span<const Scalar> operands) {
  const ElementType result = instruction.shape->element;
  const Scalar &x = operands.front(), &last = operands.back();
  switch (instruction.op) {
    case Op::select: return x.bits != 0 ? operands[1] : last;
    case Op::clamp:
      return arithmetic(Op::minimum, result, arithmetic(Op::maximum, result, x, operands[1]), last);
    case Op::fma: return fused_multiply_add(x, operands[1], last);
    case Op::compare: return predicate(compare(instruction.attributes, x, last));
    case Op::convert: return converted(x, result);
    case Op::reduce_precision: return reduce_precision(instruction.attributes, x);
    case Op::is_finite: return predicate(std::isfinite(x.real()));
    case Op::real: return {result, x.bits};
    case Op::imag:
      return is_complex(x.type) ? Scalar{result, x.imaginary_bits} : rounded(result, Real{0});
    case Op::complex: return {result, x.bits, last.bits};
    default: return arithmetic(instruction.op, result, x, last);
  }
}

Arrays elementwise(const Step& step) {
  Array result = zeros(step.result());
  Scalars operands(step.count());
  for (int64_t i = 0, count = result.type.elements(); i < count; ++i) {
    for (int k = 0; k < step.count(); ++k) {
      // A select's predicate and a clamp's bounds may be scalars.
      operands[k] = step.operand(k).get(step.operand(k).type.rank() == 0 ? 0 : i);
    }
    result.set(i, element_of(step.instruction, operands));
  }
  if (is_approximated(step.instruction.op, step.operand(0).type.element)) {
    result.accuracy = Accuracy::per_element;
  }
  return {std::move(result)};
}

Arrays map(const Step& step) {
  Scalars scalars;
  return {tabulate(step.result(), [&](const Ints& index) {
    scalars.clear();
    for (const auto& operand : step.operands) scalars.push_back(operand->get(index));
    step.callees[0].apply(scalars);
    return scalars[0];
  })};
}

Arrays bitcast_convert(const Step& step) {
  // This treats an array as a little-endian string of bits. An element of fewer than 8 bits is
  // stored in a whole byte.
  const Array& x = step.operand(0);
  const int read = std::min(info(x.type.element).bits, 8);
  const int written = std::min(info(step.result().element).bits, 8);
  Array result = zeros(step.result());
  if (read == 8 && written == 8) return {{step.result(), x.bytes}};
  for (size_t i = 0; i < x.bytes.size() * read; ++i) {
    result.bytes[i / written] |=
        static_cast<char>((x.bytes[i / read] >> i % read & 1) << i % written);
  }
  return {std::move(result)};
}

}  // namespace hlod::reference
