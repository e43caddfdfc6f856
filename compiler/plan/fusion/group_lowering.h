// Turns a fusion group into a nest.
#pragma once

#include "compiler/ir/module.h"
#include "compiler/plan/fusion/fusion.h"
#include "runtime/abi/nest.h"

namespace hlod::plan {

/// An array in memory: an instruction's only result, or one of its several results.
struct Value {
  hlo::Id instruction;
  int result = 0;
  auto operator<=>(const Value&) const = default;
};

struct LoweredGroup {
  Nest nest;
  std::vector<Value> buffers;  ///< What the nest's buffer numbers stand for.
};

/// Everything that this function reads of a group must also be in the group's pattern, or else two
/// different groups would share a nest. See group_pattern.h.
LoweredGroup lower_group(const hlo::Module& module, const hlo::Computation& computation,
                         const Fusion& fusion, int group);

}  // namespace hlod::plan
