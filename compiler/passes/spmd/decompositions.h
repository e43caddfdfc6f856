// The ops that are better partitioned in another form than the one that they are written in.
#pragma once

#include "compiler/passes/spmd/graph.h"

namespace hlod::spmd {

/// Adds a computation that does what the instruction does on these operands, if it is such an op.
std::optional<hlo::ComputationId> decompose(Graph& graph, const hlo::Instruction& instruction,
                                            const ValueIds& operands);

/// Frameworks write a roll as two slices of an array, joined in the other order. This gives such a
/// `concatenate` the array as its operand, so that each device needs only one halo.
void find_roll(Graph& graph, Node& node);

}  // namespace hlod::spmd
