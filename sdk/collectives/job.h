#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/kernels/replicas/peers.h"

namespace hlod::collectives {

/// Gives this rank's text to all the ranks, and returns all of theirs in the order of rank.
using Share = std::function<std::vector<std::string>(const std::string& own)>;

/// Connects this process to the other ranks of its job, each of which runs one replica, and waits
/// for them. `share` need not be private or authenticated, since each connection is. After one
/// exchange has failed, all later ones do, here and in the other ranks.
std::unique_ptr<Peers> join_job(int rank, int ranks, const Share& share);

/// How long a rank waits for another, from HLOD_COLLECTIVE_TIMEOUT.
std::chrono::milliseconds timeout();

/// "within 300 s (HLOD_COLLECTIVE_TIMEOUT)", for messages.
std::string within_timeout();

}  // namespace hlod::collectives
