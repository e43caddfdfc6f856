#pragma once

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Each is a thread, and a collective's table has a row of up to this length for each.
inline constexpr int kMostReplicas = 256;

/// How many replicas to compile a verified module for. That is `asked`, unless it is 0. Then it is
/// what the module's collectives imply, by the ids that they name or by their shapes, and 1 if they
/// leave that open. Refuses a number that does not fit a module of several partitions.
int replicas_for(const Module& module, int asked);

}  // namespace hlod::hlo
