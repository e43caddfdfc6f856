// Fusion divides a computation's instructions into groups. Each group becomes one nest, and the
// values inside it never reach memory.
#pragma once

#include <vector>

#include "compiler/ir/module.h"

namespace hlod::plan {

/// The instructions that one nest computes: the root, and its operands as far back as the values
/// that are read from memory.
struct Group {
  hlo::Id root;
  /// If the root is an OpClass::placement, this is the operand that the nest writes.
  int operand = 0;
  /// If the root is a concatenate, this is where that operand begins along the joined dimension.
  int64_t start = 0;
  /// Intermediate values that other groups need too, and which the nest therefore also stores.
  hlo::Ids side_results;
};

struct Fusion {
  static constexpr int kInlined = -1;  ///< The value is computed again wherever it is used.
  static constexpr int kOutside = -2;  ///< The value is in memory, but no group computes it.

  /// The groups are in an order in which they can run.
  std::vector<Group> groups;
  /// For each instruction, the group that computes it once and stores it, or one of the above.
  std::vector<int> stored_by;
  /// For each instruction, whether it is a multiply that joins its only user in a fused
  /// multiply-add.
  std::vector<bool> contracted;
};

enum class FusionMode {
  views,  ///< Each nest computes one op, reading its operands through their views.
  everything,
};

/// Decides which values ever reach memory, in one backward sweep.
Fusion fuse(const hlo::Computation& computation, FusionMode fusion_mode);

}  // namespace hlod::plan
