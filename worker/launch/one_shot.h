// Runs one job on a new worker, for tools that need the compiler without a daemon.
#pragma once

#include <functional>
#include <string_view>

#include "proto/channel.h"

namespace hlod {

/// Starts a worker, sends it one job, and returns the final frame or throws its failure. The worker
/// exits when the call returns, or when this process dies. If it crashes, the call throws
/// Fault::environment. `on_dumped` receives each Frame::dumped.
Frame ask_one_shot_worker(
    Frame::Kind job, std::string_view head, std::string_view body,
    const Channel::Tick& tick = [] {}, const std::function<void(const Frame&)>& on_dumped = {});

}  // namespace hlod
