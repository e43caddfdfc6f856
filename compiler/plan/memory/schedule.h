#pragma once

#include <span>

#include "compiler/plan/plan.h"

namespace hlod::plan {

/// Reorders a block so that its peak of memory is low, and values die while they are in cache.
/// The block owns the buffers from `first_owned` on. Those in `kept` outlive it, and so their
/// memory is there from the start.
Block schedule(const Plan& plan, Block block, BufferId first_owned, std::span<const BufferId> kept);

}  // namespace hlod::plan
