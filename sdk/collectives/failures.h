// What a rank says when an exchange with another fails, whichever way they are connected.
#pragma once

#include "sdk/collectives/job.h"
#include "support/error.h"

namespace hlod::collectives {

[[noreturn]] inline void fail_unanswered(int rank, int peer) {
  fail(Fault::environment, "rank {} did not answer rank {} {}", peer, rank, within_timeout());
}

[[noreturn]] inline void fail_lost(int rank, int peer, std::string_view detail = "") {
  fail(Fault::environment, "rank {} has lost rank {}, which has ended or failed{}", rank, peer,
       detail);
}

[[noreturn]] inline void refuse_other_collective(int rank, int peer) {
  refuse(
      "ranks {} and {} have reached different collectives; every rank must run the same ones, on "
      "the same shapes, in the same order",
      rank, peer);
}

}  // namespace hlod::collectives
