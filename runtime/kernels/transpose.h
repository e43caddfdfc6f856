#pragma once

// Transposes of small matrices, for the interpreter and for generated code.

#include "runtime/abi/generated.h"

namespace hlod {

/// `element_bytes` must be 1, 2, 4 or 8.
Transpose transpose_of_size(int element_bytes);

}  // namespace hlod
