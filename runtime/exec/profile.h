// The built-in profiler.
#pragma once

#include <memory>
#include <vector>

#include "runtime/abi/kernel.h"

namespace hlod {

/// If HLOD_PROFILE is 1, this wraps an executable's kernels so that they add up their time. When
/// the last of them is destroyed, the costliest are printed to standard error.
void profile_if_asked(std::vector<std::unique_ptr<Kernel>>& kernels);

}  // namespace hlod
