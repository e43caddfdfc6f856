// What the partitioner needs to know of the computations that combine elements. They are not flat.
#pragma once

#include <optional>

#include "compiler/ir/module.h"

namespace hlod::spmd {

/// The op of a computation that is just one commutative op of its two parameters.
std::optional<hlo::Op> plain_op(const hlo::Computation& reducer);

bool gives_second_operand(const hlo::Computation& reducer);

/// The same as plain_op(), but only if the op has an identity, so that devices can fold their own
/// parts and then combine their totals.
std::optional<hlo::Op> fold_op(const hlo::Computation& reducer);
/// For integers, an infinity stands for the end of their range.
double identity_of(hlo::Op fold, ElementType type);

/// Whether devices can share an array that one of them holds, by an `or` with the others' zeros.
/// Unlike a sum, that keeps every bit.
bool can_share_by_or(ElementType type);

/// Makes a reducer from Builder::combiner(), which returns a tuple, fit a module that is not flat.
void return_bare_scalar(hlo::Computation& reducer);

}  // namespace hlod::spmd
