#pragma once

#include <memory>
#include <vector>

#include "runtime/abi/kernel.h"

namespace hlod {

/// With HLOD_PROFILE=1, wraps an executable's kernels so that they add up their time. The last to
/// be destroyed prints the costliest to standard error.
void profile_if_asked(std::vector<std::unique_ptr<Kernel>>& kernels);

}  // namespace hlod
