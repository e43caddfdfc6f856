#pragma once

// Reads MLIR's textual form into the structures of operation.h.
//
// Any op may be in the generic form, `"dialect.op"(%a) {...} : (type) -> type`. The ops listed in
// op_formats.cc may also be in their pretty form, which MLIR calls custom assembly.

#include <string_view>

#include "compiler/read/mlir/operation.h"

namespace hlod::mlir {

/// Returns the text's builtin.module. Ops that stand at the top level are wrapped in one.
const Operation& read_text(std::string_view text, Context& context);

/// Reads a text that holds exactly one attribute, such as `#sdy.sharding<@mesh, [{"x"}]>`. The
/// result holds views of `text`, which must outlive it.
const Attribute& read_attribute(std::string_view text, Context& context);

/// Reads a text that holds exactly one type.
const Type& read_type(std::string_view text, Context& context);

}  // namespace hlod::mlir
