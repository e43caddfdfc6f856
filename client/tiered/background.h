#pragma once

#include <functional>

namespace hlod::client {

/// Gives `work` a thread that takes no signals, or returns false if there are too many for now.
/// `work` must not throw, and must end soon after `is_process_exiting` turns true: `exit` waits for
/// it, before the libraries that it uses are torn down.
bool run_in_background(std::function<void()> work);

bool is_process_exiting();

}  // namespace hlod::client
