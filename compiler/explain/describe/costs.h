// Counts a module's arithmetic and its traffic to memory. The conventions are those of XLA's cost
// analysis, so that the two can be compared.
#pragma once

#include "compiler/ir/module.h"

namespace hlod::compiler {

struct Costs {
  double flops = 0;  ///< A multiply-add is two. Comparisons, selections and conversions count too.
  double transcendentals = 0;
  double bytes_accessed = 0;
};

/// Returns the costs of one run. A loop counts for one trip, and a branch for its costliest arm.
/// The values inside a fusion never reach memory, and dead code is free.
Costs count_costs(const hlo::Module& module);

/// Whether the op counts as a transcendental, and so not as a flop.
bool is_transcendental(hlo::Op op);

}  // namespace hlod::compiler
