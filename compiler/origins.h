// An executable holds no names, so each caller's signature carries those of its own module.
#pragma once

#include "compiler/ir/module.h"

namespace hlod::v1 {
class Signature;
}

namespace hlod::compiler {

/// Writes the name and source line of each instruction of a canonical module.
void write_origins(const hlo::Module& module, v1::Signature& signature);

/// Gives them back to the same module, as an executable carries it. Any other module, such as the
/// one that another release makes of it, is left without names.
void restore_origins(const v1::Signature& signature, hlo::Module& module);

}  // namespace hlod::compiler
