#pragma once

// The primitives for the floating-point and complex functions that are computed one element at a
// time.

#include "runtime/abi/isa.h"
#include "runtime/kernels/interpreter/primitives.h"

namespace hlod {

/// Finds a primitive on f32, f64, c64 or c128 that is not vectorised, or returns null.
///
/// Isa::portable takes every function from portable_math.h and complex_math.h. The other
/// instruction sets take what they can from the C library, which is faster.
Primitive inexact_primitive(Isa isa, ScalarOp op, ElementType input);

}  // namespace hlod
