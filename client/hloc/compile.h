#pragma once

#include "client/hloc/commands.h"

// The parts of `hloc compile` that other commands share.
namespace hlod::hloc {

/// Returns the settings from the environment, with the changes that the flags make.
client::Settings settings_for(const Flags& flags);

/// Compiles through the daemon, and shows progress. Afterwards it prints any log of an external
/// compiler.
client::Compiled compile_with_progress(const Flags& flags, std::string_view module);

void print_compile_json(const v1::CompileResponse& compiled);

}  // namespace hlod::hloc
