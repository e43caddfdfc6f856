#pragma once

// Reads what JAX's `Exported.serialize()` writes: StableHLO bytecode, with a description of the
// Python function that it came from.

#include <string_view>

#include "compiler/read/mlir/operation.h"

namespace hlod::mlir {

/// The format has no magic number, so this judges by the shape of its first bytes. It is also true
/// of a payload that is cut short.
bool is_jax_export(std::string_view bytes);

/// Returns a builtin.module whose `main` takes what `Exported.call` takes, flattened. The stored
/// module differs in two ways: it lacks the arguments that the function does not use, and if it is
/// for several platforms, it first takes the index of one.
const Operation& read_jax_export(std::string_view bytes, Context& context);

}  // namespace hlod::mlir
