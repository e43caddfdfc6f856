// Decides which nests get machine code, and which kernels are worth tuning.
#pragma once

#include "compiler/backend/cpu/code_generator.h"

namespace hlod::cpu {

/// Marks the nests that are worth machine code. A nest stays interpreted if that slows the whole
/// program by less than `negligible_share`, and few enough others do too. Code takes millions of
/// cycles to generate, and most of the distinct nests of a training step are tiny.
void choose_generated(plan::Plan& plan, const CodeGenerator& generator, double negligible_share);

/// Times other versions of the kernels that take the most time, and keeps the fastest. `store`,
/// which may be null, remembers the winners for this kind of machine.
void tune_kernels(plan::Plan& plan, CodeGenerator& generator, Isa isa, compiler::KernelStore* store,
                  const compiler::ProgressListener& on_progress);

}  // namespace hlod::cpu
