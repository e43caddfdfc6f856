// What the daemon tells probes and Prometheus.
#pragma once

#include <string>

#include "daemon/service.h"
#include "daemon/transport/connection.h"

namespace hlod::daemon {

/// Whether the daemon can start workers, and is not stopping. It takes the locks that a compile
/// takes, so in a daemon that is stuck it does not return.
bool is_healthy(Service& service, const ConnectionManager& connections);

/// In Prometheus' text format. They are totals, and so tell one user nothing of another's modules.
std::string metrics_text(Service& service, const ConnectionManager& connections);

}  // namespace hlod::daemon
