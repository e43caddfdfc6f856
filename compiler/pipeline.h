// Runs the phases of a compile in order, and dumps and verifies what each one leaves.
#pragma once

#include "compiler/backend/backend.h"
#include "compiler/compiler.h"
#include "compiler/plan/fusion/fusion.h"

namespace hlod::compiler {

plan::FusionMode fusion_mode_at(Level level);

/// The phases of a compile: first those that all targets share, and then the back end's.
std::vector<Phase> phases_for(const Options& options, Backend& backend);

/// Runs the phases of the state's level. Either listener may be empty. A preparation is left as a
/// module, which plan_and_generate takes further.
void run_pipeline(CompileState& state, Backend& backend, const PhaseListener& on_phase = {},
                  const DumpListener& on_dump = {});

/// Runs only the phases that follow the passes, for a module that has been through those.
void plan_and_generate(CompileState& state, Backend& backend, const DumpListener& on_dump = {});

}  // namespace hlod::compiler
