#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/read/mlir/operation.h"

namespace hlod::stablehlo {

/// Sets the origin's source to the innermost line that is the user's own, or else the innermost
/// of an installed package, and its op_name to the location's name. `location` may be null.
void locate_source(const mlir::Location* location, hlo::Origin& origin);

/// The name that the user's program gave an argument of a function, or else "arg0" and so on.
std::string argument_name(const mlir::Region& region, int32_t index);

/// If the locations of all the module's ops lie on one call stack, gives that stack's functions.
std::optional<std::vector<std::string_view>> only_stack(const mlir::Operation& module);

}  // namespace hlod::stablehlo
