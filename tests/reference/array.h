// The arrays that the reference evaluator takes and returns, and helpers to walk over their
// indices.
#pragma once

#include <functional>
#include <string>

#include "runtime/abi/array_type.h"
#include "tests/reference/scalar.h"

namespace hlod::reference {

/// Says how far a correct implementation's floats may lie from the evaluator's.
enum class Accuracy : uint8_t {
  exact,
  /// Each element may be off by a few units in its last place, as with `sine`.
  per_element,
  /// Each element may be off by some units in the last place of the largest element, as with
  /// transforms, solves, and further arithmetic on inexact values.
  per_array,
};

/// A dense, row-major array, laid out as the runtime takes and returns it.
struct Array {
  ArrayType type;
  std::string bytes;
  Accuracy accuracy = Accuracy::exact;

  Scalar get(int64_t position) const;
  Scalar get(IntSpan index) const;
  void set(int64_t position, const Scalar& x);
  void set(IntSpan index, const Scalar& x);
  /// Returns the value at a row-major position. It is exact for every type.
  Complex at(int64_t position) const { return get(position).complex(); }
};
using Arrays = std::vector<Array>;

Array zeros(const ArrayType& type);
/// Returns the row-major position of an index, which must be in bounds.
int64_t position_of(IntSpan index, IntSpan dims);
/// Visits every index of an array with these dimensions, in row-major order.
void for_each_index(IntSpan dims, const std::function<void(const Ints&)>& visit);
/// Makes an array from the value at each index.
Array tabulate(const ArrayType& type, const std::function<Scalar(const Ints&)>& element);

}  // namespace hlod::reference
