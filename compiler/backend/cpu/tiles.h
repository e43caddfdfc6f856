// A vector whose lanes lie in different rows of an array takes a gather, and uses one element of
// each cache line that it touches. If the nest walks along those rows on another axis, it can work
// in tiles instead: the kernel library transposes a tile of the array onto the stack, and the nest
// loads whole vectors from there.
#pragma once

#include <vector>

#include "runtime/abi/isa.h"
#include "runtime/abi/nest.h"

namespace hlod::cpu {

/// A tile covers `lanes` points of the vector axis, and `steps` points of the axis `across`.
struct Tiling {
  static constexpr int kNone = -1;

  /// A parallel axis of a nest that reduces nothing, or else the last reduced axis.
  int across = kNone;
  int lanes = 0, steps = 0;
  /// Whether each tile prefetches the next. The processor cannot follow so many rows by itself.
  bool prefetches = false;

  explicit operator bool() const { return across != kNone; }
  bool operator==(const Tiling&) const = default;
};

/// An array whose tiles are transposed. It has several addresses if they interleave, as the two
/// parts of complex numbers do.
struct TransposedArray {
  std::vector<int> addresses;  ///< The lowest is first.
  int element_bytes = 0;
};

/// The arrays that tiles save from being gathered.
std::vector<TransposedArray> transposed_arrays(const Nest& nest, int axis, int across, Isa isa);

/// The tiles for vectors of `width` lanes. There are none if no array would be transposed.
Tiling tiling_of(const Nest& nest, int axis, int width, int across, Isa isa);

/// Estimates the cycles that transposing the array adds to each vector.
int64_t cycles_to_transpose(const Nest& nest, const TransposedArray& array, int axis, int across);

/// If the nest only moves elements, in runs of up to 8 bytes, this moves each run as one integer.
/// A transpose of pairs or of complex numbers is then like any other.
std::optional<Nest> with_runs_as_elements(const Nest& nest);

}  // namespace hlod::cpu
