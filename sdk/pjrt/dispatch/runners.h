// The threads that carry out queued runs. A runner takes the place of a run's caller: it walks the
// steps, and shares each large kernel with the runtime's pool. An idle runner sleeps.
#pragma once

#include <functional>
#include <vector>

#include "sdk/pjrt/dispatch/completion.h"

namespace hlod::pjrt {

struct Task {
  /// It is destroyed before `done` is ready, so what it captures is free by then.
  std::function<void()> work;
  std::vector<Done> inputs;  ///< It waits for these. If one fails, it fails alike and does no work.
  std::vector<Done> after;   ///< It waits for these too, however they end.
  Done done;
};

/// Carries out a task as soon as all that it waits for is ready. A thread is started if none is
/// idle, so no task ever waits for an unrelated one.
void start(Task task);

/// Returns whether this thread is a runner. A handler that calls back into the plugin may be on
/// one.
bool is_runner();

/// Waits for the tasks that have been started so far. The process does this before it exits.
/// A runner would wait for itself, so there it does nothing.
void await_tasks();

}  // namespace hlod::pjrt
