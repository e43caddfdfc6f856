#pragma once

// How each dialect encodes its attributes and types, as tables. An encoded attribute or type starts
// with a varint, its code, which selects a row.

#include <initializer_list>

#include "compiler/read/mlir/bytecode/container.h"

namespace hlod::mlir::bytecode {

/// How one field of an attribute is written. An "index" is a varint that selects from a table of
/// the container, and a "list" is a count and that many items.
enum class Wire : uint8_t {
  attribute,            ///< An index.
  optional_attribute,   ///< An index, flagged if the attribute is present.
  attribute_if_varint,  ///< A varint that is 0 or 1, and then an index if it is 1.
  attribute_if_byte,    ///< The same, with a byte in place of the varint.
  attributes,           ///< A list of indices.
  dictionary,           ///< A list of pairs of indices: a string attribute, and its value.
  type,                 ///< An index.
  string,               ///< An index.
  keyword,              ///< A varint that selects a word of the field's name.
  unit,                 ///< Nothing.
  boolean_byte,
  boolean_varint,
  varint,
  optional_varint,  ///< Flagged if it is present.
  integer,          ///< A signed varint.
  integers,         ///< A list of signed varints.
  real,             ///< The bits of a double, as a signed varint.
  number,           ///< A type's index, and then the bits of a value of that type.
  dense,            ///< A tensor type's index, a size, and that many bytes.
  dense_array,      ///< An element type's index, a count, a size, and that many bytes.
  dense_resource,   ///< A tensor type's index, and a resource's index.
};

struct Field {
  Wire wire;
  std::string_view name;
};

/// The name of an attribute whose fields join the list that holds it: see operation.h.
inline constexpr std::string_view kFlattened = "flattened";

struct AttributeEncoding {
  uint64_t code;
  /// If this is empty, the attribute is its first field. Otherwise it is a dictionary of its
  /// fields, with this name.
  std::string_view name;
  std::initializer_list<Field> fields;
};

/// What follows a type's code.
enum class TypeForm : uint8_t {
  scalar,          ///< Nothing.
  token,           ///< Nothing.
  integer,         ///< A varint: the width times 4, plus 1 if signed or 2 if unsigned.
  complex,         ///< The index of its parts' type.
  tensor,          ///< A list of dimensions, and the index of the element type.
  encoded_tensor,  ///< The index of an attribute, such as bounds, and then a tensor.
  memref,          ///< A tensor, and then the index of a layout.
  placed_memref,   ///< The index of a memory space, and then a memref.
  tuple,           ///< A list of types.
  future,          ///< A list of types.
  function,        ///< Two lists of types.
  other,           ///< Something that hlod has no use for, and does not read.
};

struct TypeEncoding {
  uint64_t code;
  TypeForm form;
  std::string_view name;
};

/// These return null for a code that they do not know.
const AttributeEncoding* attribute_encoding(Dialect dialect, uint64_t code);
const TypeEncoding* type_encoding(Dialect dialect, uint64_t code);

}  // namespace hlod::mlir::bytecode
