#pragma once

// Removes the branches that a constant index rules out. An export for several platforms holds each
// platform's version of an op in a `stablehlo.case` on the platform's index. The other platforms'
// versions may call libraries that hlod does not have, so they must go before the importer sees
// them.

#include <vector>

#include "compiler/read/mlir/operation.h"

namespace hlod::mlir {

/// `ops` are a module's. An index reaches other functions as their first argument: this appends a
/// pruned copy of each such function, and calls that instead.
void prune_constant_branches(std::vector<Operation>& ops, Context& context);

/// Does that to a module that calls such an export, as JAX lowers `Exported.call`. It returns any
/// other module as it is.
const Operation& without_other_platforms(const Operation& module, Context& context);

/// Returns a copy of `attributes` in which `name` is the string `text`.
NamedAttributes with_string(NamedAttributes attributes, std::string_view name,
                            std::string_view text, Context& context);

/// The text of a string attribute, or "" if the op has no such attribute.
inline std::string_view string_of(const Operation& op, std::string_view name) {
  const Attribute* found = find(op.attributes, name);
  return found && found->kind == Attribute::Kind::string ? found->text : "";
}

}  // namespace hlod::mlir
