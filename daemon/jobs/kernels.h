// Serves a worker's requests to find and store kernels in the cache. Each string is a serialized
// worker::Kernels.
#pragma once

#include <string>

#include "cache/cache.h"
#include "daemon/counters.h"

namespace hlod::daemon {

std::string find_kernels(cache::Cache& cache, Counters& counters, const std::string& wanted);
void keep_kernels(cache::Cache& cache, const std::string& compiled);

}  // namespace hlod::daemon
