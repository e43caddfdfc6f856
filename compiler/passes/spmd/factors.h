// How the dimensions of an op's arrays correspond, stated once for each op as a row of factors. The
// idea is Shardy's. A matrix product is (i, k), (k, j) -> (i, j), and a reshape that splits rows is
// (ij) -> (i, j). To partition an op is to choose the axes that cut each of its factors.
#pragma once

#include <vector>

#include "compiler/passes/spmd/axes.h"

namespace hlod::spmd {

struct Graph;
struct Node;

struct Factor {
  /// What it takes to cut the factor.
  enum class Role : uint8_t {
    parallel,  ///< Nothing.
    folded,    ///< The results lack it. Each tile gives a partial result.
    shifted,   ///< Elements move along it, so a device needs halos, or must offset its indices.
    whole,     ///< It cannot be cut. Placements still propagate along it.
  };

  Role role = Role::parallel;
  int64_t size = 1;
  bool must_be_even = false;  ///< Its tiles cannot have padding.
};

/// The axes that cut each factor of a row.
using Cuts = std::vector<Axes>;

struct Row {
  std::vector<Factor> factors;
  /// For each operand and then each result, the factors of each dimension, from major to minor. A
  /// dimension that has none is never cut.
  std::vector<std::vector<Ints>> arrays;
  /// The op is linear in these operands together, or else in each of them alone, as a product is.
  /// So it can be applied to each term of an unreduced array.
  Ints linear;
  bool is_product = false;

  /// Returns the axes that cut each factor of an array that is placed so. It leaves out those that
  /// do not fit the factors.
  Cuts project(const AxisTable& axes, size_t array, const Placement& placement) const;
  /// The other way round.
  Placement place(const AxisTable& axes, size_t array, const Cuts& cuts) const;
};

/// For an op that has no rule, the row has no factors.
Row row_of(const Graph& graph, const Node& node);
/// The row that relates two arrays of this shape, element by element.
Row identity_row(const hlo::Shape& shape);

}  // namespace hlod::spmd
