// What the level `auto` means for a module.
#pragma once

#include "compiler/ir/module.h"
#include "proto/options.h"

namespace hlod::compiler {

/// Gives `eager` to a canonical module of a few cheap instructions, and level 2 to any other. Only
/// the graph decides, so that every run and every process of a job rounds alike.
Level choose_level(const hlo::Module& module);

}  // namespace hlod::compiler
