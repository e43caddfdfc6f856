#pragma once

// Calls from a running program back into its host process, such as those of jax.debug.print.

#include <xmmintrin.h>

#include <cstdint>

namespace hlod {

/// Handles a program's call back into the process that runs it, on the replica's own thread. The
/// buffers are the call's operands and then its results. An exception that it throws ends the run.
using HostFunction = void (*)(int64_t callback, int replica, void* const* buffers);

/// Sets the handler for the whole process, which also chooses the numbers of the callbacks. Without
/// a handler, a host call fails.
void set_host_function(HostFunction function);

/// The host's code expects the processor's default mode, in which denormals are kept.
class DefaultFloatMode {
 public:
  DefaultFloatMode() { _mm_setcsr(_MM_MASK_MASK); }
  DefaultFloatMode(DefaultFloatMode&&) = delete;
  ~DefaultFloatMode() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
};

}  // namespace hlod
