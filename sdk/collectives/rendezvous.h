// How ranks find each other when their framework has no key-value store to lend.
#pragma once

#include <string>

#include "sdk/collectives/job.h"

namespace hlod::collectives {

/// Waits until all the ranks have connected to `address`, where rank 0 listens. The address is
/// either "@NAME", an abstract socket for the processes of one user on one host, or rank 0's
/// "HOST:PORT", which admits only processes that have the job's secret.
AllGather meet_at(const std::string& address, int rank, int ranks);

}  // namespace hlod::collectives
