// Serves the custom call hlod.Assert, with which a module checks its own data. The call takes one
// pred[], and ends the run with its attribute `message` if that is false.
#pragma once

#include <memory>

#include "runtime/abi/kernel.h"

namespace hlod::proto {
class ForeignCall;
}

namespace hlod::ffi {

/// Returns null if the call has another target.
std::unique_ptr<Kernel> make_assertion(const proto::ForeignCall& spec);

}  // namespace hlod::ffi
