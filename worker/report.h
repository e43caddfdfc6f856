#pragma once

#include <string>

#include "compiler/compiler.h"

namespace hlod::worker {

/// Compiles, and gives the report of `hloc inspect --json`. Its fields are a public format.
std::string inspect_as_json(compiler::Compilation& compilation);

}  // namespace hlod::worker
