#pragma once

#include "compiler/ir/module.h"

// Depth-first orders, found without recursion. Both functions take their input in any order, and
// refuse a cycle.
namespace hlod::hlo {

/// Keeps only what `seeds` depend on, in the order in which a walk from each seed in turn, through
/// operands from left to right, finishes with it.
void order_instructions(const Module& module, Computation& computation, const Ids& seeds);

/// Keeps only the computations that `entry` reaches, likewise, so that it comes last.
void order_computations(Module& module, ComputationId entry);

}  // namespace hlod::hlo
