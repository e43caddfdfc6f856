// Differences in which ops there are, and in how they are wired.
#pragma once

#include "compiler/explain/diff/match.h"
#include "compiler/explain/diff/report.h"

namespace hlod::why {

/// Up to this many ops are named one by one.
inline constexpr int kFewOps = 3;

struct Edits {
  int count = 0;               ///< Of the ops that came, went or were swapped.
  bool is_repetition = false;  ///< The graph repeats the same work more often, or less.
};

/// Reports added, removed, replaced and rewired ops. If `arguments_changed`, an added or removed
/// adapter counts as a consequence.
Edits report_structure(const Match& match, bool arguments_changed, Report& report);

/// From 0 for unrelated graphs to 1 for those with the same ops and shapes.
double similarity(const Match& match);

}  // namespace hlod::why
