#pragma once

#include <optional>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Rewrites a module that has just been read so that each of its devices is a replica, since the
/// runtime knows no partitions. Partition p of replica r becomes replica r * partitions + p.
/// `stated` is the grid that the module gives for itself, if it gives one.
///
/// The ids in a collective stand for different things, by its op and its attributes:
///
///     op                           attributes             an id names
///     any                          no channel             a replica, in each partition in turn
///     all-to-all, collective-...   a channel              a partition, in each replica in turn
///     all-reduce, all-gather,      a channel              a replica with all its partitions
///     reduce-scatter               use_global_device_ids  a device
///
/// Afterwards the module has one partition, so partition-id is 0 and only the second row still
/// differs from the first. If the rewrite changed its meaning, Module::grid is set.
void partitions_to_replicas(Module& module, std::optional<Grid> stated);

}  // namespace hlod::hlo
