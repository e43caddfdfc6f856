// Emits a routine as LLVM IR: its loops and branches, with the code of its nests inlined.
#pragma once

#include "compiler/backend/cpu/parameterized_routine.h"

namespace llvm {
class Module;
}

namespace hlod::cpu {

/// Adds the routine to `module` as a GeneratedFunction of one unit.
void emit_routine(llvm::Module& module, const ParameterizedRoutine& routine, Isa isa);

}  // namespace hlod::cpu
