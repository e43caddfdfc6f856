#pragma once

// The way into the readers. It tells a module's form by its content.

#include <string_view>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Returns the verified module that `bytes` hold, in any form that docs/modules.md lists. Other
/// bytes are refused, with the cause and the place. If `partitions` is more than one, it overrides
/// the count that the module states.
Module read_module(std::string_view bytes, int partitions = 0);

}  // namespace hlod::hlo
