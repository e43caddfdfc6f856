// The passes of the phase `attention`. Both take and return a flat module.
#pragma once

#include "compiler/ir/module.h"

namespace hlod::passes {

/// Finds attention that is spelled as product, softmax and product, and makes it a custom call.
void find_attention(hlo::Module& module);

/// Prepares each call of attention for its kernel, or spells it out in plain ops if the target or
/// the type has none.
void legalize_attention(hlo::Module& module, bool has_kernel);

}  // namespace hlod::passes
