// What each replica does in an exchange.
#pragma once

#include <vector>

#include "runtime/kernels/replicas/peers.h"

namespace hlod {

namespace proto {
class Exchange;
}

struct ExchangeRole {
  Handover handover;
  std::vector<size_t> zeros;  ///< The places of the result's chunks that nobody sends.
};

/// Returns one role for each replica.
std::vector<ExchangeRole> roles_in(const proto::Exchange& spec);

}  // namespace hlod
