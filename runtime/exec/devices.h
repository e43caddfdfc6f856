// Maps targets to this process's devices. Nothing else in the runtime or in its callers looks at
// which kind of target it has.
#pragma once

#include <memory>

#include "proto/hlox.h"
#include "proto/options.h"
#include "runtime/abi/footprint.h"
#include "runtime/exec/program.h"
#include "runtime/ffi/call_sites.h"

namespace hlod {

namespace proto {
class Executable;
}

/// Fills in what "cpu" and "cuda" leave open with what this process can run. The daemon's view of
/// the machine may differ, as it does when only one of the two has HLOD_MAX_ISA set.
Target for_this_process(Target target);

/// Where the executables of a target keep their arrays.
Residence residence_of(const Target& target);

/// Refuses a target that this machine could never run. The sections must outlive the program.
std::unique_ptr<Program> load_program(const Target& target, const proto::Executable& spec,
                                      const HloxSections& sections, Footprint footprint,
                                      ffi::CallSites& foreign_calls);

}  // namespace hlod
