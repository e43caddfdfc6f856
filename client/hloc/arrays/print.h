#pragma once

#include <cstddef>
#include <string>

#include "runtime/abi/array_type.h"

namespace hlod::hloc {

/// The elements in nested brackets and aligned columns, much as NumPy prints them. Of more than
/// 1000, only those at the edges are shown. A float has the fewest digits that identify it.
std::string to_text(const ArrayType& type, const std::byte* elements);

/// All the elements, as nested lists. A complex number is a pair. What JSON has no number for is
/// a string: "NaN", "Infinity" or "-Infinity". An array with no elements is [].
std::string to_json(const ArrayType& type, const std::byte* elements);

}  // namespace hlod::hloc
