// The steps that the importer adds for a module of several partitions.
#pragma once

#include "compiler/read/stablehlo/op_import.h"

namespace hlod::stablehlo {

void import_meshes(Importer& importer);

/// Gives the instructions that an op has become the sharding that the op has as an attribute.
void import_op_sharding(OpImport& in, Ids& results);

}  // namespace hlod::stablehlo
