#pragma once

// Decodes the attributes and types of a bytecode file, each on its first use and only once.
//
// They refer to each other by index, so a small file could describe a cycle, a very deep chain, or
// a graph that is exponentially large as a tree. The decoder refuses all three, which lets later
// code walk what it returns as a tree.

#include <vector>

#include "compiler/read/mlir/bytecode/container.h"
#include "compiler/read/mlir/bytecode/encodings.h"

namespace hlod::mlir::bytecode {

class Decoder {
 public:
  Decoder(const Container& file, Context& context);

  /// `from` is where `index` was read, for messages.
  const Attribute& attribute(const Cursor& from, uint64_t index);
  const Type& type(const Cursor& from, uint64_t index);

  /// These read an index and decode its entry.
  const Attribute& attribute(Cursor& in) { return attribute(in, in.varint()); }
  const Type& type(Cursor& in) { return type(in, in.varint()); }
  std::string_view string_attribute(Cursor& in);

  /// Returns null if the field is optional and absent.
  const Attribute* field(const Field& field, Cursor& in);

  /// Adds an attribute to an op's list or a structured attribute's, in operation.h's normal form.
  static void append(std::vector<NamedAttribute>& list, std::string_view name,
                     const Attribute* value);

 private:
  /// The shape of an attribute or type when it is seen as a tree.
  struct Tree {
    uint64_t nodes = 1;
    int depth = 1;
  };

  template <class T>
  struct Slot {
    const T* value = nullptr;
    bool is_started = false;
    Tree tree;
  };

  template <class T>
  const T& decode_once(Slot<T>& slot, const Entry& entry,
                       const T* (Decoder::*decode)(const Entry&));
  const Attribute* decode_attribute(const Entry& entry);
  const Type* decode_type(const Entry& entry);
  /// A dialect stores what it has no encoding for as MLIR's text.
  std::string_view text_of(const Entry& entry);
  const Attribute* attribute_from_text(const Entry& entry);
  const Type* type_from_text(const Entry& entry);
  std::span<const int64_t> integers(Cursor& in);
  std::span<const Type* const> types(Cursor& in);
  Type tensor(Cursor& in);
  /// Names an attribute or type that has no row, or refuses it if it is VHLO's.
  std::string_view unknown(const Entry& entry, std::string_view what, uint64_t code);

  const Container& file_;
  Context& context_;
  std::vector<Slot<Attribute>> attributes_;
  std::vector<Slot<Type>> types_;
  Tree tree_;        ///< Of the entry that is being decoded, so far.
  int nesting_ = 0;  ///< The number of entries that are being decoded.
};

}  // namespace hlod::mlir::bytecode
