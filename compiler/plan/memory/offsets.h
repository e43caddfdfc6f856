// Buffer assignment: packs buffers into one block of memory, by their lifetimes.
#pragma once

#include <functional>

#include "compiler/plan/plan.h"

namespace hlod::plan {

/// Gives each of the block's buffers that lie in `space` an offset, so that two overlap only if
/// they are never alive at once. Returns the bytes needed.
int64_t assign_offsets(Plan& plan, const Block& block, proto::Place::Space space,
                       const std::function<int64_t(const Buffer&)>& bytes_of);

}  // namespace hlod::plan
