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
/// runs in this process's group, which this process must lead: the whole group is killed if it dies
/// meanwhile. No child of this process outlives the call.
ExternalResult run_external(const ExternalJob& job, std::string_view module);

}  // namespace hlod::worker
