// The types of elements, with one table of what is known about each.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace hlod {

/// Numbered as XLA's PrimitiveType. The numbers are part of the executable format and the C API.
// clang-format off
enum class ElementType : uint8_t {
  pred = 1, s8 = 2, s16 = 3, s32 = 4, s64 = 5, u8 = 6, u16 = 7, u32 = 8, u64 = 9,
  f16 = 10, f32 = 11, f64 = 12, tuple = 13, c64 = 15, bf16 = 16, token = 17, c128 = 18,
  f8e5m2 = 19, f8e4m3fn = 20, s4 = 21, u4 = 22, f8e4m3b11fnuz = 23, f8e5m2fnuz = 24,
  f8e4m3fnuz = 25, s2 = 26, u2 = 27, f8e4m3 = 28, f8e3m4 = 29, s1 = 30, u1 = 31, f4e2m1fn = 32,
  f8e8m0fnu = 33, f6e3m2fn = 35, f6e2m3fn = 36, f8e5m3fnu = 37,
};
// clang-format on

enum class TypeKind : uint8_t { pred, signed_int, unsigned_int, floating, complex, structure };

/// How a floating-point format encodes infinities and NaNs.
enum class Specials : uint8_t {
  ieee,               ///< The top exponent holds infinities and NaNs.
  nan_is_all_ones,    ///< No infinity ("fn").
  nan_is_minus_zero,  ///< No infinity and one zero ("fnuz").
  all_finite,         ///< Neither infinity nor NaN, so overflow saturates.
};

/// Which numbers a floating-point format has. Any other number converts to its NaN.
enum class Signs : uint8_t {
  both,
  non_negative,  ///< It has no sign bit.
  positive,      ///< It has no sign bit, and its lowest exponent is normal, which leaves no zero.
};

struct TypeInfo {
  ElementType type;
  std::string_view name;   ///< As HLO text spells it.
  std::string_view numpy;  ///< The dtype's name in NumPy or ml_dtypes.
  TypeKind kind;
  int bits;
  /// The type that arithmetic is done in. Where that is another type, values of this type are only
  /// stored, and are converted for each op.
  ElementType arithmetic;
  int mantissa_bits = 0;
  int exponent_bias = 0;
  Specials specials = Specials::ieee;
  Signs signs = Signs::both;
};

std::span<const TypeInfo> all_types();
const TypeInfo& info(ElementType type);
std::optional<ElementType> type_named(std::string_view name);
std::optional<ElementType> type_numbered(int64_t number);

/// A value of fewer than 8 bits takes a whole byte, of which it uses the low bits.
inline int byte_size(ElementType type) { return (info(type).bits + 7) / 8; }
inline bool is_sub_byte(ElementType type) { return info(type).bits % 8 != 0; }
inline bool is_float(ElementType type) { return info(type).kind == TypeKind::floating; }
inline bool is_complex(ElementType type) { return info(type).kind == TypeKind::complex; }
inline bool is_signed(ElementType type) { return info(type).kind == TypeKind::signed_int; }
inline bool is_unsigned(ElementType type) { return info(type).kind == TypeKind::unsigned_int; }
inline bool is_integer(ElementType type) { return is_signed(type) || is_unsigned(type); }

/// The bits that hold a value, for a type of up to 64 bits.
uint64_t value_mask(ElementType type);
/// The sign bit of an integer or a float, or zero if the type has none.
uint64_t sign_mask(ElementType type);

/// The type of a complex number's parts; any other type is its own.
ElementType component_type(ElementType type);
/// The unsigned integer of 1, 2, 4 or 8 bytes.
ElementType unsigned_of_size(int bytes);

/// Conversions for the floating-point types of 16 bits or fewer. Encoding rounds to nearest even,
/// or upwards from a tie if the type has no mantissa.
float decode_small_float(ElementType type, uint16_t bits);
uint16_t encode_small_float(ElementType type, double value);

}  // namespace hlod
