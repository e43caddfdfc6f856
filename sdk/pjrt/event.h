// PJRT's events, which tell a framework when asynchronous work has ended.
#pragma once

#include "sdk/pjrt/abi.h"
#include "sdk/pjrt/dispatch/completion.h"

namespace hlod::pjrt {

/// Returns a handle that the framework destroys. Work that has succeeded needs no allocation.
Event* event_for(const Done& done);

}  // namespace hlod::pjrt
