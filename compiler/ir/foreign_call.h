// Foreign calls: the custom calls that hlod does not implement. Each runs a handler of XLA's FFI,
// which the runtime finds by name when it loads the program.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// A named value that a handler is given beside its arrays.
struct ForeignAttribute {
  /// Numbered as in executable.proto.
  enum class Kind : uint8_t { scalar, array, string, dictionary };

  std::string name;
  Kind kind = Kind::scalar;
  ElementType type = ElementType::u8;     ///< Of a scalar, or of an array's elements.
  std::string value;                      ///< Little-endian elements, or a string's bytes.
  std::vector<ForeignAttribute> entries;  ///< A dictionary's, sorted by name.

  /// Makes a scalar of pred or of an integer type.
  static ForeignAttribute integer(std::string name, ElementType type, int64_t value);
};

/// What an instruction of Op::foreign_call does, given its operands and the shape of its result.
///
/// Layouts and aliases count arrays: those of all the operands, or of the result, depth first and
/// without tokens. So they mean the same before and after the pass `flatten`.
struct ForeignCall {
  static constexpr int kTypedFfi = 4;

  /// The handler updates this operand in place, which makes it this result.
  struct Alias {
    int64_t operand, result;
  };
  /// The types that the handler is told, with its tokens among them.
  struct Frame {
    std::vector<ArrayType> operands, results;
    bool returns_tuple = false;
  };

  std::string target;
  std::vector<ForeignAttribute> attributes;  ///< Sorted by name.
  /// The order in which the handler takes each array's dimensions to be stored, from minor to
  /// major. A layout that is empty or missing is row-major.
  std::vector<Ints> operand_layouts, result_layouts;
  std::vector<Alias> aliases;
  bool has_side_effect = false;
  /// A function of version 1, 2 or 3 takes bare pointers, and `opaque` in place of attributes.
  int api_version = kTypedFfi;
  std::string opaque;
  /// Passes drop tokens, and transpose and pack arrays, so they first note the types here. While it
  /// is empty, the handler's types are the instruction's own.
  std::optional<Frame> frame;

  /// Returns the value of an attribute, if there is one of this name that is a pred or an integer.
  std::optional<int64_t> integer(std::string_view name) const;
};

/// Returns the attributes of an instruction that makes this call. Calls that mean the same get
/// equal attributes, whatever the order of their aliases and however they say row-major.
Attributes to_attributes(const ForeignCall& call);
ForeignCall foreign_call_of(const Instruction& call);

// These take constant time, where foreign_call_of() copies every attribute.
std::string foreign_target(const Instruction& call);
bool is_foreign_effect(const Instruction& instruction);

}  // namespace hlod::hlo
