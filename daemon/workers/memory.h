// Measures the resident memory of processes, not counting the files that they map.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace hlod::daemon {

/// Returns 0 if the process has exited.
int64_t memory_of_process(pid_t pid);

/// Returns the sum over a process group. It scans every process on the machine, so it is slow.
int64_t memory_of_group(pid_t group);

}  // namespace hlod::daemon
