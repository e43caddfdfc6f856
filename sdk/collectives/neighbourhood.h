// A rank's links to its neighbours, which are the same user's ranks on the same host.
#pragma once

#include <map>
#include <span>

#include "sdk/collectives/link.h"
#include "sdk/collectives/roster.h"

namespace hlod::collectives {

class Neighbourhood {
 public:
  /// Waits until every neighbour has come. Each pair meets at an abstract socket, where the kernel
  /// vouches for the user, and passes memory that has no name and so cannot be left behind.
  explicit Neighbourhood(const Roster& roster);

  bool has(int peer) const { return links_.contains(peer); }

  /// Makes the moves to and from these neighbours.
  void exchange(std::span<const int> peers, const Handover& handover, const std::byte* operand,
                std::byte* result);
  void close();

 private:
  const int rank_;
  std::map<int, Link> links_;
};

}  // namespace hlod::collectives
