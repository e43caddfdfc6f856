// Writes the program that each device runs, from a graph whose values have their placements.
#pragma once

#include "compiler/passes/spmd/graph.h"
#include "compiler/passes/spmd/partition.h"

namespace hlod::spmd {

/// Adds a new entry to the graph's module, which takes and gives tiles.
std::vector<passes::ReplicatedOp> emit_program(Graph& graph);

}  // namespace hlod::spmd
