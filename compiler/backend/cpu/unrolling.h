// Unrolls short reductions completely, which gives tuning one more variant to try.
#pragma once

#include <optional>

#include "runtime/abi/nest.h"

namespace hlod::cpu {

/// Returns the same work with no reduced axes, if those are short. A value that is the same at
/// every parallel point can then be loaded once, and no sum runs across vector lanes.
std::optional<Nest> with_reduction_unrolled(const Nest& nest);

}  // namespace hlod::cpu
