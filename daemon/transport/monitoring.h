// The answers to health checks and to Prometheus.
#pragma once

#include <string>

#include "daemon/service.h"
#include "daemon/transport/connection.h"

namespace hlod::daemon {

/// Whether the daemon can start workers, and is not stopping. This takes the same locks as a
/// compile, so it hangs if the daemon is deadlocked.
bool is_healthy(Service& service, const ConnectionManager& connections);

/// Returns the metrics in Prometheus's text format. They are only totals, so they tell one user
/// nothing about another's modules.
std::string metrics_text(Service& service, const ConnectionManager& connections);

}  // namespace hlod::daemon
