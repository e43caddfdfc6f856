// PJRT's profiler extension, through which a framework adds hlod's kernels to its own traces.
#pragma once

#include <memory>

#include "sdk/pjrt/executables/executable.h"

namespace hlod::pjrt {

/// Precedes each run of `code`, which is a tier of `loaded`. If a trace is under way, that keeps
/// the program until it has been written, since only the program can lead to the names of its
/// kernels.
void note_for_profiler(const std::shared_ptr<const Loaded>& loaded, const hlod::Executable& code);

}  // namespace hlod::pjrt
