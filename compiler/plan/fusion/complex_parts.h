// Rewrites arithmetic on complex numbers as arithmetic on their real and imaginary parts, since the
// code generators take only real numbers.
#pragma once

#include <optional>

#include "runtime/abi/nest.h"

namespace hlod::plan {

/// Returns nothing if the nest has no complex value, or applies a function to one that only the
/// kernel library has.
std::optional<Nest> in_real_parts(const Nest& nest);

}  // namespace hlod::plan
