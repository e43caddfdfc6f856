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
  /// For a kernel that updates its results in place, what each starts as a copy of.
  hlo::Ids initial;
};

LibraryCall lower_library_call(const hlo::Module& module, const hlo::Computation& computation,
                               hlo::Id id);

}  // namespace hlod::plan
