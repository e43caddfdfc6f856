#pragma once

#include <string>

#include "sdk/collectives/job.h"

namespace hlod::collectives {

/// Waits until all the ranks have come to `address`, where rank 0 listens until then. That is
/// "@NAME" for the processes of one user on one host, or else rank 0's "HOST:PORT", which admits
/// only those who have the job's secret.
Share meet_at(const std::string& address, int rank, int ranks);

}  // namespace hlod::collectives
