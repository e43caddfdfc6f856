// The JSON report of `hloc inspect`.
#pragma once

#include <string>

#include "compiler/compiler.h"

namespace hlod::worker {

/// Compiles the module, and returns the report. Its fields are a public format, described in
/// docs/cli.md.
std::string inspect_as_json(compiler::Compilation& compilation, std::string_view module);

}  // namespace hlod::worker
