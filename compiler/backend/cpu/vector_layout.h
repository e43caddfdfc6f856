// Chooses how a nest is vectorised.
#pragma once

#include "compiler/backend/cpu/tiles.h"
#include "runtime/abi/isa.h"
#include "runtime/abi/nest.h"

namespace hlod::cpu {

/// Which axis of a nest runs along the lanes of a vector, and how its work is cut into the units
/// that threads share (see runtime/abi/kernel.h).
///
/// A unit is one point of the parallel axes other than the vector axis. Where that leaves too few
/// units for the threads, each vector along the vector axis is a unit too. If the nest works in
/// tiles of two parallel axes, each tile is a unit.
struct VectorLayout {
  static constexpr int kScalar = -1;

  int axis = kScalar;
  int width = 1;
  bool vectors_are_units = false;
  Tiling tiling;

  bool tiles_are_units(const Nest& nest) const {
    return tiling && tiling.across < nest.parallel_axes;
  }
  bool along_reduction(const Nest& nest) const { return axis >= nest.parallel_axes; }
  int64_t vectors(const Nest& nest) const { return (nest.extents[axis] + width - 1) / width; }
  /// The parallel axes that units count through, outermost first.
  std::vector<int> unit_axes(const Nest& nest) const;
  /// How many points of one of those axes a unit covers, and how many units cover the axis.
  int unit_length(int unit_axis) const;
  int64_t units_along(const Nest& nest, int unit_axis) const;
  int64_t units(const Nest& nest) const;
  /// The plan::Kernel::parts of the nest: how many equal ranges of units follow the row-major order
  /// of the parallel axes.
  int64_t parts(const Nest& nest) const;

  bool operator==(const VectorLayout&) const = default;
};

/// Whether lanes that lie this many elements apart are best moved by shuffling the whole range of
/// memory that holds them. The alternative, a gather or scatter, costs a cycle or more a lane.
bool loads_by_shuffle(int64_t stride, int element_bytes, Isa isa);
bool stores_by_shuffle(int64_t stride, Isa isa);

/// The layout that a cost model expects to be fastest.
VectorLayout choose_layout(const Nest& nest, Isa isa);
/// What the model expects that layout to cost, in cycles.
double cost_of_best_layout(const Nest& nest, Isa isa);
/// All the layouts that are worth timing.
std::vector<VectorLayout> possible_layouts(const Nest& nest, Isa isa);

/// A rough cost of the whole nest on one core.
int64_t cycles_of(const Nest& nest, const VectorLayout& layout);

}  // namespace hlod::cpu
