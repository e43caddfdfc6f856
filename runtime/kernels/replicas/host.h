#pragma once

#include <cstdint>

namespace hlod {

/// Serves a program's calls back into the process that runs it, on the replica's own thread. The
/// buffers are the call's operands and then its results. What it throws ends the run.
using HostFunction = void (*)(int64_t callback, int replica, void* const* buffers);

/// For the whole process, which also numbers the callbacks. Without one, such a call fails.
void set_host_function(HostFunction function);

}  // namespace hlod
