// Serves JAX's calls of LAPACK in a process that has registered no handlers for them, through the
// system's OpenBLAS. That library is loaded when the first such call is bound.
#pragma once

#include <memory>

#include "runtime/abi/kernel.h"

namespace hlod::proto {
class ForeignCall;
}

namespace hlod::lapack {

/// Returns null if the target is not one of runtime/abi/lapack.h. Refuses a call that does not fit
/// its routine.
std::unique_ptr<Kernel> make_kernel(const proto::ForeignCall& spec);

}  // namespace hlod::lapack
