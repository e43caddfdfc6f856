// Maps the points of a nest onto the threads of a GPU.
#pragma once

#include <optional>

#include "runtime/abi/nest.h"

namespace hlod::cuda {

// In a nest for a GPU, an address may have one of these in place of a buffer's number.

/// Storing an s64 here sets the extent of the nest's one reduced axis, if it has one. At a point
/// where the value is zero, the nest loads nothing more and stores nothing.
inline constexpr int kLimit = -2;
/// If a nest has a store here, its other stores add atomically to what is in memory.
inline constexpr int kAdds = -3;
/// Loading an s64 from here gives the trip number of the loop around the nest.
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

  /// Chooses the last three fields, for blocks with this many threads and parallel points.
  void lay_out(int threads, int64_t points);

  int64_t reduced_points() const { return nest.points() / nest.parallel_points(); }
  /// The axis that a thread's `width` points lie along.
  int vector_axis() const { return (lanes > 1 ? nest.axes() : nest.parallel_axes) - 1; }

  Nest nest;  ///< Its stores to kLimit and kAdds have become the next two fields.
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

/// Chooses the size of the blocks for a stage that is a kernel by itself.
BlockShape block_shape(const Stage& stage);

/// For each address, the type of what is loaded or stored there.
std::vector<ElementType> address_types(const Nest& nest);

/// Whether the GPU has code for every node.
bool can_generate(const Nest& nest);

}  // namespace hlod::cuda
