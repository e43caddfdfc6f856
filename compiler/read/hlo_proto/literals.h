// Reads a constant's elements from a serialized proto. They are read in place, because a parsed
// message would hold one more copy of what may be most of the module.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/shape.h"
#include "proto/hlo_packing.h"

namespace hlod::hlo {

/// Appends the row-major elements of each array in `shape` to `values`. `pieces` are the
/// occurrences of a field of type Literal, which protobuf merges into one message.
///
/// As an extension of HLO, integers of 32 or 64 bits may come as their raw bytes in the field
/// `u8s`. That is smaller, since a negative varint takes ten bytes.
void read_literal(std::span<const std::string_view> pieces, const Shape& shape,
                  std::vector<std::string>& values);

/// The field of a Literal that holds elements of one type.
struct ElementsField {
  int number;
  Packing packing;
};

ElementsField elements_field(ElementType element);

}  // namespace hlod::hlo
