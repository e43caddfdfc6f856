// Chooses how an op's factors are cut, when the placements of its arrays disagree.
#pragma once

#include "compiler/passes/spmd/graph.h"

namespace hlod::spmd {

struct Choice {
  Cuts cuts;
  /// The bytes that a device holds beyond its tiles, because the op's row cannot cut an array as it
  /// is placed.
  int64_t replicated_bytes = 0;
};

/// The op works on terms along the axes `terms`, and its first result is `wanted` in a placement.
Choice choose_cuts(const Graph& graph, const Node& node, const Axes& terms,
                   const Placement* wanted);

}  // namespace hlod::spmd
