#include "runtime/abi/element_type.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace hlod {
namespace {

using T = ElementType;
using enum TypeKind;
using enum Specials;
using enum Signs;

// clang-format off
constexpr TypeInfo kTypes[] = {
    {T::pred,          "pred",          "bool",               pred,         8,   T::pred},
    {T::s1,            "s1",            "int1",               signed_int,   1,   T::s8},
    {T::s2,            "s2",            "int2",               signed_int,   2,   T::s8},
    {T::s4,            "s4",            "int4",               signed_int,   4,   T::s8},
    {T::s8,            "s8",            "int8",               signed_int,   8,   T::s8},
    {T::s16,           "s16",           "int16",              signed_int,   16,  T::s16},
    {T::s32,           "s32",           "int32",              signed_int,   32,  T::s32},
    {T::s64,           "s64",           "int64",              signed_int,   64,  T::s64},
    {T::u1,            "u1",            "uint1",              unsigned_int, 1,   T::u8},
    {T::u2,            "u2",            "uint2",              unsigned_int, 2,   T::u8},
    {T::u4,            "u4",            "uint4",              unsigned_int, 4,   T::u8},
    {T::u8,            "u8",            "uint8",              unsigned_int, 8,   T::u8},
    {T::u16,           "u16",           "uint16",             unsigned_int, 16,  T::u16},
    {T::u32,           "u32",           "uint32",             unsigned_int, 32,  T::u32},
    {T::u64,           "u64",           "uint64",             unsigned_int, 64,  T::u64},
    {T::f4e2m1fn,      "f4e2m1fn",      "float4_e2m1fn",      floating,     4,   T::f32, 1,  1,  all_finite},
    {T::f6e2m3fn,      "f6e2m3fn",      "float6_e2m3fn",      floating,     6,   T::f32, 3,  1,  all_finite},
    {T::f6e3m2fn,      "f6e3m2fn",      "float6_e3m2fn",      floating,     6,   T::f32, 2,  3,  all_finite},
    {T::f8e3m4,        "f8e3m4",        "float8_e3m4",        floating,     8,   T::f32, 4,  3},
    {T::f8e4m3,        "f8e4m3",        "float8_e4m3",        floating,     8,   T::f32, 3,  7},
    {T::f8e4m3fn,      "f8e4m3fn",      "float8_e4m3fn",      floating,     8,   T::f32, 3,  7,  nan_is_all_ones},
    {T::f8e4m3fnuz,    "f8e4m3fnuz",    "float8_e4m3fnuz",    floating,     8,   T::f32, 3,  8,  nan_is_minus_zero},
    {T::f8e4m3b11fnuz, "f8e4m3b11fnuz", "float8_e4m3b11fnuz", floating,     8,   T::f32, 3,  11, nan_is_minus_zero},
    {T::f8e5m2,        "f8e5m2",        "float8_e5m2",        floating,     8,   T::f32, 2,  15},
    {T::f8e5m2fnuz,    "f8e5m2fnuz",    "float8_e5m2fnuz",    floating,     8,   T::f32, 2,  16, nan_is_minus_zero},
    {T::f8e5m3fnu,     "f8e5m3fnu",     "float8_e5m3fnu",     floating,     8,   T::f32, 3,  15, nan_is_all_ones, non_negative},
    {T::f8e8m0fnu,     "f8e8m0fnu",     "float8_e8m0fnu",     floating,     8,   T::f32, 0,  127, nan_is_all_ones, positive},
    {T::f16,           "f16",           "float16",            floating,     16,  T::f32, 10, 15},
    {T::bf16,          "bf16",          "bfloat16",           floating,     16,  T::f32, 7,  127},
    {T::f32,           "f32",           "float32",            floating,     32,  T::f32, 23, 127},
    {T::f64,           "f64",           "float64",            floating,     64,  T::f64, 52, 1023},
    {T::c64,           "c64",           "complex64",          complex,      64,  T::c64},
    {T::c128,          "c128",          "complex128",         complex,      128, T::c128},
    {T::tuple,         "tuple",         "",                   structure,    0,   T::tuple},
    {T::token,         "token",         "",                   structure,    0,   T::token},
};
// clang-format on

constexpr auto kByNumber = [] {
  std::array<const TypeInfo*, 64> rows{};
  for (const TypeInfo& row : kTypes) rows[static_cast<int>(row.type)] = &row;
  return rows;
}();

/// The bit patterns that bound a small float's magnitudes.
struct Landmarks {
  unsigned largest_finite;
  unsigned too_large, nan;  ///< What an overflow and a NaN convert to, before they take a sign.
};

Landmarks landmarks(const TypeInfo& format) {
  const unsigned sign = sign_mask(format.type), all_ones = value_mask(format.type) ^ sign;
  switch (format.specials) {
    case ieee: {
      const unsigned infinity = sign - (1U << format.mantissa_bits);
      return {infinity - 1, infinity, infinity | 1U << (format.mantissa_bits - 1)};
    }
    case nan_is_all_ones: return {all_ones - 1, all_ones, all_ones};
    case nan_is_minus_zero: return {all_ones, sign, sign};
    case all_finite: break;
  }
  return {all_ones, all_ones, sign};  // As in XLA, a NaN becomes -0.
}

/// The lowest exponent field of a normal number.
int lowest_exponent(const TypeInfo& format) { return format.signs == positive ? 0 : 1; }

}  // namespace

