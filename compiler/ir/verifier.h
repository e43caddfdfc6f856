// Checks a module that has just been read.
#pragma once

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Refuses a module in which an instruction breaks its op's shape rule or a limit in bounds.h.
/// The rest of the compiler, and the code that it generates, rely on this for memory safety.
/// It checks HLO as frameworks write it. passes::verify checks the form that passes turn it into.
void verify(const Module& module);

/// Refuses an instruction that breaks its op's arity or shape rule.
void verify_instruction(const Check& check);

}  // namespace hlod::hlo
