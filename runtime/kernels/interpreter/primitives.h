#pragma once

// Primitives are the precompiled loops that the interpreter calls, each of which applies one scalar
// op to an array. Folds are the loops that reduce an array with one op.

#include <cstdint>

#include "runtime/abi/element_type.h"
#include "runtime/abi/isa.h"
#include "runtime/abi/scalar_op.h"

namespace hlod {

/// Applies one scalar op to `count` contiguous elements. `out` may alias an input of the same
/// element size.
using Primitive = void (*)(void* out, const void* a, const void* b, const void* c, int64_t count);

/// Folds each row of a dense rows x columns block into that row's total.
using RowFold = void (*)(void* totals, const void* values, int64_t rows, int64_t columns);

/// Where some contiguous runs of values belong in an array of totals. All numbers are in elements.
struct Placement {
  const int64_t* places;  ///< Each run's offset. A run with a negative one is skipped.
  int64_t count;
  int64_t value_step;  ///< From one run to the next.
  int64_t run;
};

/// Folds runs of values into their totals, one after the other.
using PlacedFold = void (*)(void* totals, const void* values, const Placement& where);

/// `input` is the type of the op's last input. Throws where the op does not take the type.
/// Rounding differs between instruction sets, so `isa` is the executable's and not the host's.
Primitive find_primitive(Isa isa, ScalarOp op, ElementType result, ElementType input);

/// Folds give the same bits on every instruction set. This throws as find_primitive does.
RowFold find_row_fold(ScalarOp op, ElementType type);
/// Returns null unless the op is associative or a subtraction, and the totals are real numbers of
/// the values' type, or f64 for f32 values. Totals in bf16 or f16 are rounded after each value, and
/// need a host with AVX2.
PlacedFold find_placed_fold(ScalarOp op, ElementType totals, ElementType values);

}  // namespace hlod
