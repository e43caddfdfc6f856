// The flag --ffi-target, with which `hloc run` loads the handlers of a module's custom calls.
#pragma once

#include <string>

namespace hlod::hloc {

/// Loads and registers the handler that `flag` describes as NAME=LIBRARY or NAME=LIBRARY:SYMBOL.
void load_ffi_target(const std::string& flag);

}  // namespace hlod::hloc
