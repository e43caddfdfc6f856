// Honours the layouts that a framework asks of a module's parameters and results. An array in
// another layout has the same bytes as a row-major transpose of it, so no later pass needs to know.
#pragma once

#include "compiler/ir/module.h"

namespace hlod::passes {

/// Makes the entry take and give each array with its dimensions in the order of its hlo::Format.
/// A layout is that of one device's tile, so this follows partitioning. Refuses a tiled layout.
void transpose_to_layouts(hlo::Module& module);

}  // namespace hlod::passes
