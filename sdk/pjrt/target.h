#pragma once

#include "runtime/exec/devices.h"
#include "support/environment.h"

namespace hlod::pjrt {

/// What all of a process's programs are compiled for: HLOD_TARGET, or else the CPU.
inline const Target& target() {
  static const Target asked = parse_target(environment_variable("HLOD_TARGET"));
  return asked;
}

/// Where all its buffers are.
inline Residence residence() { return residence_of(target()); }

}  // namespace hlod::pjrt
