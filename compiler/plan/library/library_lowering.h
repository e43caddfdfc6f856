// Describes the ops that are not nests, such as dot, sort and scatter, as calls of library kernels.
// proto/executable.proto defines what each kernel's spec means.
#pragma once

#include <vector>

#include "compiler/ir/module.h"
#include "compiler/plan/fusion/group_lowering.h"
#include "compiler/plan/plan.h"

namespace hlod::plan {

/// An instruction as a call of a library kernel.
struct LibraryCall {
  struct Argument {
    Value value;        ///< A result of the instruction itself is written; anything else is read.
    int64_t parts = 1;  ///< As in Use.
  };

  Kernel kernel;
  std::vector<Argument> arguments;
  /// If the kernel updates its results in place, these are the values that they start as copies of.
  hlo::Ids initial;
};

LibraryCall lower_library_call(const hlo::Module& module, const hlo::Computation& computation,
                               hlo::Id id);

}  // namespace hlod::plan
