// Tells when a GPU has done its work, without waiting for it.
#pragma once

#include "sdk/pjrt/dispatch/completion.h"

namespace hlod::pjrt {

/// Returns the end of all that the current GPU has been given so far. It carries that work's error.
Done when_gpu_is_done();

}  // namespace hlod::pjrt
