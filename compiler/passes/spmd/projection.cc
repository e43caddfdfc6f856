// Goes between the dimensions of an array and the factors of a row.

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/spmd/factors.h"

namespace hlod::spmd {

Cuts Row::project(const AxisTable& axes, size_t array, const Placement& placement) const {
  Cuts cuts(factors.size());
  for (size_t d = 0; d < placement.dims.size(); ++d) {
    const Ints& own = arrays[array][d];
    if (own.size() == 1) {
      cuts[own[0]] = placement.dims[d];
      continue;
    }
    // An axis reaches a minor factor only when the major ones are cut into single elements.
    auto factor = own.begin();
    for (const Axis axis : placement.dims[d]) {
      while (factor != own.end() && axes.count(cuts[*factor]) == factors[*factor].size) ++factor;
      if (factor == own.end()) break;
      if (factors[*factor].size % axes.count(joined({cuts[*factor], {axis}})) != 0) break;
      cuts[*factor].push_back(axis);
    }
  }
  return cuts;
}

Placement Row::place(const AxisTable& axes, size_t array, const Cuts& cuts) const {
  Placement placement;
  for (const Ints& own : arrays[array]) {
    Axes& dim = placement.dims.emplace_back();
    for (const int64_t factor : own) {
      Axes cut = cuts[factor];
      while (own.size() > 1 && factors[factor].size % axes.count(cut) != 0) cut.pop_back();
      dim.insert(dim.end(), cut.begin(), cut.end());
      if (axes.count(cut) != factors[factor].size) break;
    }
  }
  return placement;
}

}  // namespace hlod::spmd
