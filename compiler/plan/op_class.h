#pragma once

#include "compiler/ir/module.h"

namespace hlod::plan {

/// How an instruction of an expanded module comes to be computed.
enum class OpClass {
  given,  ///< Its value is already in memory: a parameter, a constant, or one of several results.
  alias,  ///< A reshape: the same memory as its operand.
  pointwise,  ///< Any one element can be computed alone, so it can sit inside another op's nest.
  reduction,  ///< The root of a nest with reduced axes.
  placement,  ///< A nest per operand writes that operand into the result.
  library,    ///< A kernel of its own, on arrays in memory.
  control,    ///< A loop, a branch, a barrier, or the computation's root.
};

OpClass class_of(const hlo::Computation& computation, hlo::Id id);

/// The instruction whose memory `id` shares.
hlo::Id without_reshapes(const hlo::Computation& computation, hlo::Id id);

}  // namespace hlod::plan
