#pragma once

#include <filesystem>
#include <string_view>

#include "client/connect/retry.h"
#include "client/settings.h"
#include "proto/endpoint.h"
#include "support/descriptor.h"

namespace hlod::client {

/// The `hlod` or `hlod-worker` that these settings would start, or an empty path if there is none.
std::filesystem::path find_program(const Settings& settings, std::string_view name);

/// Starts a detached daemon, and returns when it is ready or has found its name taken. The kernel
/// gives a name to one socket only, so any number of clients may do this at once.
void launch_daemon(const Settings& settings, const Endpoint& endpoint, Retry& retry);

/// A pidfd, which turns readable at the exit whether or not a parent collects it.
Descriptor watch_process(pid_t pid);

/// Returns at once if there is no such process to watch.
void await_exit(const Descriptor& process, Retry& retry);

}  // namespace hlod::client
