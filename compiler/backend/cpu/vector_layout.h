#pragma once

#include "runtime/abi/isa.h"
#include "runtime/abi/nest.h"

namespace hlod::cpu {

/// How a nest's axes map onto vectors and onto units of work.
///
/// The units are the points of the parallel axes, less the vector axis. Where that leaves too few
/// to share out, each vector of the vector axis is a unit too.
struct VectorLayout {
  static constexpr int kScalar = -1;

  int axis = kScalar;
  int width = 1;
  bool vectors_are_units = false;

  bool along_reduction(const Nest& nest) const { return axis >= nest.parallel_axes; }
  int64_t vectors(const Nest& nest) const { return (nest.extents[axis] + width - 1) / width; }
  /// The parallel axes that units count through, outermost first.
  std::vector<int> unit_axes(const Nest& nest) const;
  int64_t units(const Nest& nest) const;
  /// How many equal runs of units follow the row-major order of the parallel axes.
  int64_t parts(const Nest& nest) const;

  bool operator==(const VectorLayout&) const = default;
};

/// Whether lanes this many elements apart move as the whole stretch of memory that holds them.
/// Gathers and scatters cost a cycle or more a lane.
bool loads_by_shuffle(int64_t stride, int element_bytes, Isa isa);
bool stores_by_shuffle(int64_t stride, Isa isa);

/// The likely best, by estimate.
VectorLayout choose_layout(const Nest& nest, Isa isa);
/// All that are worth timing.
std::vector<VectorLayout> possible_layouts(const Nest& nest, Isa isa);

/// A rough cost of the whole nest on one core.
int64_t cycles_of(const Nest& nest, const VectorLayout& layout);

}  // namespace hlod::cpu
