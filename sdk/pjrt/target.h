#pragma once

#include <string>

#include "runtime/abi/cuda_target.h"
#include "runtime/cpu/memory.h"
#include "support/environment.h"

namespace hlod::pjrt {

/// What all of a process's programs are compiled for: HLOD_TARGET, or else the CPU.
inline const std::string& target() {
  static const std::string asked = environment_variable("HLOD_TARGET"), cpu = "cpu";
  return asked.empty() ? cpu : asked;
}

/// Where all its buffers are.
inline Residence residence() {
  return cuda::names_gpu(target()) ? Residence::gpu : Residence::host;
}

}  // namespace hlod::pjrt
