#pragma once

#include <functional>
#include <string>

#include "runtime/abi/array_type.h"
#include "tests/reference/scalar.h"

namespace hlod::reference {

/// How far a correct implementation's floats may lie from the evaluator's.
enum class Accuracy : uint8_t {
  exact,
  /// A few units in the last place of each element. Functions such as `sine` give this.
  per_element,
  /// Some units in the last place of the largest element. Transforms and solves give this, and so
  /// does further arithmetic on inexact values.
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
  /// The value at a row-major position. It is exact for every type.
  Complex at(int64_t position) const { return get(position).complex(); }
};
using Arrays = std::vector<Array>;

Array zeros(const ArrayType& type);
/// The row-major position of an index, which must be in bounds.
int64_t position_of(IntSpan index, IntSpan dims);
/// Visits every index of an array with these dimensions, in row-major order.
void for_each_index(IntSpan dims, const std::function<void(const Ints&)>& visit);
/// Makes an array from the value at each index.
Array tabulate(const ArrayType& type, const std::function<Scalar(const Ints&)>& element);

}  // namespace hlod::reference
