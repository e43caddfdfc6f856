// A device's part of an array, and how it comes by another part.
#pragma once

#include "compiler/passes/spmd/emit/device.h"

namespace hlod::spmd {

struct Tile {
  /// A partial result may be of a wider type than `whole`, until it has been reduced.
  Id id = hlo::kNone;
  const Shape* whole = nullptr;
  Placement placement;
  Axis manual = AxisTable::kAlike;  ///< As in Value.
  Op fold = Op::add;                ///< What combines the terms along the unreduced axes.
  bool has_one_holder = false;      ///< Of each element's terms, all but one have no bit set.
};

/// Returns the tile that the device holds when the array is placed as `to`.
Tile reshard(Device& device, Tile tile, const Placement& to);

}  // namespace hlod::spmd
