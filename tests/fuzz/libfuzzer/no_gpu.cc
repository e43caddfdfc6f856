// The pipeline names the GPU's phases, which would bring LLVM into the link. No input reaches them.

#include <cstdlib>

#include "compiler/backend/cuda/generation.h"
#include "compiler/backend/cuda/joining.h"
#include "compiler/backend/cuda/lower/lowering.h"

namespace hlod::cuda {

void lower_calls(plan::Plan&, CudaTarget) { std::abort(); }
void join_kernels(plan::Plan&) { std::abort(); }
std::string generate_program(const plan::Plan&, CudaTarget, Assembler*, compiler::KernelStore*,
                             const std::function<void(double)>&) {
  std::abort();
}
std::string list_ptx(const std::string&) { std::abort(); }

}  // namespace hlod::cuda
