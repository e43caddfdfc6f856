#pragma once

// Converts between a number and the bits that an array element stores.

#include <bit>
#include <cstdint>
#include <string>

#include "runtime/abi/element_type.h"

namespace hlod::hlo {

/// Returns a mask of the lowest `count` bits.
inline uint64_t low_bits(int count) {
  return count == 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

/// Equal constants must have equal bytes, whatever a file holds in the rest of each byte.
inline void clear_unused_bits(ElementType element, std::string& elements) {
  if (!is_sub_byte(element)) return;
  const auto mask = static_cast<char>(value_mask(element));
  for (char& byte : elements) byte &= mask;
}

/// Rounds `value` to a floating-point type, to nearest even.
inline uint64_t encode_float(ElementType element, double value) {
  if (element == ElementType::f64) return std::bit_cast<uint64_t>(value);
  if (element == ElementType::f32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  return encode_small_float(element, value);
}

inline double decode_float(ElementType element, uint64_t bits) {
  if (element == ElementType::f64) return std::bit_cast<double>(bits);
  if (element == ElementType::f32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return decode_small_float(element, static_cast<uint16_t>(bits));
}

}  // namespace hlod::hlo
