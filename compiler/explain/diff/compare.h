#pragma once

#include "compiler/explain/diff/report.h"
#include "compiler/explain/diff/values.h"

namespace hlod::why {

/// One of the two things compared.
struct Version {
  const Sketch& sketch;
  const Graph& graph;
  LargeConstants large_constant;
};

struct Comparison {
  bool is_similar = false;  ///< If not, the report is of no use.
  int edits = 0;            ///< How many ops came, went or were swapped.
  Report report;            ///< Points into the graphs.
};

/// Names the causes of all that differs, and counts their consequences. It takes near-linear time.
Comparison compare(const Version& was, const Version& now);

}  // namespace hlod::why
