#pragma once

#include <string>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Gives a module a form that depends on its graph alone, and not on names, ids or the order in
/// its file. A computation is its parameters, then what its root depends on, depth first with
/// operands from left to right. Computations and literals are in order of first use, and equal
/// literals are shared. All else is dropped.
void canonicalize(Module& module);

/// The SHA-256, in hex, of everything in a canonical module but its origins.
std::string canonical_digest(const Module& module);

}  // namespace hlod::hlo
