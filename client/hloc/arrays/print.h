// Prints arrays as text and as JSON.
#pragma once

#include <cstddef>
#include <string>

#include "runtime/abi/array_type.h"

namespace hlod::hloc {

/// Lays out the elements in nested brackets and aligned columns, much as NumPy does. If there are
/// more than 1000, only those at the edges are shown. A float has the fewest digits that identify
/// it.
std::string to_text(const ArrayType& type, const std::byte* elements);

/// Returns all the elements, as nested lists. A complex number is a pair. JSON has no NaN or
/// infinity, so those are the strings "NaN", "Infinity" and "-Infinity". An empty array is [].
std::string to_json(const ArrayType& type, const std::byte* elements);

}  // namespace hlod::hloc
