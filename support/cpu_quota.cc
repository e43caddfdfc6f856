#include "support/cpu_quota.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <fstream>
#include <limits>
#include <thread>

#include "support/cgroups.h"

namespace hlod {
namespace {

/// No limit is spelled "max" in version 2, and -1 in version 1.
std::optional<int> quota_in(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::min<int64_t>((quota - 1) / period + 1, std::numeric_limits<int>::max());
}

std::atomic<int> sharers = 1;

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  std::optional<int> tightest;
  for (const std::string& folder : cgroup_folders("cpu", root)) {
    const auto quota = quota_in(folder);
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  }
  return tightest;
}

int allowed_processors() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0
             ? CPU_COUNT(&allowed)
             : static_cast<int>(std::thread::hardware_concurrency());
}

int usable_processors() {
  const int processors = allowed_processors();
  return std::max(std::min(processors, cpu_quota().value_or(processors)) / sharers, 1);
}

void share_processors(int processes) { sharers = processes; }

}  // namespace hlod
