// Keeps one copy of arrays that are equal and never change. The executables for a model's many
// input sizes, and the two tiers of one, mostly prepare the very same arrays from its weights.
#pragma once

#include <memory>

#include "runtime/cpu/memory.h"

namespace hlod {

/// Returns an array with the same bytes as `array`, which is in the host's memory: one that this
/// has returned before and that is still in use, or else `array` itself. Any thread may call it.
std::shared_ptr<const Memory> share_array(Memory array, size_t bytes);

}  // namespace hlod
