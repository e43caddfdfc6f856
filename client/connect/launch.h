// Starts a daemon, and waits for one to exit.
#pragma once

#include <filesystem>
#include <string_view>

#include "client/connect/retry.h"
#include "client/settings.h"
#include "proto/endpoint.h"
#include "support/descriptor.h"

namespace hlod::client {

/// Returns the path of the `hlod` or `hlod-worker` that these settings would start, or an empty
/// path.
std::filesystem::path find_program(const Settings& settings, std::string_view name);

/// Starts a daemon in the background, and returns when it is ready or has found its name taken.
/// Only one socket can have a name, so any number of clients may safely do this at once.
void launch_daemon(const Settings& settings, const Endpoint& endpoint, Retry& retry);

/// Returns a pidfd, which becomes readable when the process exits, even if it is not our child.
Descriptor watch_process(pid_t pid);

/// Waits for the process to exit. Returns at once if the descriptor is empty.
void await_exit(const Descriptor& process, Retry& retry);

}  // namespace hlod::client
