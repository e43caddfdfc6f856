// What PJRT calls an executable's optimized program, which is an HLO module with its configuration.
#pragma once

#include <string>

#include "sdk/pjrt/executables/executable.h"

namespace hlod::pjrt {

/// Returns a module with the right signature and a single opaque instruction, which shows the
/// executable's level and key. Some frameworks ask for the program after every compile, only to
/// read its shapes and shardings, and this spares them a call to the daemon.
hlo::Module opaque_module(const v1::Signature& signature, const hlod::Executable& code);

/// Returns a serialized ModuleWithConfig of `module`, with the program's shardings.
std::string optimized_program(const Loaded& loaded, hlo::Module module);

}  // namespace hlod::pjrt
