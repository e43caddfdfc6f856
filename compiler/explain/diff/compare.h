// Compares two versions of a program, and separates the causes of a recompile from their
// consequences.
#pragma once

#include "compiler/explain/diff/report.h"
#include "compiler/explain/diff/values.h"

namespace hlod::why {

/// One of the two modules that are compared.
struct Version {
  const Sketch& sketch;
  const Graph& graph;
  LargeConstants large_constant;
};

struct Comparison {
  bool is_similar = false;  ///< If false, the report is meaningless.
  int edits = 0;            ///< How many ops were added, removed or replaced.
  Report report;            ///< Points into the graphs.
};

/// Lists the causes of all the differences, and counts their consequences. It takes near-linear
/// time.
Comparison compare(const Version& was, const Version& now);

}  // namespace hlod::why
