// Runs a neuronx-cc command: reads its module, and writes its output and log.
#pragma once

#include <functional>
#include <string>

#include "client/neuron/command.h"
#include "proto/service.pb.h"

namespace hlod::neuron {

/// Reads the command's module, has it compiled, and writes the output and the log. After a failure
/// the output is as it was, and the log holds the message.
v1::CompileResponse run_command(
    const NeuronCommand& command,
    const std::function<v1::CompileResponse(std::string module)>& compile);

/// Returns a sentence that names the flags that had no effect, or "" if there are none. It leaves
/// out their values, which may be secrets.
std::string describe_ignored_flags(const v1::CompileResponse& response);

}  // namespace hlod::neuron
