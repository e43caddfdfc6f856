// The pass `expand` leaves some scans as reduce-windows, and marks their dimension in Attr::index.
// The planner computes such a window as a running total, in one pass along that dimension.
#pragma once

#include <optional>

#include "compiler/ir/dim_lists.h"
#include "compiler/ir/module.h"

namespace hlod::hlo {

/// A scan gives each element the total of itself and those before it, or else those after it.
struct Scan {
  int64_t dim;
  bool backward;
};

inline std::optional<Scan> as_running_window(const Instruction& in) {
  if (in.op != Op::reduce_window || in.attributes.list(Attr::index).empty()) return std::nullopt;
  const int64_t dim = position_in(in.attributes.list(Attr::index), 1);
  return Scan{dim, in.attributes.list(Attr::padding_high)[dim] > 0};
}

}  // namespace hlod::hlo
