// Runs a job on a worker that hloc starts for itself, with no daemon and no cache. The worker exits
// when the call returns, or when hloc dies. If it crashes, the call throws Fault::environment.
#pragma once

#include <functional>
#include <string_view>

#include "client/client.h"
#include "proto/channel.h"

namespace hlod::hloc {

using DumpListener = std::function<void(const std::string& file_name, std::string_view text)>;

/// `job` is Frame::check_nan, or Frame::dump with a listener.
client::Compiled compile_one_shot(Frame::Kind job, std::string_view module,
                                  const client::CompileOptions& options,
                                  const DumpListener& on_dump = {});

/// Returns the worker's report, in JSON.
std::string inspect_one_shot(std::string_view module, const client::CompileOptions& options);

}  // namespace hlod::hloc
