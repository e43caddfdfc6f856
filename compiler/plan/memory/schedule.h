// Chooses the order in which steps run.
#pragma once

#include <span>

#include "compiler/plan/plan.h"

namespace hlod::plan {

/// Reorders a block so that its peak use of memory is low, and so that values are used while they
/// are still in cache. The block owns the buffers from `first_owned` on. Those in `kept` outlive
/// it, so their memory counts as held from the start.
Block schedule(const Plan& plan, Block block, BufferId first_owned, std::span<const BufferId> kept);

}  // namespace hlod::plan
