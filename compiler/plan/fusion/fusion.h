#pragma once

#include <vector>

#include "compiler/ir/module.h"

namespace hlod::plan {

/// The instructions that one nest computes: its root, and whatever that reaches before memory.
struct Group {
  hlo::Id root;
  /// For a placement, the operand that this nest writes.
  int operand = 0;
  /// For a concatenate, where that operand begins along the joined dimension.
  int64_t start = 0;
  /// Values on the way to the root that others need too, and which the nest also stores.
  hlo::Ids side_results;
};

struct Fusion {
  static constexpr int kInlined = -1;  ///< Computed again wherever it is used.
  static constexpr int kOutside = -2;  ///< In memory, and not by a nest that could use it.

  /// In an order in which they can run.
  std::vector<Group> groups;
  /// For each instruction, the group that computes it once and stores it, or one of the above.
  std::vector<int> stored_by;
  /// For each instruction, whether it is a multiply to be done in one rounding with its only user.
  std::vector<bool> contracted;
};

enum class FusionMode {
  views,  ///< Each nest computes one op, reading its operands through their views.
  everything,
};

/// Decides which values ever reach memory, in one backward sweep.
Fusion fuse(const hlo::Computation& computation, FusionMode fusion_mode);

}  // namespace hlod::plan
