// Reads a module's shardings as placements.
#pragma once

#include "compiler/passes/spmd/graph.h"

namespace hlod::spmd {

struct Annotation {
  Placement placement;
  std::vector<bool> is_open;
};

/// Returns an instruction's sharding for each of `count` arrays and tokens.
std::vector<const hlo::Sharding*> shardings_at(const hlo::Module& module, hlo::ShardingId id,
                                               const hlo::Instruction& owner, size_t count);

/// Refuses a sharding that neither divides an array of this shape nor replicates it.
Annotation read_annotation(AxisTable& axes, const hlo::Sharding& sharding, const hlo::Shape& shape);

/// The axis along which a sharding says that the program is manual.
Axis manual_axis(AxisTable& axes, const hlo::Sharding& sharding);

/// Returns which partition passes or gets which tile of an array that is placed so.
hlo::Tiling tiling_of(const AxisTable& axes, const Placement& placement);

}  // namespace hlod::spmd
