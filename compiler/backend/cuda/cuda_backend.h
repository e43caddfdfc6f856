// The back end for NVIDIA's GPUs.
#pragma once

#include "compiler/backend/backend.h"

namespace hlod::cuda {

/// The target must have its architecture. `assembler` may be null.
std::unique_ptr<compiler::Backend> make_backend(CudaTarget target, Assembler* assembler);

}  // namespace hlod::cuda
