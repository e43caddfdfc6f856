// Describes the factorisations and solves that remain after expansion as calls of their kernels.
#pragma once

#include "compiler/plan/library/library_lowering.h"

namespace hlod::plan {

LibraryCall lower_matrix_call(const hlo::Computation& computation, hlo::Id id);

}  // namespace hlod::plan
