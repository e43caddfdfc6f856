#pragma once

// The layouts of ops' properties. From version 5 of the container, the attributes that an op's
// definition declares are stored without their names, so a reader must know each op.

#include <string_view>
#include <vector>

#include "compiler/read/mlir/bytecode/container.h"

namespace hlod::mlir::bytecode {

/// The layouts that an op has had, or none if the op is unknown. A layout is its fields' names in
/// their stored order, with spaces between. The last character of a name tells how it is stored:
///
///     name     the index of an attribute
///     name?    the same, flagged if the attribute is present
///     name#    the sizes of an op's two groups of operands or results
///
/// A VHLO op never changes, so it has one layout. Other dialects add fields from time to time, and
/// the number of fields tells their layouts apart.
std::vector<std::string_view> property_layouts(const OpName& op);

/// Removes the first word from a list with spaces between its words, and returns it.
inline std::string_view take_word(std::string_view& words) {
  const std::string_view word = words.substr(0, words.find(' '));
  words.remove_prefix(std::min(word.size() + 1, words.size()));
  return word;
}

}  // namespace hlod::mlir::bytecode
