// The order in which an array's dimensions lie in memory. Throughout the plugin, that is a list
// named `minor_to_major`, which is empty for row-major. Arrays are always dense, and never tiled.
#pragma once

#include <string>

#include "runtime/abi/array_type.h"

namespace hlod::pjrt {

/// Checks a full list of the dimensions, and returns it as the plugin keeps it.
Ints checked_order(const ArrayType& type, IntSpan minor_to_major);

/// Returns the type of the row-major array that has the same bytes, which is all the runtime sees.
ArrayType stored_type(ArrayType type, IntSpan minor_to_major);

Ints byte_strides(const ArrayType& type, IntSpan minor_to_major);

/// A layout as HLO writes it, such as "{0,1}". This is the only form in which frameworks read one.
struct LayoutText {
  LayoutText(size_t rank, IntSpan minor_to_major);

  std::string text;
};

}  // namespace hlod::pjrt
