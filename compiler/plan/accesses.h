#pragma once

#include <vector>

#include "compiler/plan/plan.h"

// What kernels do to memory, worked out from the kernels themselves. The planner has its own
// record of that, in each step's uses, and plan::verify holds the one against the other.

namespace hlod::plan {

/// What a call does to one of its buffers.
struct Access {
  int argument = 0;  ///< The buffer's place among the call's.
  /// It stays within these bytes.
  __int128 begin = 0, end = 0;
  bool writes = false;  ///< Otherwise it reads.
  __int128 written_bytes = 0;
  const Address* address = nullptr;  ///< In a nest. It counts elements of this many bytes.
  int64_t element_bytes = 0;
};

/// The loads, then the stores.
std::vector<Access> accesses_of(const Nest& nest);

/// The reads, then the writes. Empty for a kernel whose spec does not give its buffers' sizes.
std::vector<Access> accesses_of(const proto::Kernel& spec);

}  // namespace hlod::plan
