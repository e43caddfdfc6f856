#pragma once

#include <optional>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Sets the grid of a module that has just been read. `stated` is what the module or its caller
/// gives, if either does. With one partition, each device is a replica already, and the collectives
/// are spelt that way. Several partitions are left to passes/spmd/partition.h.
void partitions_to_replicas(Module& module, std::optional<Grid> stated);

}  // namespace hlod::hlo
