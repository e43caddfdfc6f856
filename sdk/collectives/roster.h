// What the ranks of a job learn of each other before they connect.
#pragma once

#include <string>
#include <vector>

#include "sdk/collectives/job.h"

namespace hlod::collectives {

/// `all_gather` may be open to other users, but a false entry only makes this rank ask for a proof
/// that its author cannot give.
struct Roster {
  Roster(int rank, int ranks, const AllGather& all_gather);

  int rank, ranks;
  int on_this_host = 0;         ///< This one included.
  std::vector<int> neighbours;  ///< The other ranks on this host that are this user's, in order.
  std::string session;  ///< It covers a nonce from every rank, so an old proof cannot be replayed.
};

/// Gathers the ranks' texts, and fails if another process has answered in this one's place.
std::vector<std::string> gather_checked(const AllGather& all_gather, int rank,
                                        const std::string& own);

std::string digest_of(const std::vector<std::string>& texts);

}  // namespace hlod::collectives
