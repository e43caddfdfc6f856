// Describes a foreign call to the runtime, which binds it to a handler when it loads the program.
#pragma once

#include <vector>

#include "compiler/ir/foreign_call.h"
#include "compiler/plan/plan.h"

namespace hlod::plan {

/// The kernel's buffers are the replica, each of the instruction's results, and then `inputs`.
struct ForeignStep {
  Kernel kernel;
  hlo::Ids inputs;  ///< The operands that the handler only reads.
  /// Each of these results must start as a copy of its operand.
  std::vector<hlo::ForeignCall::Alias> updates;
};

ForeignStep lower_foreign_call(const hlo::Instruction& call);

}  // namespace hlod::plan
