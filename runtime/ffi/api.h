// The table of functions through which handlers call the runtime.
#pragma once

#include "runtime/ffi/abi.h"

namespace hlod::ffi {

const abi::Api& api();

/// Returns a frame with no buffers and no attributes.
abi::CallFrame empty_frame();

}  // namespace hlod::ffi
