#pragma once

#include <optional>

#include "runtime/abi/nest.h"

namespace hlod::cpu {

/// The same work with no reduced axes, if those are short. What is the same at every point can
/// then be loaded once, and no sum runs across lanes.
std::optional<Nest> with_reduction_unrolled(const Nest& nest);

}  // namespace hlod::cpu
