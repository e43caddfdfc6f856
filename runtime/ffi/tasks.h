// The threads on which handlers schedule tasks. They are apart from the kernels' pool, because a
// task may block or outlive its handler, and a handler that waits for its tasks runs none itself.
#pragma once

#include "runtime/ffi/abi.h"

namespace hlod::ffi {

/// Has one of up to thread_count() threads call task(data), under FlushDenormals. Threads start as
/// they are needed, and a forked child starts its own.
///
/// A task may wait for tasks that it schedules. So if no thread is free, those run at once on the
/// thread that schedules them.
void schedule(abi::Task* task, void* data);

}  // namespace hlod::ffi
