// PJRT's events, which tell a framework when asynchronous work has ended.
#pragma once

#include "sdk/pjrt/abi.h"

namespace hlod::pjrt {

/// The plugin does all its work on the caller's thread, and a call returns its own failure. So
/// every call gives out this one event, which is always ready.
Event* finished();

}  // namespace hlod::pjrt
