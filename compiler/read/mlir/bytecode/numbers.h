#pragma once

// Reads the attributes that hold numbers of a given type. Each function returns an opaque attribute
// if it does not know the type, since that is an error only if an op needs the value.

#include "compiler/read/mlir/bytecode/container.h"

namespace hlod::mlir::bytecode {

/// One integer, boolean or float.
Attribute read_number(const Type& type, Cursor& in);

/// A tensor's elements. They stay in the file, except for booleans that are packed into bits.
Attribute read_dense(const Type& tensor, Cursor& in, Context& context);

/// A tensor whose elements are one of the file's resources.
Attribute read_dense_resource(const Type& tensor, Cursor& in, const Container& file);

/// What MLIR's text writes as array<i64: 1, 2>.
Attribute read_dense_array(const Type& element, Cursor& in, Context& context);

}  // namespace hlod::mlir::bytecode
