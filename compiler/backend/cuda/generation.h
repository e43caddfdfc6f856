// The code generator: it compiles a plan's kernels, and writes them with the steps that launch
// them.
#pragma once

#include <functional>
#include <string>

#include "compiler/backend/cuda/assembler.h"
#include "compiler/backend/kernel_store.h"
#include "compiler/plan/plan.h"
#include "proto/options.h"

namespace hlod::cuda {

/// Returns the code section for a lowered plan, which is a proto::cuda::Program. Either pointer may
/// be null.
std::string generate_program(const plan::Plan& plan, CudaTarget target, Assembler* assembler,
                             compiler::KernelStore* store,
                             const std::function<void(double share)>& on_progress);

/// The PTX of the kernels in a code section, one after another.
std::string list_ptx(const std::string& code);

}  // namespace hlod::cuda
