// HLO's convert, as nodes of a nest. The convert node itself takes only the types that have
// arithmetic, and f16 and bf16 to and from f32. Every other conversion is spelt out here as
// arithmetic on bits, from the type's row of the table, so it vectorises and fuses on every target.

#include <bit>
#include <cmath>

#include "compiler/plan/fusion/nest_builder.h"

namespace hlod::plan {
namespace {

NodeId convert_natively(NestBuilder& b, NodeId x, ElementType to) {
  return b.type(x) == to ? x : b.add({ScalarOp::convert, to, {x}});
}

/// The bits of an f32 or an f64.
uint64_t bits_in(ElementType type, double value) {
  if (type == ElementType::f64) return std::bit_cast<uint64_t>(value);
  return std::bit_cast<uint32_t>(static_cast<float>(value));
}

/// The unused bits of a byte are ignored when it is read, and zero when it is written.
NodeId unpack_integer(NestBuilder& b, NodeId x) {
  using enum ScalarOp;
  const TypeInfo& narrow = info(b.type(x));
  const NodeId byte = b.bitcast(x, narrow.arithmetic);
  if (is_unsigned(narrow.type)) return b.apply_with(bit_and, byte, value_mask(narrow.type));
  const int unused = 8 - narrow.bits;
  return b.apply_with(shift_right_arithmetic, b.apply_with(shift_left, byte, unused), unused);
}

/// Like any other integer, a narrow one saturates from a float and wraps from an integer.
NodeId pack_integer(NestBuilder& b, NodeId x, ElementType to) {
  NodeId byte = convert_natively(b, x, info(to).arithmetic);
  if (is_float(b.type(x))) {
    byte = b.apply_with(ScalarOp::minimum, byte, value_mask(to) ^ sign_mask(to));
    if (is_signed(to)) byte = b.apply_with(ScalarOp::maximum, byte, -sign_mask(to));
  }
  return b.bitcast(b.apply_with(ScalarOp::bit_and, byte, value_mask(to)), to);
}

/// Widens a float of 8 bits or fewer to f32. The integers are signed, as vector comparisons are.
NodeId decode_float(NestBuilder& b, NodeId x) {
  using enum ScalarOp;
  constexpr ElementType kWord = ElementType::s32;
  const TypeInfo &narrow = info(b.type(x)), &wide = info(ElementType::f32);
  const uint64_t sign_bit = sign_mask(narrow.type);
  const auto number = [&](double value) { return b.bits(kWord, bits_in(wide.type, value)); };
  const NodeId code = convert_natively(b, b.bitcast(x, ElementType::u8), kWord);
  const NodeId size = b.apply_with(bit_and, code, value_mask(narrow.type) ^ sign_bit);

  const uint64_t rebias = wide.exponent_bias - narrow.exponent_bias;
  const NodeId shifted = b.apply_with(shift_left, size, wide.mantissa_bits - narrow.mantissa_bits);
  const NodeId normal = b.apply_with(add, shifted, rebias << wide.mantissa_bits);
  const auto with_lowest_exponent = [&] {
    if (narrow.signs == Signs::positive) return number(decode_small_float(narrow.type, 0));
    const uint64_t unit = bits_in(wide.type, decode_small_float(narrow.type, 1));
    return b.bitcast(b.apply_with(multiply, convert_natively(b, size, wide.type), unit), kWord);
  };
  const NodeId lowest = with_lowest_exponent();
  NodeId result =
      b.apply(select, b.apply_with(less, size, 1 << narrow.mantissa_bits), lowest, normal);

  const auto replace = [&](NodeId condition, double value) {
    result = b.apply(select, condition, number(value), result);
  };
  const uint64_t too_large = encode_small_float(narrow.type, INFINITY);
  switch (narrow.specials) {
    case Specials::ieee:
      replace(b.apply(less, b.bits(kWord, too_large), size), NAN);
      replace(b.apply_with(equal, size, too_large), INFINITY);
      break;
    case Specials::nan_is_all_ones: replace(b.apply_with(equal, size, too_large), NAN); break;
    case Specials::nan_is_minus_zero: replace(b.apply_with(equal, code, sign_bit), NAN); break;
    case Specials::all_finite: break;
  }
  if (sign_bit != 0) {
    const NodeId sign = b.apply_with(bit_and, code, sign_bit);
    result = b.apply(bit_or, result, b.apply_with(shift_left, sign, wide.bits - narrow.bits));
  }
  return b.bitcast(result, wide.type);
}

/// Rounds the bits of a positive f32 or f64 to those of a narrow float whose exponent has no limit.
NodeId round_magnitude(NestBuilder& b, NodeId size, const TypeInfo& wide, const TypeInfo& narrow) {
  using enum ScalarOp;
  const ElementType word = b.type(size);
  const auto is_below = [&](double limit) {
    return b.apply_with(less, size, bits_in(wide.type, limit));
  };
  const int dropped = wide.mantissa_bits - narrow.mantissa_bits;
  const uint64_t rebias = wide.exponent_bias - narrow.exponent_bias;
  const uint64_t offset = (uint64_t{1} << (dropped - 1)) - 1 - (rebias << wide.mantissa_bits);
  // With no mantissa, the last digit is the leading one, so a tie always rounds up.
  const NodeId is_odd =
      narrow.mantissa_bits == 0
          ? b.bits(word, 1)
          : b.apply_with(bit_and, b.apply_with(shift_right_logical, size, dropped), 1);
  const NodeId nudged = b.apply(add, b.apply_with(add, size, offset), is_odd);
  const NodeId normal = b.apply_with(shift_right_logical, nudged, dropped);

  const double least = decode_small_float(narrow.type, 1);
  if (narrow.signs == Signs::positive) {
    return b.apply(select, is_below(0.75 * least), b.bits(word, 0), normal);
  }
  // Denormals are whole multiples of the least one. Adding a number whose last digit has that
  // weight leaves the multiple in the low bits, correctly rounded.
  const uint64_t rounder = bits_in(wide.type, std::ldexp(least, wide.mantissa_bits));
  const NodeId sum = b.apply_with(add, b.bitcast(size, wide.type), rounder);
  const NodeId denormal = b.apply_with(subtract, b.bitcast(sum, word), rounder);
  return b.apply(select, is_below(std::ldexp(least, narrow.mantissa_bits)), denormal, normal);
}

/// Rounds an f32 or an f64 as encode_small_float does.
NodeId encode_float(NestBuilder& b, NodeId x, ElementType to) {
  using enum ScalarOp;
  const TypeInfo &narrow = info(to), &wide = info(b.type(x));
  const ElementType word = wide.bits == 32 ? ElementType::s32 : ElementType::s64;
  const uint64_t too_large = encode_small_float(to, INFINITY), nan = encode_small_float(to, NAN);
  const NodeId raw = b.bitcast(x, word);
  const NodeId size = b.apply_with(bit_and, raw, ~sign_mask(word));
  NodeId code = b.apply_with(minimum, round_magnitude(b, size, wide, narrow), too_large);

  const auto nan_if_below = [&](NodeId low, NodeId high) {
    code = b.apply(select, b.apply(less, low, high), b.bits(word, nan), code);
  };
  if (nan != too_large) nan_if_below(b.bits(word, bits_in(wide.type, INFINITY)), size);
  switch (narrow.signs) {
    case Signs::positive: nan_if_below(raw, b.bits(word, 1)); break;
    // Subtracting one wraps the bits of -0 round to a positive number, and those of +0 to -1.
    case Signs::non_negative: nan_if_below(b.apply_with(subtract, raw, 1), b.bits(word, -1)); break;
    case Signs::both: {
      const NodeId top = b.apply_with(shift_right_logical, raw, wide.bits - narrow.bits);
      const NodeId with_sign = b.apply(bit_or, code, b.apply_with(bit_and, top, sign_mask(to)));
      code = narrow.specials == Specials::nan_is_minus_zero
                 ? b.apply(select, b.apply_with(equal, code, 0), code, with_sign)
                 : with_sign;
    }
  }
  return b.bitcast(convert_natively(b, code, unsigned_of_size(byte_size(to))), to);
}

}  // namespace

NodeId NestBuilder::convert(NodeId x, ElementType to) {
  const ElementType from = type(x);
  if (from == to) return x;
  if (info(from).arithmetic != from) {
    return convert(is_integer(from)       ? unpack_integer(*this, x)
                   : byte_size(from) == 1 ? decode_float(*this, x)
                                          : convert_natively(*this, x, ElementType::f32),
                   to);
  }
  if (is_complex(to)) {
    const ElementType part = component_type(to);
    const NodeId real = convert(is_complex(from) ? apply(ScalarOp::real, x) : x, part);
    const NodeId imag = is_complex(from) ? convert(apply(ScalarOp::imag, x), part) : bits(part, 0);
    return apply(ScalarOp::complex, real, imag);
  }
  if (is_complex(from)) {
    if (to == ElementType::pred) return apply_with(ScalarOp::not_equal, x, 0);
    return convert(apply(ScalarOp::real, x), to);
  }
  if (info(to).arithmetic == to) return convert_natively(*this, x, to);
  if (is_integer(to)) return pack_integer(*this, x, to);
  // Going by way of f32 would round twice.
  if (from == ElementType::f64) return encode_float(*this, x, to);
  x = convert_natively(*this, x, ElementType::f32);
  return byte_size(to) == 1 ? encode_float(*this, x, to) : convert_natively(*this, x, to);
}

}  // namespace hlod::plan
