// Describes dots and convolutions as calls of library kernels.
#pragma once

#include "compiler/plan/library/library_lowering.h"

namespace hlod::plan {

/// Takes a dot, a ragged dot or a convolution, in a form that the phase `products` leaves.
LibraryCall lower_product(const hlo::Computation& computation, hlo::Id id);

}  // namespace hlod::plan
