#include "daemon/workers/memory.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace hlod::daemon {

int64_t memory_of_process(pid_t pid) {
  int64_t mapped = 0, resident = 0, from_files = 0;
  std::ifstream(fmt::format("/proc/{}/statm", pid)) >> mapped >> resident >> from_files;
  return (resident - from_files) * ::getpagesize();
}

int64_t memory_of_group(pid_t group) {
  int64_t bytes = 0;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", unreadable)) {
    const pid_t pid = std::atoi(entry.path().filename().c_str());
    if (pid > 0 && ::getpgid(pid) == group) bytes += memory_of_process(pid);
  }
  return bytes;
}

}  // namespace hlod::daemon
