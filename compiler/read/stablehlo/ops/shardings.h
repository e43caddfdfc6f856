// The steps that import what a module says about its partitions and its caller.
#pragma once

#include "compiler/read/stablehlo/op_import.h"

namespace hlod::stablehlo {

void import_meshes(Importer& importer);

/// Gives the instructions that an op has become the sharding that the op has as an attribute.
void import_op_sharding(OpImport& in, Ids& results);

/// Records the layouts and the kinds of memory of the entry's parameters and results.
void import_formats(Importer& importer, const mlir::Operation& function,
                    const hlo::Computation& entry);

/// The attributes of a function's argument or result, from its `arg_attrs` or `res_attrs`.
inline mlir::NamedAttributes attributes_at(const mlir::Attribute* all, size_t index) {
  return all && index < all->items.size() ? all->items[index]->entries : mlir::NamedAttributes();
}

}  // namespace hlod::stablehlo
