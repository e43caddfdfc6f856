#pragma once

#include <optional>

#include "runtime/abi/nest.h"

namespace hlod::cuda {

// A nest for a GPU may name these in place of a buffer.

/// A store here, of an s64, gives the extent of the one reduced axis, if the nest has one. A point
/// at which it is zero loads no more and stores nothing.
inline constexpr int kLimit = -2;
/// With a store here, the other stores add to what is in memory, atomically.
inline constexpr int kAdds = -3;
/// A load from here, of an s64, counts the trips of the loop around the nest.
inline constexpr int kTrip = -4;
/// A load from here reads the kernel's immediate whose number is the offset.
inline constexpr int kImmediates = -5;

inline constexpr int kWarp = 32;

/// A nest as one step of a kernel, and how a block's threads share it.
///
/// Block b takes the b-th run of `points_per_block` parallel points. Each thread takes `width`
/// neighbouring points at a time, and `lanes` threads share the reduction at one parallel point.
struct Stage {
  explicit Stage(Nest nest);

  /// Chooses the rest, for blocks of this size.
  void lay_out(int threads, int64_t points);

  int64_t reduced_points() const { return nest.points() / nest.parallel_points(); }
  /// The axis that a thread's `width` points lie along.
  int vector_axis() const { return (lanes > 1 ? nest.axes() : nest.parallel_axes) - 1; }

  Nest nest;  ///< Without the stores to kLimit and kAdds.
  std::optional<NodeId> limit;
  bool adds = false;
  std::vector<Fold> folds;
  /// The reduction runs along memory, so its lanes are neighbouring threads. Otherwise neighbouring
  /// threads take neighbouring parallel points.
  bool along_rows = false;

  int64_t points_per_block = 1;
  int width = 1;
  int lanes = 1;
};

struct BlockShape {
  int threads;
  int64_t points;
};

/// For a stage that is a kernel by itself.
BlockShape block_shape(const Stage& stage);

/// For each address, the type of what is loaded or stored there.
std::vector<ElementType> address_types(const Nest& nest);

/// Whether the GPU has code for every node.
bool can_generate(const Nest& nest);

}  // namespace hlod::cuda
