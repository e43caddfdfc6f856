#pragma once

#include <optional>

#include "compiler/plan/plan.h"

namespace hlod::plan {

/// The kernel of an op that needs to know its replica. It takes that, the operands and the result.
std::optional<Kernel> lower_replica_call(const hlo::Computation& computation, hlo::Id id);

}  // namespace hlod::plan
