// Gives each device a range of a cut dimension that reaches beyond its own tile. The elements that
// it gets from its neighbours are its halo.
#pragma once

#include "compiler/passes/spmd/emit/device.h"

namespace hlod::spmd {

/// A dimension of `size` elements, of which each member of a group holds a tile.
struct CutDimension {
  int64_t dim, size;
  Group group;
};

/// The member at position `t` wants `length` elements, from `first + t * step` on.
struct Ranges {
  int64_t first, step, length;
  int64_t members;  ///< Those from this position on can make do with anything.

  /// Returns how many elements a device must hold in order to find its range among them.
  int64_t span(int64_t tile_size) const {
    return length + (members - 1) * std::abs(step - tile_size);
  }
};

/// Returns this device's range. Where that leaves the array it holds `fill`, or else anything.
Term fetch_range(Device& device, const Term& x, const CutDimension& cut, const Ranges& ranges,
                 const std::optional<Term>& fill = std::nullopt);

/// Returns this device's tile of the array rolled to begin at `first`. The tiles must be even.
Term roll(Device& device, const Term& x, const CutDimension& cut, int64_t first);

/// Puts `gap` copies of `fill` after each element, and adjusts the size of the dimension.
Term dilate(Device& device, const Term& x, CutDimension& cut, int64_t gap, const Term& fill);

}  // namespace hlod::spmd
