// How much memory this process may use.
#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "support/cgroups.h"

namespace hlod {

/// Returns the size of the machine's memory in bytes, or the cgroup's limit if that is lower.
inline int64_t memory_limit() {
  int64_t least = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  for (const std::string& folder : cgroup_folders("memory")) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      if (int64_t limit = 0; std::ifstream(folder + file) >> limit) least = std::min(least, limit);
    }
  }
  return least;
}

/// Returns the most that an allocator could hold in total, given that it has mapped `held` bytes so
/// far. That is the least of what the machine, the cgroups and the resource limits allow.
inline size_t memory_room(size_t held) {
  size_t room = memory_limit();
  // Past memory.high a process is not killed, but it is slowed until it gives memory back.
  for (const std::string& folder : cgroup_folders("memory")) {
    if (size_t high = 0; std::ifstream(folder + "/memory.high") >> high)
      room = std::min(room, high);
  }

  // A resource limit counts every mapping. A framework maps gigabytes that it never touches, so
  // the limit alone says little about what is left.
  size_t all_pages = 0, data_pages = 0, other = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> other >> other >> other >> other >> data_pages;
  for (const auto& [resource, pages] :
       {std::pair(RLIMIT_AS, all_pages), {RLIMIT_DATA, data_pages}}) {
    rlimit limit{};
    ::getrlimit(resource, &limit);
    const size_t mapped = pages * ::sysconf(_SC_PAGESIZE);
    const size_t mapped_by_others = mapped - std::min(mapped, held);
    room = std::min(room, limit.rlim_cur - std::min<size_t>(limit.rlim_cur, mapped_by_others));
  }
  return room;
}

}  // namespace hlod
