// Runs LLVM's NVPTX code generator on one kernel at a time.
#pragma once

#include <string>

#include "compiler/backend/cuda/kernel.h"

namespace hlod::cuda {

/// Returns a PTX module whose one entry is the kernel. Many threads may call it at once.
std::string ptx_of(const Kernel& kernel, int architecture);

}  // namespace hlod::cuda
