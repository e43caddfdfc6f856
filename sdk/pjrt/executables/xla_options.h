// The options that a program sets for XLA by name, as with JAX's `compiler_options`. None changes
// what hlod compiles, but a mistake in one is an error here, as it is there.
#pragma once

#include "sdk/pjrt/executables/messages.h"

namespace hlod::pjrt {

void check_xla_options(const pb::CompileOptions& options);

}  // namespace hlod::pjrt
