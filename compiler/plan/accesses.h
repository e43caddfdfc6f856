// Works out from a kernel's own description which bytes it reads and writes. The planner keeps a
// separate record of that in each step's uses, and plan::verify checks the one against the other.
#pragma once

#include <vector>

#include "compiler/plan/plan.h"

namespace hlod::plan {

/// What a call does to one of its buffers.
struct Access {
  int argument = 0;  ///< Which of the call's buffers it is.
  /// The access stays within this range of bytes.
  __int128 begin = 0, end = 0;
  bool writes = false;  ///< Otherwise it reads.
  __int128 written_bytes = 0;
  const Address* address = nullptr;  ///< A nest's address, in units of `element_bytes`.
  int64_t element_bytes = 0;
};

/// Lists the loads, and then the stores.
std::vector<Access> accesses_of(const Nest& nest);

/// Lists the reads, and then the writes. The list is empty for a kernel whose spec does not give
/// the sizes of its buffers.
std::vector<Access> accesses_of(const proto::Kernel& spec);

}  // namespace hlod::plan
