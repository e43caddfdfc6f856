// Turns a module for several partitions into one for as many replicas, since the runtime and the
// later passes know only replicas. Partition p of replica r becomes replica r * partitions + p.
//
// Nothing is partitioned automatically. Manual regions run on every device, each on its own tiles.
// Outside them, arrays are whole. docs/devices.md describes this for users.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "compiler/ir/module.h"

namespace hlod::passes {

/// Which partition passes or gets which tile. Each list has a tiling for each array and token.
struct EntryTilings {
  std::vector<std::vector<hlo::Tiling>> parameters;
  std::vector<hlo::Tiling> results;
};

/// Rewrites a verified module for all the devices of Module::grid. Its entry then takes and gives
/// each device's tiles, as the module's shardings say.
///
/// `open_results` says for each result, or once for all, whether the compiler may choose how it is
/// cut. If it is empty, none is open.
EntryTilings partition(hlo::Module& module, const std::vector<bool>& open_results);

/// Rewrites a verified module, but leaves the shapes of its parameters and results as they are. If
/// nothing in it is written for one device, it simply becomes a module of one partition.
void partition_keeping_shapes(hlo::Module& module);

// The steps of those two.

/// Null stands for replicated.
using GuessedSharding = std::shared_ptr<const hlo::Sharding>;
using ForeignOperands = std::map<const hlo::Instruction*, std::vector<GuessedSharding>>;

struct Propagated {
  std::vector<GuessedSharding> results;  ///< Those of the entry.
  ForeignOperands foreign_operands;      ///< The calls in loops and conditionals are missing.
};

/// The shardings that users expect where they have asked for none: an array is cut as its operands
/// are. Any choice gives equal values.
Propagated propagate_shardings(const hlo::Module& module);

/// Every replica draws random numbers of its own, but an array outside the manual regions must be
/// the same on all partitions. So this has the first one broadcast what it draws there.
void share_replicated_rng(hlo::Module& module);

/// Makes each of JAX's partitioned callbacks run on every partition, on that partition's tiles.
void cut_partitioned_callbacks(hlo::Module& module);

/// Whether a foreign call has to run on a partition other than the first.
bool calls_beyond_first_partition(const hlo::Module& module);

/// Makes each foreign call whose sharding names one device run there alone, and share its results.
void pin_foreign_calls(hlo::Module& module);

/// Makes replica-id, partition-id and the ids in collectives refer to devices. See hlo::IdKind.
void number_devices(hlo::Module& module);

}  // namespace hlod::passes
