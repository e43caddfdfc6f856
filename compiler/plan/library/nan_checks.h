// The checks that compiler::Options::check_nan adds to a plan.
#pragma once

#include <utility>
#include <vector>

#include "compiler/plan/fusion/group_lowering.h"
#include "compiler/plan/plan.h"

namespace hlod::plan {

/// A check for each result of the instruction in which a NaN could first appear.
std::vector<std::pair<Value, Kernel>> nan_checks(const hlo::Module& module,
                                                 const hlo::Computation& computation, hlo::Id id);

}  // namespace hlod::plan
