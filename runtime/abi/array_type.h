// The types of arrays, as both the compiler and the runtime see them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/abi/element_type.h"

namespace hlod {

using Ints = std::vector<int64_t>;
using IntSpan = std::span<const int64_t>;

int64_t product(IntSpan dims);
Ints row_major_strides(IntSpan dims);

/// The type of a dense, row-major array.
struct ArrayType {
  ElementType element = ElementType::f32;
  Ints dims;

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t elements() const { return product(dims); }
  int64_t bytes() const { return elements() * byte_size(element); }
  bool operator==(const ArrayType&) const = default;
};

int64_t total_bytes(std::span<const ArrayType> arrays);

/// As HLO writes it: "f32[2,3]".
std::string to_string(const ArrayType& type);

}  // namespace hlod
