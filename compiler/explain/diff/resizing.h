// Decides whether a difference follows from a change of size or type that is already known.
#pragma once

#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/abi/array_type.h"

namespace hlod::why {

/// A size, and what it became.
using Resize = std::pair<int64_t, int64_t>;

/// The distinct changes between two shapes' dimensions. None if their ranks differ.
std::vector<Resize> resizes(const ArrayType& was, const ArrayType& now);

/// Collects the changes of size and type that have been accounted for. A framework bakes a size
/// into much more than shapes, such as the bounds of slices and the divisor of a mean.
class Resizing {
 public:
  void add_cause(const ArrayType& was, const ArrayType& now);
  void add_cause(Resize resize);
  /// Records a change that followed from an op's operands. For example, when a convolution's input
  /// goes from 128 to 130, its output may go from 64 to 65.
  void add_effect(const ArrayType& was, const ArrayType& now);

  bool explains_shape(const ArrayType& was, const ArrayType& now) const;
  /// Takes attributes as text, and looks at the numbers in them.
  bool explains_attributes(std::string_view was, std::string_view now) const;
  /// `tolerance` is the relative rounding error of the values.
  bool explains_value(double was, double now, double tolerance) const;

 private:
  bool explains(Resize resize) const;

  std::vector<Resize> causes_;  ///< The first few.
  std::set<Resize> sizes_;      ///< From causes and effects, including element counts.
  std::set<std::pair<ElementType, ElementType>> types_;
  bool rank_changed_ = false;
};

}  // namespace hlod::why
