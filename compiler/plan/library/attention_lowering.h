// Describes a call of compiler/ir/attention.h as a call of its kernel.
#pragma once

#include "compiler/plan/library/library_lowering.h"

namespace hlod::plan {

LibraryCall lower_attention(const hlo::Computation& computation, hlo::Id id);

}  // namespace hlod::plan
