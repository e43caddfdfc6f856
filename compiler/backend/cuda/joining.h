// Joins calls into pipelines, to save launches and trips to global memory.
//
// On a GPU a pipeline is one kernel. Each of its parts is a thread block, whose threads run the
// stages in order with barriers between them. Its local buffers are in shared memory.
#pragma once

#include <span>

#include "compiler/plan/plan.h"

namespace hlod::cuda {

/// This many blocks give each multiprocessor of a large GPU two.
inline constexpr int64_t kEnoughBlocks = 256;
/// Of the 48 KiB that a block may have, this leaves room for reductions and for alignment.
inline constexpr int64_t kMostSharedBytes = int64_t{36} << 10;

/// Joins the calls whose work splits the same way, as a softmax's does by rows. Consecutive small
/// calls become a kernel of one block, and so do loops and branches that hold only small calls.
void join_kernels(plan::Plan& plan);

/// Chooses a number of blocks: a divisor of `parts` that gives each block enough points, and at
/// most `most_each` parts.
int64_t blocks_for(int64_t parts, int64_t points_per_part, int64_t most_each);

/// Makes a pipeline of `stages`. Each block must touch only its own part of the `local` buffers,
/// and no other step may touch them at all.
plan::Step make_kernel(plan::Plan& plan, plan::Block stages, int64_t blocks,
                       std::span<const plan::BufferId> local);

}  // namespace hlod::cuda
