// Says where the parts of an array lie, in terms that hold across all the meshes of a module.
//
// An axis gives each partition a coordinate. A mesh's axes are split into axes of prime sizes, and
// equal axes are one, whichever mesh they came from. So meshes of other shapes or orders of
// devices, and XLA's lists of tiles, need no special treatment.
#pragma once

#include <compare>
#include <map>
#include <vector>

#include "compiler/ir/sharding.h"

namespace hlod::spmd {

using Axis = int64_t;  ///< A position in an AxisTable.
using Axes = Ints;     ///< From major to minor.

/// How one array is divided among the partitions. It is replicated along all other axes.
///
/// The tiles along a dimension are of one size, which is rounded up. What the last ones hold beyond
/// the array's end is padding, and may be anything.
struct Placement {
  std::vector<Axes> dims;  ///< The axes that cut each dimension.
  Axes unreduced;          ///< Sorted. Along these, partitions hold terms whose sum is the array.

  static Placement replicated(const hlo::Shape& shape) { return {std::vector<Axes>(shape.rank())}; }
  Axes axes() const;
  auto operator<=>(const Placement&) const = default;
};

bool is_prefix(const Axes& start, const Axes& all);
Axes without(Axes axes, const Axes& dropped);
/// Returns the sorted union.
Axes united(const Axes& a, const Axes& b);

class AxisTable {
 public:
  /// Along the first axis all partitions are alike, and along the second they all differ.
  static constexpr Axis kAlike = 0, kDistinct = 1;

  explicit AxisTable(int64_t partitions);

  /// Refuses a mesh that is not for these partitions.
  Axes split(const hlo::Mesh& mesh, const hlo::AxisRef& ref);
  /// Returns the one axis that tells apart the partitions that any of these does.
  Axis merge(const Axes& axes);

  int64_t count(const Axes& axes) const;
  /// Returns each partition's position along the axes, which is its tile's number.
  Ints positions(const Axes& axes) const;
  int64_t tile_size(int64_t size, const Axes& axes) const;
  Ints tile_dims(const hlo::Shape& whole, const Placement& placement) const;
  int64_t tile_bytes(const hlo::Shape& whole, const Placement& placement) const;

  /// Whether every combination of coordinates has as many partitions. Only such axes can divide one
  /// array together.
  bool are_independent(Axes axes) const;
  /// Returns groups that each have one partition for every position `along` some axes, in order.
  /// The members of a group agree on the `fixed` axes.
  hlo::Groups groups(const Axes& along, const Axes& fixed) const;

  /// Drops the last axes until the rest make up whole axes of a named mesh, if there is such a
  /// mesh. A framework has no words for a part of an axis.
  Axes in_named_axes(const Axes& axes) const;

 private:
  Axis intern(Ints coordinates);
  Axes split_into_primes(Ints coordinates, int64_t size);

  int64_t partitions_;
  std::vector<Ints> coordinates_;
  Ints sizes_;
  std::map<Ints, Axis> by_coordinates_;
  std::map<std::tuple<const hlo::Mesh*, int64_t, int64_t, int64_t>, Axes> split_;
  std::vector<Axes> named_;
  mutable std::map<Axes, bool> independent_;
};

}  // namespace hlod::spmd
