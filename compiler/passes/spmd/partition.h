// Turns a module for several partitions into one for as many replicas, since the runtime and the
// later passes know only replicas. Partition p of replica r becomes replica r * partitions + p.
//
// The module becomes a graph (graph.h), in which each op has a row of factors (factors.h).
// Placements propagate along the rows, and then emit/ writes the program for one device's tiles.
// docs/devices.md describes this for users.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/ir/module.h"

namespace hlod::passes {

/// An op that could not work on tiles as its arrays are cut.
struct ReplicatedOp {
  std::string op, instruction;
  int64_t bytes;  ///< What that adds to each device's memory.
};

struct Partitioning {
  /// Which partition passes or gets which tile. Each list has a tiling for each array and token.
  std::vector<std::vector<hlo::Tiling>> parameters;
  std::vector<hlo::Tiling> results;
  std::map<int64_t, hlo::Tiling> groups;  ///< By the number of the sharding group.
  std::vector<ReplicatedOp> replicated;
};

/// Rewrites a verified module for all the devices of Module::grid. Its entry then takes and gives
/// each device's tiles, as the module's shardings say.
///
/// `open_results` says for each result, or once for all, whether the compiler may choose how it is
/// cut. If it is empty, none is open.
Partitioning partition(hlo::Module& module, const std::vector<bool>& open_results);

/// Rewrites a verified module, but leaves the shapes of its parameters and results as they are. If
/// nothing in it is written for one device, it simply becomes a module of one partition.
void partition_keeping_shapes(hlo::Module& module);

// The last steps of those two.

/// Makes replica-id, partition-id and the ids in collectives refer to devices. See hlo::IdKind.
void number_devices(hlo::Module& module);

void combine_collectives(hlo::Module& module);

}  // namespace hlod::passes
