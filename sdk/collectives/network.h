// A rank's TCP connections, which carry its exchanges with the ranks that are not its neighbours.
#pragma once

#include <map>
#include <memory>

#include "sdk/collectives/roster.h"
#include "sdk/collectives/transport.h"

namespace hlod::collectives {

class Secret;

class Network {
 public:
  /// An exchange that is under way.
  struct Round {
    struct Pending {
      int peer;
      std::unique_ptr<Transport::Transfer> transfer;
    };
    std::map<int, uint64_t> signatures;  ///< By peer.
    std::vector<Pending> headers, rest;
  };

  /// Connects to every other rank, and checks that each has the job's secret.
  Network(const Roster& roster, const AllGather& all_gather);

  void start(Round& round, int peer, const Handover& handover, const std::byte* operand,
             std::byte* result);
  void finish(const Round& round, const Handover& handover);
  void close() { transport_->close(); }

 private:
  std::vector<std::string> connect(int ranks, const AllGather& all_gather);
  void authenticate(int ranks, const std::string& session, const Secret& secret);
  template <class Step>
  void with(int peer, const Step& step) const;

  const int rank_;
  std::unique_ptr<Transport> transport_;
};

}  // namespace hlod::collectives
