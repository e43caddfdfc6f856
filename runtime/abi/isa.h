// Which instruction set this machine runs.
#pragma once

#include "proto/options.h"

namespace hlod {

/// The best instruction set that this machine runs, or HLOD_MAX_ISA if that is lower.
Isa host_isa();

}  // namespace hlod
