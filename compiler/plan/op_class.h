// Sorts instructions by how the planner computes them. Fusion and lowering both go by this.
#pragma once

#include "compiler/ir/module.h"

namespace hlod::plan {

enum class OpClass {
  given,      ///< A parameter, a constant or one of several results, which is already in memory.
  alias,      ///< A reshape, which shares its operand's memory.
  pointwise,  ///< Any one element can be computed alone, so it can be fused into another nest.
  reduction,  ///< It becomes the root of a nest that has reduced axes.
  placement,  ///< Each operand is written into the result by a nest of its own, as in a pad.
  library,    ///< It becomes a call of a library kernel, on arrays in memory.
  control,    ///< A loop, a branch, a barrier, or the computation's root.
};

OpClass class_of(const hlo::Computation& computation, hlo::Id id);

/// The array whose memory a library kernel, a loop or a branch reads for one of its operands. That
/// is the operand, unless the kernel can take a view of another array as strides.
hlo::Id source_of(const hlo::Computation& computation, const hlo::Instruction& user,
                  size_t operand);

/// Looks through reshapes, to the instruction whose memory `id` shares.
hlo::Id without_reshapes(const hlo::Computation& computation, hlo::Id id);

}  // namespace hlod::plan
