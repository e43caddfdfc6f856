#pragma once

#include <functional>
#include <string_view>

#include "proto/channel.h"

namespace hlod {

/// Gives one job to a worker of this process's own, and returns the frame that ends it, or throws
/// its failure. The worker ends with the call, or with this process if that dies first. A crash of
/// the worker is a Fault::environment. `on_dumped` hears each Frame::dumped.
Frame ask_one_shot_worker(
    Frame::Kind job, std::string_view head, std::string_view body,
    const Channel::Tick& tick = [] {}, const std::function<void(const Frame&)>& on_dumped = {});

}  // namespace hlod
