// PJRT's FFI extension, with which a framework registers handlers and passes its own objects to
// them. jaxlib passes a program's Python callbacks in this way.
#pragma once

#include "runtime/ffi/context.h"
#include "sdk/pjrt/abi.h"

namespace hlod::pjrt {

/// A framework may destroy it once Execute has returned, but keeps the data until the run ends.
struct ExecuteContext {
  ffi::UserData user_data;
};

/// `options` may be null.
ffi::UserData user_data_of(const abi::RunOptions* options);

}  // namespace hlod::pjrt
