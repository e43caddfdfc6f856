#pragma once

#include <span>

#include "compiler/plan/plan.h"

// On a GPU a pipeline is one kernel. Each part is a block, whose threads run the stages in turn
// with barriers between them, and its local buffers are in shared memory.

namespace hlod::cuda {

/// Two for each multiprocessor of a large GPU.
inline constexpr int64_t kEnoughBlocks = 256;
/// Of the 48 KiB that a block may have, this leaves room for reductions and for alignment.
inline constexpr int64_t kMostSharedBytes = int64_t{36} << 10;

/// Joins the calls whose work splits the same way, as a softmax's does by rows. Runs of small calls
/// become one block, and so do the loops and branches that hold nothing else.
void join_kernels(plan::Plan& plan);

/// A divisor of `parts` that gives each block enough points, and at most `most_each` parts.
int64_t blocks_for(int64_t parts, int64_t points_per_part, int64_t most_each);

/// Each block must touch only its own part of the `local` buffers, and no other step any of them.
plan::Step make_kernel(plan::Plan& plan, plan::Block stages, int64_t blocks,
                       std::span<const plan::BufferId> local);

}  // namespace hlod::cuda
