// Describes the ops that depend on which replica runs them as calls of library kernels.
#pragma once

#include <optional>

#include "compiler/plan/plan.h"

namespace hlod::plan {

/// Returns nothing for any other op. The kernel's buffers are the replica, the operands and the
/// result.
std::optional<Kernel> lower_replica_call(const hlo::Computation& computation, hlo::Id id);

}  // namespace hlod::plan
