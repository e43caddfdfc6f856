// Prints hlod's IR as HLO text, for dumps and tests.
#pragma once

#include <string>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Prints a module at any stage of the compiler as HLO text, with instructions and computations
/// named by position. read_module() reads the text of a verified module back to the same graph.
std::string to_text(const Module& module);

}  // namespace hlod::hlo
