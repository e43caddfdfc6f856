// The settings that the plugin takes from the environment, since PJRT has no place for them.
#pragma once

#include <string>

#include "proto/options.h"
#include "runtime/cpu/memory.h"

namespace hlod::pjrt {

/// Returns HLOD_LEVEL, or else "auto", at which the compiler chooses the level for each program.
Level level();

/// Returns HLOD_TARGET, or else "cpu". It is read once, because all buffers must be in one place.
const Target& target();

/// Returns where that target keeps its buffers.
Residence residence();

/// Frameworks put this text in the keys under which they store executables. It therefore names all
/// that shapes an executable and that they cannot see: hlod's sources, the level and the target.
std::string platform_version();

}  // namespace hlod::pjrt
