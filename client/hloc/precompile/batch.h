// Compiling many modules at once, for the cache's sake.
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

  // One of these is filled in. A task that has failed already is not tried.
  v1::CompileResponse response;  ///< Without its executable.
  std::optional<Error> failure;
};

/// Keeps up to `jobs` requests under way, and shows progress and failures on standard error. Throws
/// only what would fail every task alike: wrong usage, or a daemon that cannot be reached.
void run_batch(const client::Client& client, std::span<Task> tasks, int jobs);

}  // namespace hlod::hloc
