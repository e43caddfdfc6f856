#pragma once

// Gives each op its name and its attributes in operation.h's normal form. An op has its attributes
// in two places: a record of properties, and a dictionary for all the others.

#include <optional>
#include <vector>

#include "compiler/read/mlir/bytecode/decoder.h"

namespace hlod::mlir::bytecode {

class OpAttributes {
 public:
  OpAttributes(const Container& file, Decoder& decoder, Context& context);

  /// What the normal form needs to know about one of the file's op names.
  struct Kind {
    const OpName* stored = nullptr;
    std::string_view name;  ///< "stablehlo.add" for "vhlo.add_v1".
    std::vector<std::string_view> layouts;
  };

  /// Reads the index of an op's name.
  const Kind& read_kind(Cursor& in);

  /// Reads the indices of an op's dictionary and properties, as far as the op has them.
  NamedAttributes read(const Kind& kind, bool has_dictionary, bool has_properties, Cursor& in);

 private:
  struct Properties {
    const Kind* kind = nullptr;  ///< Ops of different kinds share a record if its bytes are equal.
    NamedAttributes attributes;
  };

  NamedAttributes read_properties(const Kind& kind, Cursor& in);
  void append_dictionary(Cursor& in);
  void spend(uint64_t attributes, const Cursor& in);
  const Attribute* read_segment_sizes(Cursor& in);

  const Container& file_;
  Decoder& decoder_;
  Context& context_;
  std::vector<Kind> kinds_;
  std::vector<Properties> properties_;
  std::vector<NamedAttribute> list_;  ///< Reused from op to op.
  uint64_t attributes_left_;          ///< How many more all ops together may have.
};

}  // namespace hlod::mlir::bytecode
