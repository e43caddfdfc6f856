// Background threads for the level "tiered", which are safe across fork and exit.
#pragma once

#include <functional>

namespace hlod::client {

/// Runs `work` on a new thread that has all signals blocked. Returns false if too many are running.
/// `work` must not throw, and must end soon after `is_process_exiting` turns true, because `exit`
/// waits for it before tearing down the libraries that it uses.
bool run_in_background(std::function<void()> work);

bool is_process_exiting();

}  // namespace hlod::client
