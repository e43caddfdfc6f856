// Decides which nests get machine code, and which of those are worth tuning.
#pragma once

#include "compiler/backend/cpu/code_generator.h"

namespace hlod::cpu {

/// Marks the nests that are worth machine code. A nest stays interpreted if that slows the whole
/// program by less than `negligible_share`, and few enough others do too. Code takes millions of
/// cycles to generate, and most of the distinct nests of a training step are tiny.
void choose_generated(plan::Plan& plan, const CodeGenerator& generator, double negligible_share);

/// Has the generator time other versions of the generated kernels that take the most time.
void tune_generated(plan::Plan& plan, CodeGenerator& generator,
                    const compiler::ProgressListener& on_progress);

}  // namespace hlod::cpu
