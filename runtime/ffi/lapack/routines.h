// How each of LAPACK's routines is called, so that it gives the results that JAX expects.
#pragma once

#include "runtime/ffi/lapack/call.h"

namespace hlod::lapack {

/// Solves the problem that the call has been moved to. No dimension of its matrix is 0.
void solve(Call& call);

}  // namespace hlod::lapack
