// Splits a module at its fixed arguments, so that the work on those alone is done only once.
#pragma once

#include <optional>
#include <span>

#include "compiler/ir/module.h"

namespace hlod::prepare {

/// Moves work out of `module`, which has been expanded and is in canonical order, into the module
/// that it returns: the preparation. That takes the parameters at the positions in `fixed`, and its
/// results become further parameters of `module`, after those that it had. If nothing is worth
/// preparing, this returns nothing and leaves `module` as it is.
std::optional<hlo::Module> split(hlo::Module& module, std::span<const int> fixed);

}  // namespace hlod::prepare
