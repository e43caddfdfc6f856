#pragma once

#include <string>

#include "compiler/compiler.h"
#include "compiler/ir/module.h"
#include "compiler/plan/plan.h"
#include "compiler/plan/target.h"

namespace hlod::compiler {

/// What the phases work on: first the module, then the plan, and last the code.
struct Work {
  Options options;  ///< Resolved.
  plan::Target& target;
  hlo::Module module;  ///< Canonical, to begin with.
  KernelStore* kernels = nullptr;
  const CudaTarget* gpu = std::get_if<CudaTarget>(&options.target);  ///< Replaces `target`.
  plan::Plan plan;
  std::string code;
  plan::Target::Progress on_progress;  ///< Of the phase under way. May be empty.
};

/// Runs the phases of the options' level. Either listener may be empty.
void run_pipeline(Work& work, const PhaseListener& on_phase, const DumpListener& on_dump);

}  // namespace hlod::compiler
