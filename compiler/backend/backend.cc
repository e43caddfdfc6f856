// The one place in the compiler that looks at which kind of target was asked for.

#include "compiler/backend/backend.h"

#include "compiler/backend/cpu/cpu_backend.h"
#include "compiler/backend/cuda/cuda_backend.h"
#include "runtime/abi/isa.h"
#include "support/error.h"

namespace hlod::compiler {

Target resolve_target(const Target& target) {
  if (const auto* cpu = std::get_if<CpuTarget>(&target)) {
    return cpu->isa ? *cpu : CpuTarget{host_isa()};
  }
  if (const auto* gpu = std::get_if<CudaTarget>(&target)) {
    if (gpu->architecture) return *gpu;
    fail(Fault::usage, "no GPU is looked for here, so name its kind: cuda:sm_80 or cuda:sm_90");
  }
  reject_target(std::get<OtherTarget>(target));
}

std::unique_ptr<Backend> make_backend(const Options& options) {
  if (const auto* gpu = std::get_if<CudaTarget>(&options.target)) {
    return cuda::make_backend(*gpu, options.assembler);
  }
  return cpu::make_backend(std::get<CpuTarget>(options.target).isa.value(), options.level);
}

}  // namespace hlod::compiler
