// The current GPU's memory, and copies to and from it.
#pragma once

#include <functional>

#include "runtime/cpu/memory.h"
#include "runtime/cuda/device.h"

namespace hlod::cuda {

/// Returns uninitialised memory from a pool, aligned to 256 bytes. Only the GPU can read it.
Memory allocate(size_t bytes);

/// Gives the current GPU's idle memory back to the driver.
void free_idle_memory();

/// Returns what `call` does. If that is `out_of_memory`, the pool first gives its idle memory back
/// to the driver, and the call is made again.
api::Status with_room(const std::function<api::Status()>& call,
                      api::Status out_of_memory = api::kOutOfMemory);

/// `from` may change as soon as this returns.
void upload(void* to, const void* from, size_t bytes);
Memory upload(const void* from, size_t bytes);
/// Waits for all that has been queued.
void download(void* to, const void* from, size_t bytes);
/// Returns a copy of memory that another device has. `from` may be released at once.
Memory fetch_from_device(int device, const void* from, size_t bytes);

}  // namespace hlod::cuda
