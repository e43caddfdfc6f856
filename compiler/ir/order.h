// Sorts instructions and computations topologically. The walks use no recursion, so a deep graph
// cannot overflow the stack. They take their input in any order, and refuse a cycle.
#pragma once

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Keeps only the instructions that `seeds` depend on, and puts them in post-order. The walk starts
/// from each seed in turn, and visits operands from left to right.
void order_instructions(const Module& module, Computation& computation, const Ids& seeds);

/// Keeps only the computations that `entry` reaches, and puts them in post-order, so `entry` is
/// last.
void order_computations(Module& module, ComputationId entry);

}  // namespace hlod::hlo
