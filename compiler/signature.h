// Describes a module to a framework that wants to call its executable.
#pragma once

#include <optional>
#include <string>

#include "compiler/ir/module.h"
#include "compiler/passes/spmd/partition.h"

namespace hlod::compiler {

/// Serializes the Signature of proto/signature.proto. `tilings` is empty unless the module has been
/// partitioned. Refuses a module that donates a parameter that it does not have.
std::string write_signature(const hlo::Module& module,
                            const std::optional<passes::Partitioning>& tilings);

}  // namespace hlod::compiler
