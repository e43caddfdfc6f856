// Writes a trace as an XSpace, which a framework merges with its own events.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "runtime/exec/trace.h"
#include "sdk/pjrt/executables/executable.h"

namespace hlod::pjrt {

/// A program that ran during a trace. `code` is one of the tiers of `loaded`.
struct TracedProgram {
  std::shared_ptr<const Loaded> loaded;
  const hlod::Executable* code;
};

/// By hlod::Executable::id().
using TracedPrograms = std::map<uint64_t, TracedProgram>;

/// Asks the daemon for each program's names. If it cannot give them, the kernels go by number. The
/// events of a program that is not listed are left out.
std::string write_xspace(std::span<const Trace::Thread> threads, int64_t dropped_events,
                         const TracedPrograms& programs);

}  // namespace hlod::pjrt