std::span<const TypeInfo> all_types() { return kTypes; }

const TypeInfo& info(ElementType type) { return *kByNumber[static_cast<int>(type)]; }

std::optional<ElementType> type_named(std::string_view name) {
  for (const TypeInfo& row : kTypes) {
    if (row.name == name) return row.type;
  }
  return std::nullopt;
}

std::optional<ElementType> type_numbered(int64_t number) {
  if (number < 0 || number >= std::ssize(kByNumber) || !kByNumber[number]) return std::nullopt;
  return kByNumber[number]->type;
}

uint64_t value_mask(ElementType type) { return ~uint64_t{0} >> (64 - info(type).bits); }

uint64_t sign_mask(ElementType type) {
  const bool has_sign = is_signed(type) || (is_float(type) && info(type).signs == Signs::both);
  return has_sign ? uint64_t{1} << (info(type).bits - 1) : 0;
}

ElementType component_type(ElementType type) {
  if (!is_complex(type)) return type;
  return type == T::c64 ? T::f32 : T::f64;
}

ElementType unsigned_of_size(int bytes) {
  switch (bytes) {
    case 1: return T::u8;
    case 2: return T::u16;
    case 4: return T::u32;
    default: return T::u64;
  }
}

float decode_small_float(ElementType type, uint16_t bits) {
  const TypeInfo& format = info(type);
  const unsigned largest_finite = landmarks(format).largest_finite;
  const unsigned sign = bits & sign_mask(type), magnitude = (bits & value_mask(type)) ^ sign;
  float value = std::numeric_limits<float>::quiet_NaN();
  if (format.specials == ieee && magnitude == largest_finite + 1) {
    value = std::numeric_limits<float>::infinity();
  } else if (magnitude <= largest_finite &&
             (format.specials != nan_is_minus_zero || magnitude != 0 || sign == 0)) {
    const int exponent = std::max<int>(magnitude >> format.mantissa_bits, lowest_exponent(format));
    const int significand = static_cast<int>(magnitude) - ((exponent - 1) << format.mantissa_bits);
    value = std::ldexp(static_cast<float>(significand),
                       exponent - format.exponent_bias - format.mantissa_bits);
  }
  return sign != 0 ? -value : value;
}

uint16_t encode_small_float(ElementType type, double value) {
  const TypeInfo& format = info(type);
  const auto [largest_finite, too_large, nan] = landmarks(format);
  const unsigned sign = std::signbit(value) ? sign_mask(type) : 0;
  const bool is_lacking = format.signs == positive ? value <= 0 : format.signs != both && value < 0;
  if (std::isnan(value) || is_lacking) return sign | nan;
  if (std::isinf(value)) return sign | too_large;

  const int lowest = lowest_exponent(format);
  const int exponent =
      value == 0 ? lowest : std::max(std::ilogb(value) + format.exponent_bias, lowest);
  const double significand = std::nearbyint(
      std::ldexp(std::abs(value), format.exponent_bias + format.mantissa_bits - exponent));
  // The significand's leading one, or its carry, adds itself to the exponent field.
  const unsigned magnitude =
      std::max(((exponent - 1) << format.mantissa_bits) + static_cast<int>(significand), 0);
  if (magnitude > largest_finite) return sign | too_large;
  return magnitude == 0 && format.specials == nan_is_minus_zero ? 0 : sign | magnitude;
}

}  // namespace hlod
