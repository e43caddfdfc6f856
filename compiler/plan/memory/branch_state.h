// A branch that passes an array on, or changes a piece of it, would copy the whole array into its
// result. So such a result starts as that array, as a loop's state does, and the branches work on
// it in place. The one copy that this takes lies outside the branches, where it can often be
// removed.
#pragma once

#include <vector>

#include "compiler/ir/module.h"

namespace hlod::plan {

/// A result of a conditional, and the operand that some branch makes it from in place.
struct BranchState {
  int result;
  hlo::Id operand;
  bool in_every_branch;
};

/// No operand is listed twice.
std::vector<BranchState> find_branch_state(const hlo::Module& module,
                                           const hlo::Instruction& conditional);

}  // namespace hlod::plan
