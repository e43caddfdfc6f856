#pragma once

#include "compiler/ir/module.h"
#include "compiler/plan/fusion/fusion.h"
#include "runtime/abi/nest.h"

namespace hlod::plan {

/// An array in memory: an instruction's result, or one of its several.
struct Value {
  hlo::Id instruction;
  int result = 0;
  auto operator<=>(const Value&) const = default;
};

struct LoweredGroup {
  Nest nest;
  std::vector<Value> buffers;  ///< What the nest's buffer numbers stand for.
};

/// Whatever this comes to read of a group must also be in its pattern: see group_pattern.h.
LoweredGroup lower_group(const hlo::Module& module, const hlo::Computation& computation,
                         const Fusion& fusion, int group);

}  // namespace hlod::plan
