// How many replicas a module runs on. A replica is one copy of the program, with its own arguments.
#pragma once

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Each replica is a thread, and a collective's table grows with the square of their number.
inline constexpr int kMostReplicas = 256;

/// Returns the number of replicas to compile a verified module for. That is `asked`, unless `asked`
/// is 0. Then it is the number that the module's collectives imply, by their ids or their shapes,
/// or 1 if they imply none. Refuses a number that does not fit a module with several partitions.
int replicas_for(const Module& module, int asked);

}  // namespace hlod::hlo
