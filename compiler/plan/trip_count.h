// Recognises counted loops.
#pragma once

#include <optional>

#include "compiler/ir/module.h"

namespace hlod::plan {

/// How often a `while` of a flattened module runs its body, if it counts up from one constant to
/// another.
std::optional<int64_t> trip_count(const hlo::Module& module, const hlo::Computation& computation,
                                  hlo::Id loop);

}  // namespace hlod::plan
