#pragma once

#include <optional>

#include "runtime/abi/nest.h"

namespace hlod::plan {

/// The same work with each complex value as two real ones, which is what code generators take.
/// Nothing if the nest has no complex value, or a function of one that only the library has.
std::optional<Nest> in_real_parts(const Nest& nest);

}  // namespace hlod::plan
