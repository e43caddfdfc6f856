#pragma once

#include "runtime/abi/isa.h"
#include "runtime/kernels/interpreter/primitives.h"

namespace hlod {

/// The primitives that gain from wide vectors, compiled once per instruction set. The functions
/// give null for what they lack.
struct VectorPrimitives {
  Primitive (*primitive)(ScalarOp op, ElementType result, ElementType input);
  RowFold (*row_fold)(ScalarOp op, ElementType type);
  PlacedFold (*placed_fold)(ScalarOp op, ElementType type);
};

extern const VectorPrimitives vector_primitives_portable;
extern const VectorPrimitives vector_primitives_avx2;
extern const VectorPrimitives vector_primitives_avx512;

}  // namespace hlod
