// Lets Ctrl-C end a compile under JAX. Other frameworks never turn this on.
//
// Python raises KeyboardInterrupt only on its main thread, and only once the plugin has returned.
// So sdk/python/hlod_jax/_interrupts.py reports when each thread begins and ends a compile, and the
// plugin watches for SIGINT during those of the main thread.
//
// Some releases of jaxlib call the plugin from a thread pool, where it cannot tell whose compile it
// has. There it gives one up only while no other Python thread is compiling.
#pragma once

#include <functional>

namespace hlod::pjrt {

/// Call this as a compile begins. The result tells whether nobody waits for it any more.
std::function<bool()> watch_for_interrupt();

}  // namespace hlod::pjrt
