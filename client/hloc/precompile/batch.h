// Compiles many modules in parallel, only to fill the cache.
#pragma once

#include <optional>
#include <span>

#include "client/client.h"
#include "support/error.h"

namespace hlod::hloc {

struct Task {
  /// The label is the module's path, unless there is a stored key.
  client::CompileOptions options;
  int64_t bytes = 0;

  // run_batch fills in one of these. A task that already has a failure is not attempted.
  v1::CompileResponse response;  ///< Without its executable.
  std::optional<Error> failure;
};

/// Keeps up to `jobs` requests in progress, and shows progress and failures on standard error. It
/// throws only for an error that would fail every task: wrong usage, or an unreachable daemon.
void run_batch(const client::Client& client, std::span<Task> tasks, int jobs);

}  // namespace hlod::hloc
