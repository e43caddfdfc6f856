// Copies an array in the host's memory from one arrangement to another.
#pragma once

#include <cstddef>

#include "runtime/abi/array_type.h"

namespace hlod::pjrt {

/// The strides are in bytes, and may be negative or zero.
void copy_array(const ArrayType& type, std::byte* to, IntSpan to_strides, const std::byte* from,
                IntSpan from_strides);

}  // namespace hlod::pjrt
