// Pairs the nodes of two versions of a graph.
#pragma once

#include <vector>

#include "compiler/explain/diff/graph.h"

namespace hlod::why {

/// A node of the earlier graph, and its partner in the later one.
struct Pair {
  Id was = kNone;
  Id now = kNone;
  Id user = kNone;  ///< For a constant or its adapter, the later node that uses it.
};

/// Two versions of a graph, side by side.
struct Match {
  const Graph& was;
  const Graph& now;
  /// Each node's partner in the other graph, or kNone. Constants and their adapters have none.
  std::vector<Id> later;
  std::vector<Id> earlier;
  /// The partners, and the constants and adapters that they use, in the later graph's order.
  std::vector<Pair> pairs;
};

/// Takes linear time. It is exact where the graphs are wired alike, and otherwise a good guess.
Match match(const Graph& was, const Graph& now);

}  // namespace hlod::why
