#include "runtime/exec/devices.h"

#include "runtime/abi/isa.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/program.h"
#include "runtime/exec/cpu_program.h"
#include "support/error.h"

namespace hlod {

Target for_this_process(Target target) {
  if (auto* cpu = std::get_if<CpuTarget>(&target); cpu && !cpu->isa) cpu->isa = host_isa();
  if (auto* gpu = std::get_if<CudaTarget>(&target); gpu && !gpu->architecture) {
    gpu->architecture = cuda::best_architecture();
  }
  return target;
}

Residence residence_of(const Target& target) {
  return std::holds_alternative<CudaTarget>(target) ? Residence::gpu : Residence::host;
}

std::unique_ptr<Program> load_program(const Target& target, const proto::Executable& spec,
                                      const HloxSections& sections, Footprint footprint,
                                      ffi::CallSites& foreign_calls) {
  if (const auto* gpu = std::get_if<CudaTarget>(&target); gpu && gpu->architecture) {
    return std::make_unique<cuda::Program>(*gpu, sections);
  }
  const auto* cpu = std::get_if<CpuTarget>(&target);
  if (!cpu || !cpu->isa || *cpu->isa > host_isa()) {
    refuse("the executable was compiled for {}, but this machine runs cpu:{}; compile it again",
           to_string(target), name(host_isa()));
  }
  return std::make_unique<cpu::Program>(spec, sections, *cpu->isa, std::move(footprint),
                                        foreign_calls);
}

}  // namespace hlod
