#pragma once

#include "runtime/abi/isa.h"
#include "runtime/kernels/interpreter/primitives.h"

namespace hlod {

/// The primitives on f32, f64, c64 and c128 that run a lane at a time. Null for any other.
///
/// Isa::portable takes every function from portable_math.h and complex_math.h. The others take what
/// they can from the C library, which is faster.
Primitive inexact_primitive(Isa isa, ScalarOp op, ElementType input);

}  // namespace hlod
