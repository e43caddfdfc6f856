#include "runtime/abi/array_type.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace hlod {

int64_t product(IntSpan dims) {
  uint64_t result = 1;  // Unsigned, since huge sizes may come before a zero.
  for (const int64_t size : dims) result *= size;
  return static_cast<int64_t>(result);
}

Ints row_major_strides(IntSpan dims) {
  Ints strides(dims.size(), 1);
  for (size_t d = dims.size(); d-- > 1;) strides[d - 1] = strides[d] * dims[d];
  return strides;
}

int64_t total_bytes(std::span<const ArrayType> arrays) {
  int64_t bytes = 0;
  for (const ArrayType& array : arrays) bytes += array.bytes();
  return bytes;
}

std::string to_string(const ArrayType& type) {
  return fmt::format("{}[{}]", info(type.element).name, fmt::join(type.dims, ","));
}

}  // namespace hlod
