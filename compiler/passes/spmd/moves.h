// Plans how an array gets from one placement to another, by the cheapest collectives.
#pragma once

#include <vector>

#include "compiler/passes/spmd/axes.h"

namespace hlod::spmd {

struct Move {
  enum class Kind : uint8_t {
    slice,           ///< Each device keeps a part of its tile.
    reduce_scatter,  ///< The same, of the sum of the devices' terms.
    all_reduce,
    all_to_all,  ///< The axes go from `from_dim` to `dim`.
    permute,     ///< Whole tiles change devices.
    all_gather,
    // These make an array unreduced, with no traffic.
    pad_with_zeros,  ///< Each device's tile, among zeros, is its term.
    keep_on_first,   ///< One device's term is the array, and those of the rest are zeros.
  };

  Kind kind;
  Axes axes;
  int64_t dim = 0, from_dim = 0;
  Placement after;
};

/// `manual` is as in Value.
std::vector<Move> plan_moves(const AxisTable& axes, const hlo::Shape& whole, Axis manual,
                             const Placement& from, const Placement& to);

/// Returns about how many bytes each device receives in those moves.
double traffic(const AxisTable& axes, const hlo::Shape& whole, Axis manual, const Placement& from,
               const Placement& to);

}  // namespace hlod::spmd
