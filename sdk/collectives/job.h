// Collectives between processes. A job is a fixed set of ranks, numbered from 0, each of which runs
// one replica of a program. One user's ranks on one host are neighbours, and exchange through
// shared memory. Other pairs use TCP.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/kernels/replicas/peers.h"

namespace hlod::collectives {

/// Sends this rank's text to all the ranks, and returns all of theirs in the order of rank. The
/// ranks use it to swap addresses before they have connections.
using AllGather = std::function<std::vector<std::string>(const std::string& own)>;

/// Connects this rank to the others of its job, and waits for them. `all_gather` need not be
/// private or authenticated, because the ranks authenticate each connection themselves. After one
/// exchange has failed, all later ones fail too, here and in the other ranks.
std::unique_ptr<Peers> join_job(int rank, int ranks, const AllGather& all_gather);

/// Returns how long a rank waits for another, which HLOD_COLLECTIVE_TIMEOUT sets.
std::chrono::milliseconds timeout();

/// Describes that limit for an error message: "within 300 s (HLOD_COLLECTIVE_TIMEOUT)".
std::string within_timeout();

}  // namespace hlod::collectives
