#pragma once

// Decodes source locations, which are attributes of the builtin dialect. They are apart from the
// other attributes because a long call stack is a chain of any depth, so this code may not recurse.

#include <vector>

#include "compiler/read/mlir/bytecode/decoder.h"

namespace hlod::mlir::bytecode {

class Locations {
 public:
  Locations(const Container& file, Decoder& decoder, Context& context)
      : file_(file), decoder_(decoder), context_(context), known_(file.attributes.size()) {}

  /// Reads the index of a location, and decodes it with all that it refers to.
  const Location* read(Cursor& in);

 private:
  /// Reads an index, and returns the place where that location is or will be.
  const Location* refer(Cursor& in);
  std::span<const Location* const> children(Cursor& in, size_t count);
  Location decode(const Entry& entry);

  const Container& file_;
  Decoder& decoder_;
  Context& context_;
  std::vector<Location*> known_;
  std::vector<size_t> pending_;  ///< Those that have a place and are not yet decoded.
};

}  // namespace hlod::mlir::bytecode
