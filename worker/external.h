// Runs another vendor's compiler for an external target.
#pragma once

#include <string>
#include <string_view>

#include "proto/worker.pb.h"

namespace hlod::worker {

struct ExternalResult {
  std::string output;
  std::string log;
};

/// Compiles `module` with an external target's command, in the job's empty folder. The command
/// joins this process's group, which this process must lead, and the whole group is killed if this
/// process dies. No descendant of this process outlives the call.
ExternalResult run_external(const ExternalJob& job, std::string_view module);

}  // namespace hlod::worker
