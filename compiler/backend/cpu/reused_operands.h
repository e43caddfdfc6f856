// Copies small operands into the order in which a nest's vectors want them.
#pragma once

#include "compiler/plan/plan.h"
#include "runtime/abi/isa.h"

namespace hlod::cpu {

/// A nest over all pairs, such as the distances from points to centres, reads a small array many
/// times. If a transposed copy would let it load whole vectors, this adds the step that makes one.
void transpose_reused_operands(plan::Plan& plan, Isa isa);

}  // namespace hlod::cpu
