// Packs arrays into randomly nested tuples, for loops, branches and calls.
#pragma once

#include "tests/fuzz/scope.h"

namespace hlod::fuzz {

/// A way to hold some arrays in one value: as a flat tuple, as nested tuples with empty ones among
/// them, or, for a lone array, as that array.
class Nesting {
 public:
  /// Picks a nesting for `count` values, whose numbers start at `first`.
  Nesting(Random& rng, int count, int first = 0);

  std::string type(const Values& values) const;
  /// Adds the instructions that build the whole, and returns its line.
  int pack(Scope& s, const Values& values) const;
  /// Adds the instructions that take line `whole` apart, and points `values` at the pieces.
  void unpack(Scope& s, int whole, Values& values) const;

 private:
  std::optional<int> leaf_;
  std::vector<Nesting> members_;
};

}  // namespace hlod::fuzz
