// The canonical form of a module, from which its cache key is made.
#pragma once

#include <string>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Reorders a module so that its form depends on its graph alone, and not on names, ids or the
/// order in its file. Each computation lists its parameters, and then the instructions that its
/// root depends on, depth first with operands from left to right. Computations and literals come in
/// order of first use, and equal literals are shared. Dead code is dropped.
void canonicalize(Module& module);

/// Returns the SHA-256, in hex, of a canonical module. It leaves out names and source locations.
std::string canonical_digest(const Module& module);

}  // namespace hlod::hlo
