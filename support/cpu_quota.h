// How many processors this process may use.
#pragma once

#include <optional>
#include <string>

namespace hlod {

/// The tightest CPU quota on this process's cgroup (version 1 or 2) and its ancestors, in
/// processors, rounded up. `root` is prefixed to the paths under /proc and /sys.
std::optional<int> cpu_quota(const std::string& root = "");

/// How many processors this thread's affinity mask holds.
int allowed_processors();

/// This process's share of the processors that its affinity mask and its quota allow.
int usable_processors();

/// Says that this many processes of one job use those processors. The thread pool heeds it only if
/// it has not yet started.
void share_processors(int processes);

}  // namespace hlod
