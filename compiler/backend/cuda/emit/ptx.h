#pragma once

#include <string>

#include "compiler/backend/cuda/kernel.h"

namespace hlod::cuda {

/// A module whose one entry is the kernel. Safe to call from many threads.
std::string ptx_of(const Kernel& kernel, int architecture);

}  // namespace hlod::cuda
