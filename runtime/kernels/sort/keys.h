#pragma once

// Most comparators just compare keys that are computed from each side. A sort then needs to compute
// each element's keys only once, and can compare them as integers.

#include <span>
#include <vector>

#include "runtime/kernels/interpreter/function.h"

namespace hlod::sorting {

/// Dense rows of one of the arrays that are sorted together.
struct Array {
  ElementType type;
  const Moves* moves;
  void* elements;

  std::byte* at(int64_t element) const { return moves->at(elements, element); }
};

/// A value that a comparator computes from each side. Its rank is an integer that is lower for the
/// element that comes first. A Word is an int32_t or an int64_t, and no narrower than the key.
class Key {
 public:
  /// `less` must outlive the key.
  Key(const Function& less, NodeId node, bool descending);

  int bytes() const;

  /// Writes the ranks of `count` elements, from element `first` of the arrays on.
  template <class Word>
  void rank(std::span<const Array> arrays, int64_t first, int64_t count, Word* ranks) const;

  /// Writes the elements that have these ranks if the key orders them as their type does. `type`
  /// has the key's size.
  template <class Word>
  void guess_elements(const Word* ranks, int64_t count, ElementType type, void* elements) const;

 private:
  const Function* less_;
  std::vector<NodeId> nodes_;  ///< Those that the key needs, which is the last of them.
  bool descending_;
};

/// Recognises a comparator of the form `key(left) < key(right)`, its reverse, or a chain of those
/// in which each breaks the ties of the one before. It returns no keys for any other comparator.
/// The even-numbered arguments are those of the left element.
std::vector<Key> find_keys(const Function& less);

}  // namespace hlod::sorting
