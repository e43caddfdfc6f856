#pragma once

// The primitives that gain from wide vectors, which are compiled once for each instruction set.

#include "runtime/abi/isa.h"
#include "runtime/kernels/interpreter/primitives.h"

namespace hlod {

/// One instruction set's lookup functions. They return null for an op or type that they lack.
struct VectorPrimitives {
  Primitive (*primitive)(ScalarOp op, ElementType result, ElementType input);
  RowFold (*row_fold)(ScalarOp op, ElementType type);
  PlacedFold (*placed_fold)(ScalarOp op, ElementType totals, ElementType values);
};

extern const VectorPrimitives vector_primitives_portable;
extern const VectorPrimitives vector_primitives_avx2;
extern const VectorPrimitives vector_primitives_avx512;

}  // namespace hlod
