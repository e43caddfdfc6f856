#pragma once

#include <optional>

#include "compiler/read/stablehlo/op_import.h"

namespace hlod::stablehlo {

/// Imports the op's `value`. A splat becomes a broadcast of one element, and so takes no memory.
Ids import_constant(OpImport& in);

/// The elements of a short array of integers or predicates, if they follow from constants and
/// static sizes alone. Exporters compute the operands of dynamic ops in that way.
std::optional<Ints> evaluate(const Emitter& emitter, Id id);

}  // namespace hlod::stablehlo
