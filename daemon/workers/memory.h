// What processes hold of the machine's memory, apart from the files that they map.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace hlod::daemon {

/// Zero if it has ended.
int64_t memory_of_process(pid_t pid);

/// The sum over a process group. It looks at every process of the machine.
int64_t memory_of_group(pid_t group);

}  // namespace hlod::daemon
