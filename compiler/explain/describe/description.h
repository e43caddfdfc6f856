// Describes an executable to its caller, for profiles, cost analyses and the optimized program.
//
// No compile keeps any of this. The passes are deterministic, so running them again on the module
// that the executable carries gives the module that was planned, and each step of the executable
// says which of its instructions it runs for. Nothing is planned or generated again.
#pragma once

#include <string>
#include <string_view>

#include "compiler/options.h"

namespace hlod::compiler {

/// Returns a serialized Description of proto/description.proto. `signature` is the serialized
/// Signature that came with the executable, and gives its names.
std::string describe_executable(std::string_view hlox, const std::string& signature,
                                cuda::Assembler* assembler);

}  // namespace hlod::compiler
